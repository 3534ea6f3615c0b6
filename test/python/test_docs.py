"""The examples in the manual run as they are written."""

import io
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch

import shapeprop
from onnx_side.claims import dims

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_python_page():
    (example,) = blocks("docs/python.md", "python")
    names = {}
    exec(example, names)
    assert names["summary"].input_names == ["image"]


def test_the_picture_in_the_readme():
    def heads(x):
        y = torch.nn.functional.avg_pool1d(x, 2).transpose(1, 2)
        return y.view(y.size(0), y.size(1), 4, 16)

    file = io.BytesIO()
    shapeprop.export_specs(torch.jit.trace(heads, torch.ones(2, 64, 10)), ["f32[B,64,T]"], file)
    graph = onnx.load_from_string(file.getvalue()).graph
    shapes = {info.name: dims(info) for info in [*graph.value_info, *graph.output]}
    picture = (ROOT / "docs/before-and-after.svg").read_text()
    made = [shapes[node.output[0]] for node in graph.node if node.op_type != "Constant"]
    shown = re.findall(r'class="shape".*?>\[(.*?)\]', picture)
    assert shown == [", ".join(map(str, shape)) for shape in made]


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


def test_the_page_on_specs(tmp_path, capsys):
    (example,) = blocks("docs/specs.md", "python")
    (tmp_path / "example.py").write_text(example)  # TorchScript reads the source.
    runpy.run_path(str(tmp_path / "example.py"))
    assert re.match(r"dim_\w+ = Max\(", capsys.readouterr().out)


def test_the_page_on_baked_traces(capsys):
    names = {"__name__": "__main__"}
    exec(blocks("docs/baked-traces.md", "python")[0], names)
    printed = capsys.readouterr().out
    assert printed.split() == blocks("docs/baked-traces.md", "text")[0].split()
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


@pytest.fixture(scope="module")
def task_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("task_models")
    subprocess.run([sys.executable, ROOT / "examples/make_task_models.py"], cwd=folder, check=True)
    return folder


def compiler_of_the_build():
    cache = shapeprop.cmake_prefix_path() / "CMakeCache.txt"
    found = cache.exists() and re.search(r"CMAKE_CXX_COMPILER:\w+=(.*)", cache.read_text())
    return {"CXX": found[1]} if found else {}


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{name}.md"
            for name in ("first-export", "export-errors", "baked-traces", "streaming", "cpp")
        ),
    ],
)
def test_each_command_prints_what_is_shown(page, task_models, tmp_path):
    """Three dots stand for any text."""
    shutil.copytree(task_models, tmp_path, dirs_exist_ok=True)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    steps = [
        step
        for block in blocks(page, "console")
        for step in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.MULTILINE)
    ]
    assert steps
    for command, shown in steps:
        done = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {command}"],
            cwd=tmp_path,
            env=os.environ | compiler_of_the_build() | {"PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in shown.split("..."))
        assert re.fullmatch(pattern, " ".join(done.stdout.split())), (command, done.stdout)
        assert bool(done.returncode) == ("error:" in shown), (command, done.stdout)


def test_the_streaming_page(task_models, monkeypatch):
    monkeypatch.chdir(task_models)
    (example,) = blocks("docs/streaming.md", "python")
    names = {}
    exec(example, names)
    assert [piece.input for piece in names["summary"].state] == ["state.total"]
