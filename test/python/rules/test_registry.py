import subprocess
import sys
from pathlib import Path

import torch
import torchvision  # noqa: F401  It defines its operators.

from shapeprop import _rules

ROOT = Path(__file__).parents[3]


def test_the_list_of_operators_is_current():
    # In a new process, since other tests register rules.
    listing = subprocess.check_output(
        [sys.executable, ROOT / "scripts/operators/list_operators.py"], text=True
    )
    assert (ROOT / "docs/operators.md").read_text() == listing, (
        "see scripts/operators/list_operators.py"
    )


def test_each_tensor_rule_names_an_operator():
    """Also that none is tied to an overload, whose `out=` form would then get another rule."""
    defined = {schema.name for schema in torch._C._jit_get_all_schemas()}
    names = [
        name for name in _rules.tensor_rule_names() if not name.startswith(("shapeprop", "prim"))
    ]
    assert [name for name in names if not {name, name + "_"} & defined] == []
