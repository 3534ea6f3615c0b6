"""The examples in the manual run as they are written."""

import re
import runpy
import shlex
import sys
from pathlib import Path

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


def test_the_page_on_custom_ops():
    (example,) = blocks("docs/cpp.md", "python")
    names = {}
    exec(example, names)
    assert names["report"]["complete"]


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
