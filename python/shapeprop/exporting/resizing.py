"""Lowerings of interpolation."""

import math
from typing import Any

import numpy as np
import torch

from shapeprop.exporting.graphs import Lower, rank_of
from shapeprop.exporting.proved_types import cast


def _absent(g: Any) -> Any:
    if g.opset < 13:
        return g.op("Constant", value_t=torch.zeros(0))
    return g.op("prim::Constant").setType(torch.OptionalType.ofTensor())


def _suits_resize(size: int | None, factor: float) -> bool:
    if size is None:
        return (factor * 256).is_integer() and not 1 < factor < 1.5
    new = int(size * factor)
    return new == int(np.float32(size) * np.float32(factor)) and (new != size or factor == 1)


def _with_margin(g: Any, image: Any, factors: list[float]) -> Any:
    """ONNX Runtime copies an image if no size changes. More of its edge makes one change."""
    if min(factors) < 1 or max(factors) >= 2:
        return image
    widths = torch.zeros(2 * (2 + len(factors)), dtype=torch.int64)
    widths[factors.index(max(factors)) - len(factors)] = math.ceil(1 / (max(factors) - 1))
    return g.op("Pad", image, g.op("Constant", value_t=widths), mode_s="edge")


def interpolated(mode: str) -> Lower:
    def lowering(g: Any, _: Any, lower: Lower, image: Any, sizes: Any, *rest: Any) -> Any:
        """torch scales a size in double and `Resize` in float32, so 90 * 0.7 gives 62 or 63.

        Its linear kernels also copy an axis whose size stays, whatever the factor.
        """
        corners, factors = (value.toIValue() for value in list(g.original_node.inputs())[2:4])
        if g.opset < 11 or not isinstance(factors, list):
            return lower(image, sizes, *rest)
        known = image.type().varyingSizes()[2:] if rank_of(image.type()) else [None] * len(factors)
        if all(map(_suits_resize, known, factors)):
            return lower(image, sizes, *rest)

        def constant(value: torch.Tensor) -> Any:
            return g.op("Constant", value_t=value)

        exact, old = torch.tensor([1, 1, *factors], dtype=torch.float64), g.op("Shape", image)
        new = cast(g, g.op("Mul", cast(g, old, torch.float64), constant(exact)), torch.int64)
        absent = _absent(g)
        if corners:  # Only the sizes then decide where it samples.
            return g.op(
                "Resize",
                image,
                absent,
                absent,
                new,
                mode_s=mode,
                coordinate_transformation_mode_s="align_corners",
            )
        # Rounded up, a factor never gives too few.
        near = exact.float()
        scales = constant(torch.where(near < exact, near.nextafter(near * 2), near))
        if mode == "linear":
            scales = g.op("Where", g.op("Equal", new, old), constant(torch.ones(1)), scales)
        else:
            image = _with_margin(g, image, factors)
        resized = g.op("Resize", image, absent, scales, mode_s=mode)
        return g.op("Slice", resized, constant(torch.zeros_like(exact, dtype=torch.int64)), new)

    return lowering


def antialiased(mode: str) -> Lower:
    def lowering(g: Any, _: Any, lower: Lower, image: Any, sizes: Any, *rest: Any) -> Any:
        """With corners aligned, or with a scale factor, torch samples at other places."""
        corners, *scales = list(g.original_node.inputs())[2:]
        if (
            g.opset < 18
            or corners.toIValue() not in (False, 0)
            or not all(s.node().mustBeNone() for s in scales)
        ):
            return lower(image, sizes, *rest)
        absent = _absent(g)
        return g.op(
            "Resize",
            image,
            absent,
            absent,
            sizes,
            axes_i=[2, 3],
            mode_s=mode,
            antialias_i=1,
            cubic_coeff_a_f=-0.5,
            exclude_outside_i=1,
        )

    return lowering
