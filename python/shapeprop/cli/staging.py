"""Keeps an export aside until it is known under which name it belongs."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
from onnx.external_data_helper import _get_all_tensors

from shapeprop.external_data import data_file_for
from shapeprop.files import (
    StrPath,
    check_onnx_target,
    is_stream,
    replacing,
    replacing_all,
    scratch_folder,
)


def failed_name(target: StrPath, suffix: str) -> Path:
    """`model.failed.onnx` for `model.onnx`. That of a device is in the working folder."""
    path = Path(Path(target).name if is_stream(target) else target)
    return path.with_name(f"{path.name.removesuffix('.onnx')}.failed{suffix}")


@contextmanager
def staged(target: StrPath) -> Iterator[Path]:
    """Yield a path to export to, which is removed afterwards with all that lies beside it."""
    with scratch_folder(target) as folder:
        yield folder / "model.onnx"


def publish(file: Path, target: StrPath) -> None:
    """Put a staged file, and its weights if they are apart, in the place of `target`."""
    check_onnx_target(target)
    staged_weights = Path(f"{file}.data")
    if not staged_weights.exists():
        with (
            replacing(target) as temporary,
            file.open("rb") as source,
            temporary.open("wb") as copy,
        ):
            shutil.copyfileobj(source, copy)
        return
    weights = data_file_for(target)
    model = onnx.load(file, format="protobuf", load_external_data=False)
    for entry in (entry for each in _get_all_tensors(model) for entry in each.external_data):
        if entry.key == "location":
            entry.value = weights.name
    with replacing_all(target, {weights: None}) as (temporary, temporaries):
        temporary.write_bytes(model.SerializeToString())
        shutil.move(staged_weights, temporaries[weights])
