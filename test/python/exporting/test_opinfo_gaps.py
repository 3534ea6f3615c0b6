"""Slices of the scripts that hold export against the real operators."""

import re
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest
import torch

SCRIPT = Path(__file__).parents[3] / "scripts/operators/prove_export.py"

pytestmark = pytest.mark.skipif(
    not (torch.__version__.startswith("2.13.") and onnxruntime.__version__.startswith("1.26.")),
    reason="the list is of torch 2.13's samples, in ONNX Runtime 1.26",
)


def prove(*arguments, script=SCRIPT):
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_a_slice_of_the_entries_has_just_the_listed_gaps():
    status, said = prove("--every", "20")
    assert status == 0, said
    assert said.count("passed=") == 4


def test_a_slice_of_the_calls_that_are_made_up_from_schemas():
    status, said = prove("--every", "25", "--count", "6", script=SCRIPT.with_stem("prove_schemas"))
    assert status == 0, said
    assert int(re.findall(r"passed=(\d+)", said)[0]) > 100


def test_a_new_failure_and_a_stale_line_fail_until_the_list_is_rewritten(tmp_path):
    gaps = tmp_path / "gaps.tsv"
    not_run = "cos\trefused\tsome reason\tfloat32:plain:0\n"
    gaps.write_text(f"entry\toutcome\treason\tsamples\n{not_run}abs\tdiffers\t\tfloat32:plain:0\n")
    arguments = ("abs", "linalg.eigvals", "--dtype", "float32", "--gaps", gaps)

    status, said = prove(*arguments)
    assert status == 1
    assert "stale: abs float32:0 is listed as 'differs', but passes" in said
    assert "new: linalg.eigvals float32:" in said
    assert "cos" not in said

    assert prove(*arguments, "--update")[0] == 0
    lines = gaps.read_text().splitlines(keepends=True)[1:]
    assert not_run in lines
    assert {line.split("\t")[0] for line in lines} == {"cos", "linalg.eigvals"}
