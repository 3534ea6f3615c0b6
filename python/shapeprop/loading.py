"""Opening TorchScript files, and saying what a file is when it is not one."""

import importlib.util
import io
import re
import zipfile
from pathlib import Path

import torch

from shapeprop.errors import UsageError
from shapeprop.files import StrPath

_RESAVE = "build the model, and save it with torch.jit.script(model).save(PATH) or torch.jit.trace"


def load(path: StrPath) -> torch.jit.ScriptModule:
    """Load a TorchScript file onto the CPU. Loading can run code that is in the file."""
    try:
        with open(path, "rb") as file:
            _check_kind(file, path)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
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
        model: torch.jit.ScriptModule = torch.jit.load(Path(path), map_location="cpu")
        return model

    try:
        return attempt()
    except RuntimeError as error:
        if "op: torchvision::" not in str(error) or not importlib.util.find_spec("torchvision"):
            raise
    importlib.import_module("torchvision")
    return attempt()


def _check_kind(file: io.BufferedReader, path: StrPath) -> None:
    start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise UsageError(f"{path} is a Git LFS pointer, not the model: run 'git lfs pull'")
    if start.startswith(b"\x80"):
        raise UsageError(f"{path} is a pickle from torch.save, not TorchScript: {_RESAVE}")
    if not start.startswith(b"PK"):
        hint = "; for an ONNX file, use annotate" if Path(path).suffix == ".onnx" else ""
        raise UsageError(f"{path} is not a TorchScript file{hint}")
    try:
        with zipfile.ZipFile(file) as archive:
            members = {name.partition("/")[2]: name for name in archive.namelist()}
            if "constants.pkl" in members:
                return
            pickled = archive.read(members["data.pkl"]) if "data.pkl" in members else None
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError) as error:
        raise UsageError(f"{path} is truncated or corrupt: {error}") from error
    if "archive_format" in members or "serialized_exported_program.json" in members:
        raise UsageError(
            f"{path} is a torch.export archive (.pt2), not TorchScript: export it with "
            "torch.onnx.export(torch.export.load(PATH)), then use annotate"
        )
    if pickled is None:
        raise UsageError(f"{path} is a zip archive, but not a TorchScript file")
    kind = "pickled module" if b"_modules" in pickled else "state_dict or checkpoint"
    raise UsageError(f"{path} is a {kind} from torch.save, not TorchScript: {_RESAVE}")
