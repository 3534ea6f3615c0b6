"""Loading TorchScript files."""

import importlib.util
import os
import re
from dataclasses import dataclass

import torch

from shapeprop.errors import UsageError
from shapeprop.file_kinds import check_archive
from shapeprop.files import StrPath


@dataclass(frozen=True)
class _RawPath(os.PathLike[bytes]):
    """torch cannot take a name that is not UTF-8 as text."""

    path: StrPath

    def __fspath__(self) -> bytes:
        return os.fsencode(self.path)


def load(path: StrPath) -> torch.jit.ScriptModule:
    """Load a TorchScript file onto the CPU. Loading can run code that is in the file."""
    check_archive(path)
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
