"""Where an export goes: a path or a file object, with any external weights beside it."""

import io
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import onnx
from onnx.external_data_helper import ExternalDataInfo, _get_all_tensors, uses_external_data

from shapeprop.errors import UsageError
from shapeprop.external_data import data_file_for
from shapeprop.files import (
    check_onnx_target,
    replacing,
    replacing_all,
    scratch_folder,
)

_PAGE = 4096


@dataclass
class Output:
    target: Any
    #: What the exporter writes to. It needs a path to put weights of over 2 GB beside it.
    scratch: str | io.BytesIO

    def converted(self) -> bytes:
        if isinstance(self.scratch, str):
            return Path(self.scratch).read_bytes()
        return self.scratch.getvalue()

    def write(self, model: bytes) -> None:
        if not isinstance(self.scratch, str):
            _write_whole(self.target, model)
            return
        folder = Path(self.scratch).parent
        if len(os.listdir(folder)) == 1:
            with replacing(self.target) as temporary:
                temporary.write_bytes(model)
            return
        data = data_file_for(self.target)
        with replacing_all(self.target, {data: None}) as (temporary, temporaries):
            temporary.write_bytes(_gather_weights(model, folder, temporaries[data], data.name))


def _write_whole(file: Any, data: bytes) -> None:
    written = file.write(data) or 0
    # A file with no buffer may take only a part.
    while isinstance(file, io.RawIOBase) and written < len(data):
        written += file.write(memoryview(data)[written:]) or 0
    if hasattr(file, "flush"):
        file.flush()


def _gather_weights(model: bytes, folder: Path, data: Path, location: str) -> bytes:
    """The exporter writes a file for each weight, under names that two models may share."""
    proto = onnx.load_from_string(model)
    with data.open("wb") as gathered:
        for tensor in filter(uses_external_data, _get_all_tensors(proto)):
            offset = gathered.seek(-gathered.tell() % _PAGE, os.SEEK_CUR)
            with (folder / ExternalDataInfo(tensor).location).open("rb") as weight:
                shutil.copyfileobj(weight, gathered)
            entries = {"location": location, "offset": offset, "length": gathered.tell() - offset}
            del tensor.external_data[:]
            for key, value in entries.items():
                tensor.external_data.add(key=key, value=str(value))
    serialized: bytes = proto.SerializeToString()
    return serialized


def _is_file_object(target: Any) -> bool:
    return hasattr(target, "write") and not isinstance(target, io.TextIOBase)


def check_destination(target: Any) -> None:
    if _is_file_object(target):
        return
    if not isinstance(target, str | os.PathLike):
        raise UsageError(f"export needs a path or a binary file, not {type(target).__name__}")
    check_onnx_target(target)


def write_native(model: Any, target: Any) -> None:
    if _is_file_object(target):
        model.write(partial(_write_whole, target))
    else:
        model.save(os.fsencode(target))


@contextmanager
def output_to(target: Any) -> Iterator[Output]:
    if _is_file_object(target):
        yield Output(target, io.BytesIO())
        return
    with scratch_folder(target) as folder:
        yield Output(target, str(folder / ".model"))
