"""Hands the proved types over to the lowered values."""

from typing import Any

import torch

from shapeprop.exporting.graphs import ONNX_TYPES, dtype_of


def cast(g: Any, value: Any, dtype: torch.dtype | None) -> Any:
    if dtype not in ONNX_TYPES or dtype_of(value) == dtype:
        return value
    return g.op("Cast", value, to_i=ONNX_TYPES[dtype])


def _conform_one(g: Any, original: Any, lowered: Any) -> Any:
    proved = original.type()
    if lowered is None or not isinstance(proved, torch.TensorType):
        return lowered
    found = lowered.type()
    if not isinstance(found, torch.TensorType) or not original.debugName().startswith("proved_"):
        return lowered
    if found.dtype() is not None:
        lowered = cast(g, lowered, proved.dtype())
    if proved.dim() == 0 and found.dim() == 1:  # The exporter is loose about single numbers.
        lowered = g.op(
            "Reshape", lowered, g.op("Constant", value_t=torch.zeros(0, dtype=torch.int64))
        )
    is_new = lowered not in g.values_in_env and lowered.node().kind() != "onnx::Constant"
    if is_new and proved.dim() is not None and found.dim() in (None, proved.dim()):
        lowered.setType(proved if proved.dtype() else found.with_sizes(proved.varyingSizes()))
    elif is_new and (dtype := proved.dtype()) and found.dtype() is None:
        lowered.setType(found.with_dtype(dtype))
    return lowered


def conform(g: Any, node: torch.Node, result: Any) -> Any:
    """Give lowered values the proved dtype, rank and dims, for the lowerings that read them."""
    if result is None or node.kind() == "prim::Constant":
        return result
    lowered = list(result) if isinstance(result, list | tuple) else [result]
    if len(lowered) != node.outputsSize():
        return result
    return [_conform_one(g, *pair) for pair in zip(node.outputs(), lowered, strict=True)]
