"""Input values that a user gives, and those that a failure leaves."""

import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from shapeprop.errors import UsageError
from shapeprop.files import StrPath, replacing
from shapeprop.verification.inputs import Arrays, Inputs, Sizes
from shapeprop.verification.sizes import is_worth_trying

_MAGIC = (np.lib.format.MAGIC_PREFIX, b"PK\x03\x04", b"PK\x05\x06")
_DAMAGE = (
    *(OSError, ValueError, EOFError, MemoryError, OverflowError, RuntimeError, SyntaxError),
    *(TokenError, TypeError, zipfile.BadZipFile, zlib.error),
)


def read_example(path: StrPath) -> Arrays:
    """The arrays of an .npz file, or that of an .npy file as the first input."""
    try:
        with open(path, "rb") as file:
            if not (start := file.peek()):
                raise ValueError("it is empty")
            if not start.startswith(_MAGIC):  # NumPy would take it for a pickle.
                raise ValueError("it is neither an .npy nor an .npz file")
            loaded = np.load(file)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
            raise ValueError("it holds no arrays that numpy.savez wrote")
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot read the example {path}: {reason}") from error
    return arrays


def write_example(path: StrPath, arrays: Arrays) -> None:
    """As `numpy.savez`, which cannot take an input that is named `file`."""
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array)


def by_name(example: Any, inputs: Inputs) -> Mapping[str, Any]:
    """The model's arguments stand for their tensors, in order."""
    if example is None or isinstance(example, Mapping):
        return example or {}
    arrays = [leaf for leaf in tree_leaves(example) if isinstance(leaf, torch.Tensor | np.ndarray)]
    names = [name for name, leaf in inputs.leaves.items() if leaf["kind"] == "tensor"]
    if not 0 < len(arrays) <= len(names):
        raise UsageError(f"the example has {len(arrays)} tensors, but the inputs are {names}")
    return dict(zip(names, arrays, strict=False))


def fitted(example: Mapping[str, Any], inputs: Inputs) -> tuple[Arrays, Sizes]:
    """The example by input name and in the inputs' dtypes, and the sizes at which it fits."""
    by_position = {f"arr_{index}": name for index, name in enumerate(inputs.leaves)}
    arrays: Arrays = {}
    for key, value in example.items():
        name = key if key in inputs.leaves else by_position.get(key, key)
        if name in inputs.first_state:
            continue
        if name not in inputs.leaves:
            raise UsageError(f"the example has '{name}', but the inputs are {list(inputs.leaves)}")
        if name in arrays:
            raise UsageError(f"the example gives '{name}' twice, by name and by position")
        arrays[name] = _converted(name, value, inputs)
    given = inputs.sizes_of(inputs.first_state) | inputs.sizes_of(arrays)
    sizes = inputs.analysis.sizes_near(**given | _solved(arrays, given, inputs)) or {}
    sizes = dict.fromkeys(inputs.symbols, 1) | sizes | given
    for name, array in arrays.items():
        if inputs.leaves[name]["kind"] == "int" and array != inputs.number(name, sizes):
            raise UsageError(
                f"the example's '{name}' is {array}, but must be {inputs.number(name, sizes)}"
            )
        if list(array.shape) != inputs.shape(name, sizes):
            raise _wrong_shape(name, array, inputs, sizes)
    if not is_worth_trying(sizes, inputs):
        raise UsageError(
            f"the example's sizes {given} lie outside the ranges, "
            "or do not meet the assumptions and the model's constraints"
        )
    return arrays, sizes


def _converted(name: str, value: Any, inputs: Inputs) -> np.ndarray:
    array = value.numpy(force=True) if isinstance(value, torch.Tensor) else np.asarray(value)
    dtype = inputs.dtype(name)
    if array.ndim != len(inputs.leaves[name].get("shape", [])):
        raise _wrong_shape(name, array, inputs, {})
    if array.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            converted = array.astype(dtype, order="C")
        if dtype.kind == "f" or np.array_equal(converted, array):
            return converted
    raise UsageError(f"the example's '{name}' has {array.dtype} values that are not {dtype}")


def _wrong_shape(name: str, array: np.ndarray, inputs: Inputs, sizes: Sizes) -> UsageError:
    dims = inputs.leaves[name].get("shape", [])
    named = {symbol for dim in dims for symbol in inputs.symbols_in(dim)}
    where = ", ".join(f"{symbol}={size}" for symbol, size in sizes.items() if symbol in named)
    return UsageError(
        f"the example's '{name}' has the shape {list(array.shape)}, but the input's is "
        f"[{', '.join(map(str, dims))}]{f' with {where}' if where else ''}"
    )


def _solved(arrays: Arrays, given: Sizes, inputs: Inputs) -> Sizes:
    """Values for the symbols that only occur inside arithmetic, such as `P` in `P + T`."""
    solved = dict(given)
    for name, array in arrays.items():
        for dim, size in zip(inputs.leaves[name].get("shape", []), array.shape, strict=True):
            if not (unknown := [one for one in inputs.symbols_in(dim) if one not in solved]):
                continue
            solved |= {symbol: max(inputs.range_of(symbol)[0], 0) for symbol in unknown}
            symbol = unknown[0]
            low, high = solved[symbol], inputs.range_of(symbol)[1]
            rising = (inputs.size(dim, solved | {symbol: low}) or 0) <= size
            while low < high:
                middle = (low + high) // 2
                found = inputs.size(dim, solved | {symbol: middle})
                reached = found is None or (found >= size if rising else found <= size)
                low, high = (low, middle) if reached else (middle + 1, high)
            solved[symbol] = low
    return solved
