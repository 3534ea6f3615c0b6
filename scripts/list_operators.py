"""Print docs/operators.md from the registries of rules.

scripts/run python scripts/list_operators.py > docs/operators.md
"""

import textwrap
from collections.abc import Iterable
from itertools import groupby

from shapeprop import _onnx_native, _rules

INTRODUCTION = """\
# Operators

These operators have a rule. One that is not listed gives unknown results, and the report names it.
[Rules](rules.md) tells how to add one.

An operator's in-place and `out=` forms use its rule. `scripts/list_operators.py` writes this page.
"""


def section(title: str, names: Iterable[str]) -> str:
    listed = [f"`{name}`" for name in names]
    text = textwrap.fill(", ".join(listed), 100, break_long_words=False)
    return f"\n## {title} ({len(listed)})\n\n{text}\n"


def sections(subject: str, qualified_names: list[str]) -> str:
    parts = [name.split("::") for name in qualified_names]
    return "".join(
        section(f"{subject}: `{namespace}`", [name for _, name in group])
        for namespace, group in groupby(parts, key=lambda part: part[0])
    )


if __name__ == "__main__":
    print(
        INTRODUCTION
        + sections("Tensors", _rules.tensor_rule_names())
        + sections("Numbers, strings and containers", _rules.script_rule_names())
        + section("ONNX", _onnx_native.operators_with_rules()),
        end="",
    )
