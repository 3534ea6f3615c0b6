"""Where an export goes: a path or a file object, with any external weights beside it."""

import io
import os
from functools import partial
from typing import Any

from shapeprop.errors import UsageError
from shapeprop.files import check_onnx_target


def write_whole(file: Any, data: bytes) -> None:
    written = file.write(data) or 0
    # A file with no buffer may take only a part.
    while isinstance(file, io.RawIOBase) and written < len(data):
        written += file.write(memoryview(data)[written:]) or 0
    if hasattr(file, "flush"):
        file.flush()


def is_file_object(target: Any) -> bool:
    return hasattr(target, "write") and not isinstance(target, io.TextIOBase)


def check_destination(target: Any) -> None:
    if is_file_object(target):
        return
    if not isinstance(target, str | os.PathLike):
        raise UsageError(f"export needs a path or a binary file, not {type(target).__name__}")
    check_onnx_target(target)


def write_model(model: Any, target: Any) -> None:
    if is_file_object(target):
        model.write(partial(write_whole, target))
    else:
        model.save(os.fsencode(target))
