"""A model repository for the Triton Inference Server."""

import filecmp
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shapeprop.deployment.triton_config import configuration
from shapeprop.errors import ModelError, ShapeWarning, UsageError
from shapeprop.external_data import copies_for
from shapeprop.files import StrPath, check_onnx_target, check_target, replacing_all, writing
from shapeprop.inspection import Inspection
from shapeprop.specs import Ranges

#: The greatest batch, unless a range gives another. Triton counts it in 32 bits.
_USUAL_BATCH, _MAX_BATCH = 8, 2**16
_DEFAULT_RANGE = (1, 2**24)

Batching = Literal["auto", "on", "off"]


@dataclass(frozen=True)
class Repository:
    """What `triton_repository` wrote."""

    #: The model's folder, with `config.pbtxt` and `1/model.onnx`.
    folder: Path
    #: 0 if batching is off, and then `reason` says why.
    max_batch_size: int
    reason: str
    #: The inputs that Triton keeps between the requests of a sequence.
    state: list[str]


def triton_repository(
    model: StrPath,
    output: StrPath,
    *,
    name: str | None = None,
    ranges: Ranges | None = None,
    batching: Batching = "auto",
    overwrite: bool = False,
) -> Repository:
    """Copy an ONNX file into the repository `output`, with its configuration.

    Batching is on where it is proved that a request gets the same result in a batch as alone.
    `batching="on"` takes your word that the rows do not mix; the shapes must still allow it.
    """
    if batching not in ("auto", "on", "off"):
        raise UsageError(f"batching is 'auto', 'on' or 'off', not {batching!r}")
    name = Path(model).stem if name is None else name
    if not name or name.startswith(".") or "/" in name or not name.isprintable():
        raise UsageError(f"{name!r} cannot name a model's folder: give another with --name")
    # The file is served as it is, so the proof must not rest on ranges that nothing enforces.
    file = Inspection(model)
    limits = Inspection(model, ranges=ranges).ranges if ranges else file.ranges
    if claims := file.native.false_claims():
        message = f"{claims[0]}; 'shapeprop annotate' corrects the file"
        warnings.warn(message, ShapeWarning, stacklevel=2)
    max_batch, reason = _max_batch(file, limits, batching)
    if reason and batching == "on":
        raise ModelError(f"batching cannot be on, since {reason}")
    text, states = configuration(file, name, max_batch)

    folder = Path(output, name)
    config, copy = folder / "config.pbtxt", folder / "1" / "model.onnx"
    contents = {folder / "initial_state" / file: data for file, data in states.items()}
    contents[config] = text.encode()
    with writing(folder):
        check_onnx_target(copy)
        copies = {copy: Path(model)} | copies_for(copy, model, file.native.external_files())
        for path in contents:
            check_target(path)
        lost = [
            path for path, data in contents.items() if path.exists() and path.read_bytes() != data
        ]
        lost += [copy] if copy.exists() and not filecmp.cmp(model, copy, shallow=False) else []
        if lost and not overwrite:
            raise UsageError(f"will not replace {lost[0]}, which differs, without --overwrite")
        folder.mkdir(parents=True, exist_ok=True)
    del contents[config]
    with replacing_all(config, copies | dict.fromkeys(contents, model)) as (temporary, temporaries):
        temporary.write_bytes(text.encode())
        for path, data in contents.items():
            temporaries[path].write_bytes(data)
        for path, original in copies.items():
            shutil.copyfile(original, temporaries[path])
    return Repository(folder, max_batch, reason, [piece.input for piece in file.state])


def _max_batch(file: Inspection, limits: Ranges, batching: Batching) -> tuple[int, str]:
    """The size up to which every batch is valid; or 0, and why."""
    size, obstacle = file.native.batch()
    if batching == "off":
        return 0, "it was turned off"
    if size not in file.ranges or (obstacle and batching == "auto"):
        return 0, obstacle or "the name of the first dim is not UTF-8"
    for port in file.outputs:
        if port.dims and isinstance(port.dims[0], int):
            return 0, f"the file declares the first dim of '{port.name}' to be {port.dims[0]}"
    for piece in file.state:
        if len(piece.shape) < 2 or piece.shape[0] != 1:
            return 0, f"the first value of '{piece.input}' is not one row of a batch"
    stated = [*file.summary["assumptions"], *(c["condition"] for c in file.summary["constraints"])]
    own = [text for text in stated if size in file.space.names_in(text)]
    for condition in own:
        if len(file.space.names_in(condition)) > 1 or not file.space.holds(condition, {size: 1}):
            return 0, f"the model needs {condition}"
    if file.ranges[size][0] > 1:
        return 0, f"the file was made for {size} from {file.ranges[size][0]}"
    limit = _USUAL_BATCH if limits[size][1] == _DEFAULT_RANGE[1] else limits[size][1]
    most = 1
    while most < min(limit, _MAX_BATCH) and all(file.space.holds(c, {size: most + 1}) for c in own):
        most += 1
    return most, ""
