"""Print docs/operators.md from the operator table, the scripts and the registries of rules.

scripts/run python scripts/operators/list_operators.py > docs/operators.md
"""

import textwrap
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from shapeprop import _native, _onnx_native, _rules

INTRODUCTION = """\
# Operators

This page tells whether an operator has a shape rule, whether it can be exported and from which
opset, and whether a gradient can be taken through it. [Rules](rules.md) tells how to add each, and
`scripts/operators/list_operators.py` writes the page.

- An operator with no rule gives unknown results, and the report names it.
- One that is exported may still refuse some arguments. Its least opset is the one that a
  sample call needs; other arguments may need a newer one, which the error then names. So it does
  for the operators that are listed with no opset, such as quantized layers.
- In-place and `out=` forms go with their operator. The namespace is `aten` unless it is given.
"""
LEAST_OPSETS = Path(__file__).with_name("least_opsets.tsv")
#: Passes rewrite these before the table is asked.
REWRITTEN = {
    "as_strided", "as_strided_copy", "group_norm", "stride", "is_contiguous", "storage_offset",
    "dequantize", "fused_moving_avg_obs_fake_quant", "_nested_tensor_from_mask", "to_padded_tensor",
    "quantize_per_tensor", "int_repr", "quantized_lstm", "quantized_gru", "sparse_coo_tensor",
    "sparse_csr_tensor", "_sparse_mm",
}  # fmt: skip


def plain(names: Iterable[str]) -> set[str]:
    return {name.removeprefix("aten::").partition(".")[0] for name in names}


def section(title: str, names: Iterable[str]) -> str:
    listed = [f"`{name}`" for name in sorted(names)]
    text = textwrap.fill(", ".join(listed), 100, break_long_words=False)
    return f"\n## {title} ({len(listed)})\n\n{text}\n"


def tensor_sections() -> str:
    role, table = _native.Role, _native.operator_table()
    ruled = plain(_rules.tensor_rule_names())
    exported = plain(name for name, fate in table.items() if fate != "refused") | REWRITTEN
    exported |= plain(_native.operators_with_scripts(role.DECOMPOSITION))
    exported |= plain(_native.operators_with_scripts(role.COMPLEX_DECOMPOSITION))
    exported |= {name for name in ruled if name.startswith("quantized::")}
    differentiable = plain(_native.operators_with_scripts(role.DERIVATIVE)) | {"einsum"}
    opsets = dict(line.split() for line in LEAST_OPSETS.read_text().splitlines())
    exported |= ruled & opsets.keys()
    groups = defaultdict(list)
    for name in (ruled | exported) - {n for n in ruled | exported if n.startswith("shapeprop::")}:
        opset = int(opsets.get(name, 0)) if name in exported else 99
        groups[opset or 98, name not in ruled, name not in differentiable].append(name)
    return "".join(
        section(
            {98: "Exported", 99: "Not exported"}.get(opset, f"Exported from opset {opset}")
            + (", with no rule" if lacks_rule else ", with a rule")
            + ("" if lacks_derivative else " and a derivative"),
            names,
        )
        for (opset, lacks_rule, lacks_derivative), names in sorted(groups.items())
    )


if __name__ == "__main__":
    print(
        INTRODUCTION
        + tensor_sections()
        + section("Rules for numbers, strings and containers", plain(_rules.script_rule_names()))
        + section("Rules for ONNX", _onnx_native.operators_with_rules()),
        end="",
    )
