"""The lowering of comparisons.

torch first converts a single number to the type of the tensor, so that -1 equals a uint8 255, and
0.1 equals a float16 0.1. The exporter may compare them in the wider type.
"""

from typing import Any

import torch

from shapeprop.exporting.graphs import Lower, constant_of, dtype_of, rank_of
from shapeprop.exporting.proved_types import cast


def _narrowed(g: Any, value: Any, dtype: torch.dtype) -> Any:
    """It keeps its own type, since runtimes compare few of the narrow ones."""
    own = dtype_of(value)
    if own is None or torch.promote_types(own, dtype) == dtype:
        return value
    if (constant := constant_of(value)) is not None:
        return g.op("Constant", value_t=constant.to(dtype).to(own))
    return cast(g, cast(g, value, dtype), own)


def compare(g: Any, _: Any, lower: Lower, *operands: Any) -> Any:
    # The exporter has made numbers into 0-d tensors, which yield to a tensor with dims as they do.
    kinds = [(rank_of(value.type()), dtype_of(value)) for value in g.original_node.inputs()]
    stand_ins = [torch.empty([0] * r, dtype=dtype) for r, dtype in kinds if r is not None and dtype]
    if len(stand_ins) != 2:
        return lower(*operands)
    dtype = torch.result_type(*stand_ins)
    return lower(*(_narrowed(g, operand, dtype) for operand in operands))
