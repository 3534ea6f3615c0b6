"""The examples in the manual run as they are written."""

import re
import runpy
import shlex
import sys
from pathlib import Path

import onnx
import pytest
import torch

import shapeprop
from onnx_side.claims import dims
from shapeprop.cli import main

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_python_page():
    (example,) = blocks("docs/python.md", "python")
    names = {}
    exec(example, names)
    assert names["summary"].input_names == ["image"]


def test_the_readme_shows_what_the_example_prints(tmp_path, monkeypatch, capsys):
    make, export = map(shlex.split, (ROOT / "examples/run").read_text().splitlines()[-2:])
    (tmp_path / "build").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", make[1:])
    runpy.run_path(str(ROOT / make[1]), run_name="__main__")
    assert main(export[1:]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    for line in blocks("README.md", "text")[0].splitlines():
        assert " ".join(line.split()) in printed


def test_the_page_on_specs(tmp_path, capsys):
    (example,) = blocks("docs/specs.md", "python")
    (tmp_path / "example.py").write_text(example)  # TorchScript reads the source.
    runpy.run_path(str(tmp_path / "example.py"))
    assert re.match(r"dim_\w+ = Max\(", capsys.readouterr().out)


def test_the_page_on_custom_ops(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = blocks("docs/cpp.md", "python")
    names = {}
    exec(example, names)
    assert names["report"]["complete"]
    (output,) = onnx.load("flatten.onnx").graph.output
    assert ([output.name], dims(output)) == (names["outputs"], ["B", "3*H*W"])


@pytest.mark.parametrize(
    ("page", "position", "source"),
    [
        ("docs/cpp.md", 0, "examples/cmake/export_onnx.cpp"),
        ("docs/cpp.md", 1, "test/passes/scripts_test.cpp"),
        ("docs/cpp.md", 2, "test/passes/own_pass_test.cpp"),
        ("docs/rules.md", 1, "export/lower/activations.cpp"),
        ("docs/rules.md", 2, "export/lower/activations.cpp"),
    ],
)
def test_cpp_in_the_manual_is_code_that_is_compiled(page, position, source):
    shown = blocks(page, "cpp")[position]
    assert " ".join(shown.split()) in " ".join((ROOT / source).read_text().split())


def test_the_page_on_sizes(capsys):
    names = {"__name__": "__main__"}
    exec(blocks("docs/sizes.md", "python")[1], names)
    printed = capsys.readouterr().out
    assert printed.split() == blocks("docs/sizes.md", "text")[1].split()
    assert names["freed"](torch.ones(2, 3, 8)).equal(torch.ones(2, 2, 4))


def test_the_page_on_annotating():
    (example,) = blocks("docs/annotate.md", "python")
    header = '<ir_version: 8, opset_import: ["" : 18]>'
    graph = "g (float[N,3,H,W] image) => (float y) { y = Flatten(image) }"
    names = {"shapeprop": shapeprop, "model": onnx.parser.parse_model(header + graph)}
    exec(example, names)
    assert dims(names["model"].graph.output[0]) == ["B", "3*H*W"]


def test_the_page_on_rules():
    (example,) = blocks("docs/rules.md", "python")
    torch.library.define("mylib::fold", "(Tensor x, int factor) -> Tensor")
    exec(example, {})
    model = torch.jit.CompilationUnit("def f(x):\n  return torch.ops.mylib.fold(x, 4)\n").f
    analysis = shapeprop.analyze(model, ["f32[B,T]"])
    assert analysis.outputs[0].shape == ("B", "T//4")
    assert analysis.accepts(B=1, T=8)
    assert analysis.accepts(B=1, T=9) is False


def test_the_signatures_on_the_page_on_sizes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = torch.nn.Conv2d(3, 4, 3)
    torch.jit.trace(model, torch.rand(2, 3, 9, 11)).save("resnet.pt")
    names = {"shapeprop": shapeprop, "scripted": torch.jit.script(model)}
    for line in blocks("docs/sizes.md", "python")[0].splitlines():
        assert eval(line, names) == ["f32[S0,3,S1,S2]"]


class Baked(torch.nn.Module):
    def forward(self, ids):
        return ids.view(len(ids), int(ids.size(1)), 1)


def test_the_baked_sizes_on_the_page_on_sizes():
    model = torch.jit.trace(Baked(), torch.ones(5, 11, dtype=torch.int64))
    names = {"shapeprop": shapeprop, "torch": torch, "model": model}
    exec(blocks("docs/sizes.md", "python")[1], names)
    for freed in (names["freed"], names["result"].model):
        assert freed(torch.ones(2, 3, dtype=torch.int64)).shape == (2, 3, 1)
    assert len(names["rewrites"]) == len(names["result"].rewrites) > 0


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\(([^):\s]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in anchors, f"{page.name}: {link}"


def test_the_streaming_page():
    (example,) = blocks("docs/streaming.md", "python")
    names = {}
    exec(example, names)
    assert [piece.input for piece in names["summary"].state] == ["state.total"]
