"""The shapes of a TensorRT optimization profile, and the trtexec command that builds it."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass

from shapeprop.deployment.tensorrt_limits import obstacles
from shapeprop.errors import ModelError, ShapeWarning, UsageError
from shapeprop.files import StrPath
from shapeprop.inspection import Inspection, Shapes, Sizes
from shapeprop.specs import Ranges, sizes_of

#: A size that may exceed this has no limit but the default, for which no engine could be built.
_UNLIMITED = 2**23


@dataclass(frozen=True)
class Profile:
    """The shapes of each dynamic input, at three sets of sizes that are all valid."""

    min: Shapes
    opt: Shapes
    max: Shapes
    #: The words of the command, for `subprocess.run` or `shlex.join`.
    command: list[str]


def trtexec_profile(
    model: StrPath, *, ranges: Ranges | None = None, typical: Mapping[str, int] | None = None
) -> Profile:
    """The least, the typical and the greatest valid shapes of an ONNX file, within `ranges`.

    A size that `typical` leaves out lies midway. Warns of what TensorRT is known not to take.
    """
    file = Inspection(model, ranges=ranges)
    for port in file.inputs:
        if port.containers or port.name not in file.dims:
            raise ModelError(
                f"TensorRT needs tensors of known rank, but '{port.name}' is {port.type}"
            )
    dynamic = [name for name, dims in file.dims.items() if any(isinstance(d, str) for d in dims)]
    for name in dynamic:
        if "," in name or "'" in name or not name.isprintable():
            raise ModelError(
                f"trtexec cannot be given the name {name!r}: export with other --input-names"
            )
    wanted = {name.decode(): size for name, size in sizes_of(typical or {}).items()}
    low, middle, high = (
        {name: shape for name, shape in file.shapes_at(sizes).items() if name in dynamic}
        for sizes in _three_sizes(file, ranges or {}, wanted)
    )
    for name in dynamic:
        dims = zip(low[name], middle[name], high[name], strict=True)
        if not all(least <= usual <= most for least, usual, most in dims):
            raise ModelError(f"a dim of '{name}' shrinks as a size grows: give that size one value")
    path = os.fspath(model)
    command = ["trtexec", f"--onnx={path}", f"--saveEngine={path.removesuffix('.onnx')}.plan"]
    for flag, shapes in {"min": low, "opt": middle, "max": high}.items() if dynamic else ():
        spelled = (f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes.items())
        command.append(f"--{flag}Shapes={','.join(spelled)}")
    for message in obstacles(model, file):
        warnings.warn(message, ShapeWarning, stacklevel=2)
    return Profile(low, middle, high, command)


def _three_sizes(file: Inspection, given: Ranges, typical: Sizes) -> tuple[Sizes, Sizes, Sizes]:
    def near(wanted: Sizes, ranges: Ranges | None = None) -> Sizes:
        if (sizes := file.nearest(wanted, ranges)) is None:
            raise ModelError(f"no sizes in these ranges meet {', '.join(file.conditions)}")
        return sizes

    for name, size in typical.items():
        if name not in file.ranges:
            raise UsageError(f"there is no size '{name}'; the inputs have {', '.join(file.ranges)}")
        low, high = file.ranges[name]
        if not low <= size <= high:
            raise UsageError(f"the typical {name}={size} lies outside its range, {low}..{high}")
    lows = {name: low for name, (low, _) in file.ranges.items()}
    highs = {name: high for name, (_, high) in file.ranges.items()}
    least, most = near(lows), near(highs)
    sizes = [name for name in file.ranges if name not in file.numbers]
    if unlimited := [name for name in sizes if most[name] > _UNLIMITED and name not in given]:
        raise UsageError(
            f"TensorRT needs the greatest value of {', '.join(unlimited)}: give a range, such as "
            f"--range {unlimited[0]}={least[unlimited[0]]}..{least[unlimited[0]] + 63}"
        )
    # Where a constraint ties sizes together, the typical ones come first and the ends enclose them.
    middle = {name: (least[name] + most[name]) // 2 for name in sizes}
    usual = file.nearest(middle | typical, {name: (n, n) for name, n in typical.items()})
    usual = usual or near(middle | typical)
    for name, size in typical.items():
        if usual[name] != size:
            message = f"{name}={size} is not valid, so the typical {name} is {usual[name]}"
            warnings.warn(message, ShapeWarning, stacklevel=4)
    for name, ends in given.items():
        if file.ranges.get(name, tuple(ends)) != tuple(ends):
            message = f"the file was made for a narrower range, so {name} is in "
            warnings.warn(f"{message}{lows[name]}..{highs[name]}", ShapeWarning, stacklevel=4)
    return (
        near(lows, {name: (lows[name], usual[name]) for name in usual}),
        usual,
        near(highs, {name: (usual[name], highs[name]) for name in usual}),
    )
