"""Keeps an export aside until it is known under which name it belongs."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
from onnx.external_data_helper import _get_all_tensors

from shapeprop.errors import UsageError
from shapeprop.files import StrPath, check_onnx_target, replacing, resolved


def _is_device(path: StrPath) -> bool:
    return os.path.exists(path) and not os.path.isfile(path)


def _weights_of(path: StrPath) -> Path:
    return Path(f"{path}.data")


def failed_name(target: StrPath, suffix: str) -> Path:
    """`model.failed.onnx` for `model.onnx`. That of a device is in the working folder."""
    path = Path(Path(target).name if _is_device(target) else target)
    return path.with_name(f"{path.name.removesuffix('.onnx')}.failed{suffix}")


@contextmanager
def staged(target: StrPath) -> Iterator[Path]:
    """Yield a path to export to, which is removed afterwards with all that lies beside it."""
    parent = None if _is_device(target) else resolved(target).parent
    try:
        folder = tempfile.TemporaryDirectory(prefix=".shapeprop-", dir=parent)
    except OSError as error:
        raise UsageError(f"cannot write {target}: {error.strerror}") from error
    with folder:
        yield Path(folder.name, "model.onnx")


def publish(file: Path, target: StrPath) -> None:
    """Put a staged file, and its weights if they are apart, in the place of `target`."""
    check_onnx_target(target)
    with replacing(target) as temporary:
        if not _weights_of(file).exists():
            with file.open("rb") as source, temporary.open("wb") as copy:
                shutil.copyfileobj(source, copy)
            return
        weights = _weights_of(target)
        model = onnx.load(file, format="protobuf", load_external_data=False)
        for entry in (entry for each in _get_all_tensors(model) for entry in each.external_data):
            if entry.key == "location":
                entry.value = weights.name
        temporary.write_bytes(model.SerializeToString())
        with replacing(weights) as temporary_weights:
            shutil.move(_weights_of(file), temporary_weights)
