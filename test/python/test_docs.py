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


def test_the_streaming_page():
    (example,) = blocks("docs/streaming.md", "python")
    names = {}
    exec(example, names)
    assert [piece.input for piece in names["summary"].state] == ["state.total"]
