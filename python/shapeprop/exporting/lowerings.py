"""Lowerings that correct the exporter's.

Each takes the graph context, the prepared graph, the exporter's own lowering and the operands.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from shapeprop.errors import ModelError
from shapeprop.exporting import comparisons, division, resizing
from shapeprop.exporting.graphs import Lower, constant_of, dtype_of, rank_of
from shapeprop.exporting.proved_types import cast


def _reshape(g: Any, prepared: Any, lower: Lower, tensor: Any, sizes: Any) -> Any:
    """Without `allowzero`, a size that is 0 at run time would copy the operand's."""
    target, stated = constant_of(sizes), g.original_node.output().type().varyingSizes()
    if (target is not None and 0 in target) or 0 in (stated or ()):
        # The exporter's own inference divides by such a size, if it can see it.
        sizes = g.op("Identity", sizes)
    result = lower(tensor, sizes)
    node = result.node()
    if node.hasAttribute("allowzero") and prepared.may_be_empty(g.original_node.output()):
        return g.op("Reshape", *node.inputs(), allowzero_i=1)
    return result


def _extremum(comparison: str) -> Lower:
    def lowering(g: Any, _: Any, lower: Lower, *operands: Any) -> Any:
        """Before opset 12, `Min` and `Max` take no integers."""
        dtype = dtype_of(next(g.original_node.outputs()))
        if g.opset >= 12 or len(operands) != 2 or dtype is None or dtype.is_floating_point:
            return lower(*operands)
        a, b = (cast(g, operand, dtype) for operand in operands)
        return g.op("Where", g.op(comparison, a, b), a, b)

    return lowering


def _clamp(g: Any, prepared: Any, lower: Lower, tensor: Any, *bounds: Any) -> Any:
    dtype = dtype_of(g.original_node.output())
    if g.opset >= 12 or dtype is None or dtype.is_floating_point:
        return lower(tensor, *bounds)
    for comparison, bound in zip(("Greater", "Less"), bounds, strict=True):
        if not bound.node().mustBeNone():
            tensor = _extremum(comparison)(g, prepared, lower, tensor, bound)
    return tensor


def _bitwise(operator: str) -> Lower:
    def lowering(g: Any, _: Any, lower: Lower, *operands: Any) -> Any:
        """The exporter only has the logical forms."""
        dtype = dtype_of(g.original_node.output())
        if g.opset < 18 or dtype in (None, torch.bool):
            return lower(*operands)
        return g.op(f"Bitwise{operator}", *(cast(g, operand, dtype) for operand in operands))

    return lowering


def _layer_norm(g: Any, _: Any, lower: Lower, tensor: Any, sizes: Any, *rest: Any) -> Any:
    """Given a weight and a bias, the exporter only counts the sizes, but wants constants."""
    rank = rank_of(rest[0].type())
    if rank is not None and not rest[1].node().mustBeNone():
        sizes = g.op("Constant", value_t=torch.ones(rank, dtype=torch.int64))
    return lower(tensor, sizes, *rest)


def _loop(g: Any, _: Any, lower: Lower, *operands: Any) -> Any:
    """The exporter types the body by the first trip's values, and so bakes their sizes in."""
    trips, condition, *carried = operands
    parameters = list(next(g.original_node.blocks()).inputs())[1:]
    for index, parameter in enumerate(parameters):
        first = carried[index].type()
        is_number = not parameter.debugName().startswith("proved_") and rank_of(first) == 0
        if isinstance(parameter.type(), torch.TensorType) and not is_number:
            carried[index] = g.op("Identity", carried[index]).setType(parameter.type())
    results = list(lower(trips, condition, *carried))
    # It types the results by the body's, which is wrong if there is no trip.
    for index, stated in enumerate(g.original_node.outputs()):
        if stated.debugName().startswith("proved_") and rank_of(stated.type()):
            results[index] = g.op("Identity", results[index].setType(stated.type()))
    return results


def _same_name(operator: str) -> Lower:
    return lambda g, _, __, operand: g.op(operator, operand)


def _celu(g: Any, _: Any, lower: Lower, tensor: Any, alpha: Any) -> Any:
    """`Celu` takes only float32."""
    if dtype_of(tensor) not in (torch.float16, torch.bfloat16):
        return lower(tensor, alpha)
    return cast(g, lower(cast(g, tensor, torch.float32), alpha), dtype_of(tensor))


def _index(g: Any, _: Any, lower: Lower, *operands: Any) -> Any:
    with warnings.catch_warnings():  # The graph has been rid of those negative indices.
        warnings.filterwarnings("ignore", "Exporting aten::index operator of advanced indexing")
        return lower(*operands)


def _attention(g: Any, _: Any, lower: Lower, *operands: Any) -> Any:
    """A query that a mask of -inf shuts off from every key gives zeros, not NaN."""
    result, mask = lower(*operands), operands[3]
    dtype, rank = dtype_of(mask), rank_of(mask.type())
    if dtype is None or not dtype.is_floating_point or not rank:
        return result
    keys = [rank - 1]
    if g.opset >= 18:
        best = g.op("ReduceMax", mask, g.op("Constant", value_t=torch.tensor(keys)))
    else:
        best = g.op("ReduceMax", mask, axes_i=keys)
    least = g.op("Constant", value_t=torch.tensor(torch.finfo(dtype).min, dtype=dtype))
    zero = torch.zeros((), dtype=dtype_of(g.original_node.output()) or dtype)
    return g.op("Where", g.op("Less", best, least), g.op("Constant", value_t=zero), result)


def _recurrent(g: Any, _: Any, lower: Lower, steps: Any, *rest: Any) -> Any:
    """The exporter's form for packed data in fact takes the padded steps and their lengths."""
    source = g.original_node.inputsAt(0).node()
    if source.kind() == "shapeprop::with_lengths":
        rest = (g.env[source.inputsAt(1)], *rest[:-1])
    with warnings.catch_warnings():  # The first states follow the batch size.
        warnings.filterwarnings("ignore", "Exporting a model to ONNX with a batch_size other than")
        return lower(steps, *rest)


def _convolution(g: Any, _: Any, lower: Lower, image: Any, weight: Any, *rest: Any) -> Any:
    """The exporter wants the kernel's sizes as constants, which ONNX does not."""
    if rank_of(weight.type()) is None or None not in weight.type().varyingSizes()[2:]:
        return lower(image, weight, *rest)
    stride, padding, dilation, *more = (v.toIValue() for v in list(g.original_node.inputs())[3:])
    transposed, _, groups = more[:3] if len(more) > 1 else (False, None, *more)
    settings = (stride, padding, dilation)
    axes = len(weight.type().varyingSizes()) - 2
    if transposed or groups is None or not all(isinstance(each, list) for each in settings):
        return lower(image, weight, *rest)
    stride, padding, dilation = (each * (axes // len(each)) for each in settings)
    operands = (image, weight) if rest[0].node().mustBeNone() else (image, weight, rest[0])
    return g.op(
        "Conv",
        *operands,
        strides_i=stride,
        pads_i=padding * 2,
        dilations_i=dilation,
        group_i=groups,
    )


def _nonzero(g: Any, _: Any, __: Lower, tensor: Any) -> Any:
    """The exporter only transposes the positions if it knows the operand's rank."""
    return g.op("Transpose", g.op("NonZero", tensor), perm_i=[1, 0])


def _unbind(g: Any, _: Any, lower: Lower, *operands: Any) -> Any:
    """Given the length of the pieces, `SplitToSequence` is meant to ignore `keepdims`."""
    result = lower(*operands)
    if not isinstance(result, torch.Value) or result.node().kind() != "onnx::SplitToSequence":
        return result
    return g.op("SplitToSequence", operands[0], axis_i=result.node().i("axis"), keepdims_i=0)


def _integer_matmul(g: Any, _: Any, __: Lower, *operands: Any) -> Any:
    if g.opset < 11:
        raise ModelError("a dynamically quantized layer needs opset 11, or else --dequantize")
    return g.op("MatMulInteger", *operands)


LOWERINGS: dict[str, Callable[..., Any]] = {
    "aten::view": _reshape,
    "aten::reshape": _reshape,
    "aten::floordiv": division.floor_divide,
    "aten::floor_divide": division.floor_divide,
    "aten::div": division.divide,
    "aten::remainder": division.remainder,
    **{f"aten::{op}": comparisons.compare for op in ("eq", "ne", "lt", "le", "gt", "ge")},
    "aten::layer_norm": _layer_norm,
    "aten::celu": _celu,
    "aten::index": _index,
    "aten::scaled_dot_product_attention": _attention,
    **{f"aten::{op.lower()}": _same_name(op) for op in ("Sinh", "Cosh", "Asinh", "Acosh", "Atanh")},
    "aten::_upsample_bilinear2d_aa": resizing.antialiased("linear"),
    "aten::_upsample_bicubic2d_aa": resizing.antialiased("cubic"),
    **{
        f"aten::upsample_{kind}": resizing.interpolated("linear")
        for kind in ("linear1d", "bilinear2d", "trilinear3d")
    },
    "aten::upsample_bicubic2d": resizing.interpolated("cubic"),
    "aten::unbind": _unbind,
    "aten::nonzero": _nonzero,
    **dict.fromkeys(["aten::conv1d", "aten::conv2d", "aten::conv3d"], _convolution),
    "aten::_convolution": _convolution,
    **dict.fromkeys(["aten::lstm", "aten::gru", "aten::rnn_tanh", "aten::rnn_relu"], _recurrent),
    "shapeprop::with_lengths": lambda g, _, __, steps, lengths: g.op("Identity", steps),
    "prim::Loop": _loop,
    "shapeprop::integer_matmul": _integer_matmul,
    **dict.fromkeys(
        ["prim::min", "aten::min", "aten::minimum", "aten::clamp_max"], _extremum("Less")
    ),
    **dict.fromkeys(
        ["prim::max", "aten::max", "aten::maximum", "aten::clamp_min"], _extremum("Greater")
    ),
    "aten::clamp": _clamp,
    **{f"aten::bitwise_{op.lower()}": _bitwise(op) for op in ("And", "Or", "Xor", "Not")},
    **{f"aten::__{op.lower()}__": _bitwise(op) for op in ("And", "Or", "Xor")},
}
