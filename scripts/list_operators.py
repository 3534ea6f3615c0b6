"""Print docs/operators.md from the operator table and the registries of rules.

scripts/run python scripts/list_operators.py > docs/operators.md
"""

import textwrap
from collections.abc import Iterable
from itertools import groupby

from shapeprop import _native, _onnx_native, _rules

INTRODUCTION = """\
# Operators

An operator needs a rule for its shapes to be known, and an entry in the operator table to be
exported. [Rules](rules.md) tells how to add either. `scripts/list_operators.py` writes this page.

- The sections on export list the table's operators on tensors. One that is lowered becomes ONNX
  nodes, and one that is decomposed is first rewritten into others. Either may refuse some
  arguments. Writes, state, and complex and quantized layers are
  [rewritten](export.md#what-is-rewritten) before the table is asked. From Python, PyTorch's
  exporter takes a model that the table does not cover.
- The other sections list the operators that have a rule. Any other gives unknown results, and the
  report names it. An operator's in-place and `out=` forms use its rule.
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


def export_sections() -> str:
    table = _native.operator_table()
    return "".join(
        section(
            f"Export: {fate}",
            sorted(name.removeprefix("aten::") for name in table if table[name] == fate),
        )
        for fate in ("lowered", "decomposed", "refused")
    )


if __name__ == "__main__":
    print(
        INTRODUCTION
        + export_sections()
        + sections("Tensors", _rules.tensor_rule_names())
        + sections("Numbers, strings and containers", _rules.script_rule_names())
        + section("ONNX", _onnx_native.operators_with_rules()),
        end="",
    )
