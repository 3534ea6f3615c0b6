"""Whether an ONNX file takes the shapes of real inputs."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shapeprop import _onnx_native
from shapeprop.errors import UsageError
from shapeprop.inspection import Inspection, Shapes, Sizes

_LIMIT = 2**62


@dataclass(frozen=True)
class Check:
    """What `check` found. It is true if the inputs are valid."""

    #: What the inputs give each named size.
    sizes: Sizes
    #: What is wrong with them, a sentence each.
    problems: list[str] = field(default_factory=list)
    #: The ranges, assumptions and constraints that they break, as Python conditions.
    broken: list[str] = field(default_factory=list)
    #: For inputs that are not valid: the nearest sizes that are, and each input's shape at those.
    nearest: Sizes | None = None
    nearest_shapes: Shapes | None = None
    #: What could not be checked, a sentence each.
    gaps: list[str] = field(default_factory=list)

    @property
    def valid(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.valid


class _Given(NamedTuple):
    dtype: str | None
    shape: tuple[int, ...]
    value: int | None = None


def check(model: Any, inputs: Mapping[str, Any] | Iterable[Any] | str) -> Check:
    """Hold inputs against the ranges and constraints of an ONNX file, without running it.

    `model` is a path, bytes or a `ModelProto`. `inputs` are by name or in a list. Each is an array,
    a shape, a spec such as "f32[1,3,32,32]", or a number for an input of rank 0.
    """
    if hasattr(model, "SerializeToString"):
        model = model.SerializeToString()
    if not isinstance(model, str | os.PathLike | bytes):
        raise UsageError(f"expected a path, bytes or a ModelProto, not {type(model).__name__}")
    file = Inspection(model)
    given = _bound(file, inputs)
    sizes, problems = _sizes(file, given)
    problems = [*_wrong_dtypes(file, given), *problems]
    gaps = _gaps(file)
    ranges = {
        f"{low} <= {name} <= {high}": name
        for name, (low, high) in file.ranges.items()
        if not low <= sizes.get(name, low) <= high
    }
    problems += [f"{text} does not hold for {name}={sizes[name]}" for text, name in ranges.items()]
    broken = list(ranges)
    for condition in file.conditions:
        names = file.space.names_in(condition)
        holds = file.space.holds(condition, sizes)
        if holds is None and (unknown := [name for name in names if name not in sizes]):
            gaps.append(f"{condition} was not checked, for want of {', '.join(unknown)}")
        elif not holds:
            broken.append(condition)
            values = ", ".join(f"{name}={sizes[name]}" for name in names if name in sizes)
            problems.append(f"{condition} does not hold for {values}")
    nearest = file.nearest(sizes) if problems else None
    shapes = None if nearest is None else file.shapes_at(nearest)
    return Check(sizes, problems, broken, nearest, shapes, gaps)


def _gaps(file: Inspection) -> list[str]:
    gaps = [
        f"{text} was not checked, since no input has these sizes"
        for text in file.native.foreign_constraints()
    ]
    if not file.summary["complete"] and file.native.metadata("shapeprop.constraints") is None:
        gaps.append("the graph may demand more of the sizes than could be proved")
    return gaps


def _read(item: Any) -> tuple[str, _Given]:
    """Also gives the name that a spec may have."""
    if isinstance(item, str):
        name, *fields = _onnx_native.read_spec(item.encode(errors="replace"))
        return name, _Given(*fields)
    if isinstance(item, int | float):
        return "", _Given(None, (), _within_limit(item) if isinstance(item, int) else None)
    try:
        shape = tuple(_within_limit(size) for size in getattr(item, "shape", item))
    except TypeError:
        raise UsageError(
            f"an input is an array, a shape, a spec or a number, not this {type(item).__name__}"
        ) from None
    dtype = str(item.dtype).removeprefix("torch.") if hasattr(item, "dtype") else None
    is_number = not shape and dtype in ("int64", "bool")
    return "", _Given(dtype, shape, _within_limit(item.item()) if is_number else None)


def _within_limit(size: Any) -> int:
    return max(-_LIMIT, min(int(operator.index(size)), _LIMIT))


def _bound(file: Inspection, inputs: Any) -> dict[str, _Given]:
    """By name first, and then in order. State that is left out has the shape of its first value."""
    if isinstance(inputs, Mapping):
        items = [(name, _read(item)[1]) for name, item in inputs.items()]
    else:
        is_one = isinstance(inputs, str) or hasattr(inputs, "shape")
        is_one |= isinstance(inputs, tuple) and {type(size) for size in inputs} == {int}
        items = list(map(_read, [inputs] if is_one else inputs))
    names = [port.name for port in file.inputs]
    takes = f"the model takes ({', '.join(names)})"
    given: dict[str, _Given] = {}
    for name, item in sorted(items, key=lambda pair: not pair[0]):
        if name in given:
            raise UsageError(f"the input '{name}' is given twice")
        if name and name not in names:
            raise UsageError(f"there is no input '{name}': {takes}")
        if len(given) == len(names):
            raise UsageError(f"there are too many inputs: {takes}")
        given[name or next(free for free in names if free not in given)] = item
    given = {piece.input: _Given(None, piece.shape) for piece in file.state} | given
    if missing := [name for name, dims in file.dims.items() if dims and name not in given]:
        raise UsageError(f"the input '{missing[0]}' is not given: {takes}")
    return {name: given[name] for name in names if name in given}


def _wrong_dtypes(file: Inspection, given: dict[str, _Given]) -> Iterator[str]:
    for port in file.inputs:
        dtype = given[port.name].dtype if port.name in given else None
        if dtype and port.dtype not in (None, "string", dtype):
            yield f"'{port.name}' must be {port.dtype}, not {dtype}"


def _sizes(file: Inspection, given: dict[str, _Given]) -> tuple[Sizes, list[str]]:
    """The named sizes, and how the shapes depart from the declared ones."""
    problems = []
    axes: list[tuple[str, int, int | str, int]] = []
    sizes: Sizes = {}
    for name, (_, shape, value) in given.items():
        dims = file.dims.get(name)
        if dims is not None and len(dims) != len(shape):
            problems.append(f"'{name}' must have {len(dims)} dims, not {len(shape)}")
        elif dims is not None:
            axes += [(name, axis, dim, shape[axis]) for axis, dim in enumerate(dims)]
        if name in file.numbers and value is not None:
            sizes[name] = int(value)
    for _, _, dim, size in axes:
        if isinstance(dim, str) and dim in file.ranges:
            sizes.setdefault(dim, size)
    # A size that never stands alone, as in `P + T`, has to be solved for.
    equations = [
        f"{dim} == {size}"
        for _, _, dim, size in axes
        if isinstance(dim, str) and file.space.evaluate(dim, sizes) is None
    ]
    if equations:
        fixed = {name: (size, size) for name, size in sizes.items()}
        solved = file.nearest({}, fixed, [*equations, *file.conditions])
        solved = solved or file.nearest({}, fixed, equations)
        if solved is None:
            problems.append(f"no sizes in their ranges give {' and '.join(equations)}")
            solved = file.nearest({}, fixed, [text.replace("==", ">=") for text in equations]) or {}
        named = {name for equation in equations for name in file.space.names_in(equation)}
        sizes |= {name: size for name, size in solved.items() if name in named}
    for name, axis, dim, size in axes:
        wanted = file.space.evaluate(str(dim), sizes)
        if wanted not in (None, size):
            which = "" if isinstance(dim, int) else f", which is {wanted}"
            problems.append(f"dim {axis} of '{name}' is {size}, but must be {dim}{which}")
    return sizes, problems
