"""Loading TorchScript files."""

import importlib.util
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import torch

from shapeprop.errors import UsageError
from shapeprop.file_kinds import Kind, kind_of, opened, unzipped
from shapeprop.files import StrPath

_ALWAYS_UNPACKED_BYTES = 1 << 28
_MAX_UNPACKED_RATIO = 100


@dataclass(frozen=True)
class _RawPath(os.PathLike[bytes]):
    """torch cannot take a name that is not UTF-8 as text."""

    path: StrPath

    def __fspath__(self) -> bytes:
        return os.fsencode(self.path)


def check_torchscript(path: StrPath) -> None:
    """Raise `UsageError`, and say what the file is, unless it is TorchScript."""
    with opened(path) as file:
        kind = kind_of(file)
    if kind is not Kind.TORCHSCRIPT:
        is_onnx = kind is Kind.OTHER and Path(path).suffix == ".onnx"
        hint = "; for an ONNX file, use annotate" if is_onnx else ""
        raise UsageError(f"{path} is {kind.value}{hint}")


def load(path: StrPath) -> torch.jit.ScriptModule:
    """Load a TorchScript file onto the CPU. Loading can run code that is in the file."""
    check_torchscript(path)
    with opened(path) as file:
        _check_archive(file)
    try:
        return _load(path)
    except (RuntimeError, ValueError, IndexError, MemoryError, torch.jit.Error) as error:
        if operator := re.search(r"Unknown builtin op: ([\w:]+\w)", str(error)):
            raise UsageError(
                f"{path} uses the custom operator {operator[1]}: load its library first, "
                "with --load-library or torch.ops.load_library"
            ) from error
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise UsageError(f"cannot load {path}, which may be corrupt: {reason}") from error


def _load(path: StrPath) -> torch.jit.ScriptModule:
    def attempt() -> torch.jit.ScriptModule:
        model: torch.jit.ScriptModule = torch.jit.load(_RawPath(path), map_location="cpu")
        return model

    try:
        return attempt()
    except RuntimeError as error:
        if "op: torchvision::" not in str(error) or not importlib.util.find_spec("torchvision"):
            raise
    importlib.import_module("torchvision")
    return attempt()


def _check_archive(file: BinaryIO) -> None:
    """torch skips the checksums, and would crash on a damaged file or load another model."""
    with unzipped(file) as archive:
        members = archive.infolist()
        limit = max(_ALWAYS_UNPACKED_BYTES, _MAX_UNPACKED_RATIO * os.fstat(file.fileno()).st_size)
        if (size := sum(member.file_size for member in members)) > limit:
            raise UsageError(f"{file.name} is corrupt, or too large: it unpacks to {size:,} bytes")
        for member in members:
            with archive.open(member) as data:
                while data.read(1 << 20):
                    pass
