"""A slice of scripts/checks/mutate_exports.py."""

import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[3] / "scripts/checks/mutate_exports.py"


def test_verify_catches_mutants_of_each_kind():
    done = subprocess.run([sys.executable, SCRIPT, "--count", "12"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for kind in ("swap_operator", "change_attribute", "change_constant", "bake_size"):
        assert f"\n{kind} " in done.stdout
