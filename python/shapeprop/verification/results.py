"""Finds and compares the results of a model and of its export."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

#: Results such as that of `x.max(1)` have fields in TorchScript, but reach Python as plain pairs.
_PAIR_FIELDS = (("values", "indices"), ("min", "max"))


def places(result: Any, name: str = "output") -> Iterator[tuple[str, Any]]:
    """The result and every part of it, under the names that an export gives them."""
    yield name, result
    parts: list[tuple[Any, Any]] = []
    if isinstance(result, Mapping):
        parts += result.items()
    elif isinstance(result, list | tuple):
        parts += zip(getattr(result, "_fields", range(len(result))), result, strict=True)
    if type(result) is tuple and len(result) == 2:
        parts += (part for fields in _PAIR_FIELDS for part in zip(fields, result, strict=True))
    for key, part in parts:
        yield from places(part, f"{name}.{key}")


def arrays_of(result: Any) -> list[np.ndarray]:
    """One array, or those of a list whose length varies."""
    if isinstance(result, list):
        return [array for item in result for array in arrays_of(item)]
    if result is None:
        return []
    tensor = torch.as_tensor(result, dtype=torch.float64 if isinstance(result, float) else None)
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return [tensor.detach().numpy().copy()]


def difference(want: np.ndarray, got: np.ndarray, rtol: float, atol: float | None) -> str | None:
    """How `got` differs, if it does. `atol` is by default `rtol` times the largest magnitude."""
    if want.shape != got.shape or want.dtype != got.dtype:
        return (
            f"is {got.dtype}{list(got.shape)}, but the model gives {want.dtype}{list(want.shape)}"
        )
    if want.dtype.kind != "f":
        return None if np.array_equal(want, got) else "has other values than the model gives"
    want, got = want.astype(np.float64), got.astype(np.float64)
    if atol is None:
        atol = rtol * float(np.abs(want[np.isfinite(want)]).max(initial=0))
    close = np.isclose(got, want, rtol, atol, equal_nan=True)
    return (
        None if close.all() else f"differs by up to {np.abs(got[~close] - want[~close]).max():.3g}"
    )
