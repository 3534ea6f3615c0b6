"""Lowerings of floor division and its remainder.

The exporter truncates integers, which differs below zero. It floors the rounded quotient of floats,
which makes `1 // 0.1` 10 where torch gives 9.
"""

from typing import Any

import torch

from shapeprop.exporting.graphs import Lower, constant_of, dtype_of
from shapeprop.exporting.proved_types import cast


def _is_whole(divisor: Any) -> bool:
    """Rounding never lifts a quotient by such a number to the next integer."""
    if (constant := constant_of(divisor)) is not None:
        return bool((constant.double().frac() == 0).all())
    dtype = dtype_of(divisor)
    return dtype is not None and not dtype.is_floating_point


def _has_fmod(g: Any) -> bool:
    return g.opset >= 11 and dtype_of(g.original_node.output()) in (torch.float32, torch.float64)


def _divmod(g: Any, dividend: Any, divisor: Any) -> tuple[Any, Any]:
    dtype = dtype_of(g.original_node.output())
    dividend, divisor = cast(g, dividend, dtype), cast(g, divisor, dtype)
    zero = g.op("Constant", value_t=torch.zeros((), dtype=dtype))
    rest = g.op("Mod", dividend, divisor, fmod_i=1)
    wraps = g.op("Less", g.op("Mul", rest, g.op("Sign", divisor)), zero)
    truncated = g.op("Round", g.op("Div", g.op("Sub", dividend, rest), divisor))
    floored = g.op("Sub", truncated, cast(g, wraps, dtype))
    return (
        g.op("Where", g.op("Equal", divisor, zero), g.op("Div", dividend, divisor), floored),
        g.op("Where", wraps, g.op("Add", rest, divisor), rest),
    )


def floor_divide(g: Any, _: Any, lower: Lower, dividend: Any, divisor: Any) -> Any:
    dtype = dtype_of(g.original_node.output())
    if g.opset < 10 or dtype is None:
        return lower(dividend, divisor)
    if _has_fmod(g) and not _is_whole(divisor):
        return _divmod(g, dividend, divisor)[0]
    dividend, divisor = cast(g, dividend, dtype), cast(g, divisor, dtype)
    if dtype.is_floating_point:
        return g.op("Floor", g.op("Div", dividend, divisor))
    return g.op("Div", g.op("Sub", dividend, g.op("Mod", dividend, divisor, fmod_i=0)), divisor)


def divide(g: Any, _: Any, lower: Lower, dividend: Any, divisor: Any, *mode: Any) -> Any:
    floors = mode and g.original_node.inputsAt(2).toIValue() == "floor"
    if floors and _has_fmod(g) and not _is_whole(divisor):
        return _divmod(g, dividend, divisor)[0]
    return lower(dividend, divisor, *mode)


def remainder(g: Any, _: Any, lower: Lower, dividend: Any, divisor: Any) -> Any:
    return _divmod(g, dividend, divisor)[1] if _has_fmod(g) else lower(dividend, divisor)
