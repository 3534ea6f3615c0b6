"""The files in which an ONNX model keeps its weights, found as ONNX Runtime finds them."""

import filecmp
import os
from collections.abc import Iterable
from pathlib import Path

from shapeprop.errors import UsageError
from shapeprop.files import StrPath, check_replaceable, is_stream, is_utf8, resolved


def folders_of(model: StrPath) -> list[Path]:
    """The folder that a model is opened in, and if it is a link into another, that one too.

    A location is relative to the first, and must lead to a file within one of them. That is how
    a cache works whose models and weights are all links into one folder of blobs.
    """
    return list(dict.fromkeys([resolved(Path(model).parent), resolved(model).parent]))


def copies_for(target: StrPath, source: StrPath, locations: Iterable[str]) -> dict[Path, Path]:
    """The files to make, each with its original, so that `target` has the weights of `source`.

    A target that is a link can be opened under two names, and needs them beside both.
    """
    written, origins, destinations = resolved(target), folders_of(source), folders_of(target)
    copies: dict[Path, Path] = {}
    for location in [] if is_stream(target) else locations:
        if "\0" in location:
            raise UsageError(f"the external data {location!r} has no valid name")
        data = resolved(origins[0] / location)
        places = [resolved(folder / location) for folder in destinations]
        if any(place.is_relative_to(written) for place in (data, *places)):
            raise UsageError(f"cannot write {target}: the model keeps its weights under that name")
        if destinations == origins or (written == resolved(source) and places[0] == data):
            continue
        if not _lies_in(data, origins):
            raise UsageError(f"the external data '{location}' lies outside the model's folder")
        if not data.is_file():
            raise UsageError(f"the external data {origins[0] / location} is missing")
        for place in places:
            if not _lies_in(place, destinations):
                raise UsageError(
                    f"cannot write {target}: beside it, '{location}' leads outside the folder, "
                    "so ONNX Runtime would refuse the weights; write into another folder"
                )
            original = place if place.exists() else copies.setdefault(place, data)
            if original != data and not filecmp.cmp(data, original, shallow=False):
                raise UsageError(
                    f"the model's external data would replace {place}, which differs from it"
                )
    return copies


def data_file_for(target: StrPath) -> Path:
    """`NAME.data`, for a new model's weights. Raises `UsageError` if they cannot go there."""
    data = Path(f"{os.fspath(target)}.data")
    folders = folders_of(target)
    if is_stream(target):
        raise UsageError(f"cannot write {target}: a model of over 2 GB needs an ordinary file")
    if any(resolved(folder / data.name) != resolved(data) for folder in folders):
        raise UsageError(
            f"cannot write {target}: it is a link into another folder, and its weights cannot lie "
            f"in both; name {resolved(target)} itself"
        )
    if not _lies_in(resolved(data), folders) or resolved(data) == resolved(target):
        raise UsageError(f"will not replace {data}, which is a link to {resolved(data)}")
    if not is_utf8(data.name):
        raise UsageError(f"cannot write {data}: ONNX needs the name of external data to be UTF-8")
    check_replaceable(data)
    return data


def _lies_in(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)
