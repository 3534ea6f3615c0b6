"""Opening a model file, and saying what it is when it is not what a job takes."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from shapeprop.errors import UsageError

_RESAVE = "build the model, and save it with torch.jit.script(model).save(PATH) or torch.jit.trace"
_ALWAYS_UNPACKED_BYTES = 1 << 28
_MAX_UNPACKED_RATIO = 100
_PICKLE_BYTES_SEARCHED = 1 << 16
# The protocol and a first opcode. Raw weights may begin with any one byte.
_PICKLE_START = re.compile(rb"\x80[\2-\5](\x8a\n|[\x95c}\](])")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError)


class Kind(Enum):
    """Each value completes "PATH is", and says what to do next."""

    TORCHSCRIPT = "a TorchScript file: make an ONNX file of it with 'shapeprop export'"
    FLATBUFFER = (
        "a flatbuffer model for mobile, which has no checksums: save it as ordinary TorchScript "
        "with torch.jit.load(PATH).save(NEW_PATH)"
    )
    STATE_DICT = f"a state_dict or checkpoint from torch.save, not TorchScript: {_RESAVE}"
    MODULE = f"a pickled module from torch.save, not TorchScript: {_RESAVE}"
    PICKLE = f"a pickle from torch.save, not TorchScript: {_RESAVE}"
    SAFETENSORS = f"a safetensors file, which holds weights only: {_RESAVE}"
    PT2 = (
        "a torch.export archive (.pt2), not TorchScript: export it with "
        "torch.onnx.export(torch.export.load(PATH)), then use annotate"
    )
    ZIP = "a zip archive, but not a TorchScript file"
    LFS_POINTER = "a Git LFS pointer, not the model: run 'git lfs pull'"
    OTHER = "not a TorchScript file"
    """ONNX has no signature, so its files are among these."""

    @property
    def noun(self) -> str:
        return re.split("[,:]", self.value)[0]


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    try:
        # Opening a pipe would wait for ever.
        if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
            raise UsageError(f"{path} is not a file")
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from error


@contextmanager
def unzipped(file: BinaryIO) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(file) as archive:
            yield archive
    except UsageError:
        raise
    except _ZIP_ERRORS as error:
        raise UsageError(f"{file.name} is a truncated or corrupt zip archive: {error}") from error


def kind_of(file: BinaryIO) -> Kind:
    start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        return Kind.LFS_POINTER
    if start[4:8] == b"PTMF":
        return Kind.FLATBUFFER
    if _PICKLE_START.match(start):
        return Kind.PICKLE
    if start[4:10] == b'\0\0\0\0{"':
        return Kind.SAFETENSORS
    if not start.startswith((b"PK\3\4", b"PK\5\6")):
        return Kind.OTHER
    with unzipped(file) as archive:
        members = {name.partition("/")[2]: name for name in archive.namelist()}
        if "constants.pkl" in members:
            return Kind.TORCHSCRIPT
        names = {PurePosixPath(name).name for name in archive.namelist()}
        if names & {"archive_format", "serialized_exported_program.json"}:
            return Kind.PT2
        if "data.pkl" not in members:
            return Kind.ZIP
        with archive.open(members["data.pkl"]) as pickled:
            is_module = b"_modules" in pickled.read(_PICKLE_BYTES_SEARCHED)
        return Kind.MODULE if is_module else Kind.STATE_DICT


def check_torchscript(path: str | os.PathLike[str]) -> None:
    """Raise `UsageError`, and say what the file is, unless it is TorchScript."""
    with opened(path) as file:
        kind = kind_of(file)
    if kind is not Kind.TORCHSCRIPT:
        is_onnx = kind is Kind.OTHER and Path(path).suffix == ".onnx"
        hint = "; for an ONNX file, use annotate" if is_onnx else ""
        raise UsageError(f"{path} is {kind.value}{hint}")


def check_archive(path: str | os.PathLike[str]) -> None:
    """torch skips the checksums, and would crash on a damaged file or load another model."""
    check_torchscript(path)
    with opened(path) as file, unzipped(file) as archive:
        members = archive.infolist()
        limit = max(_ALWAYS_UNPACKED_BYTES, _MAX_UNPACKED_RATIO * os.fstat(file.fileno()).st_size)
        if (size := sum(member.file_size for member in members)) > limit:
            raise UsageError(f"{file.name} is corrupt, or too large: it unpacks to {size:,} bytes")
        for member in members:
            with archive.open(member) as data:
                while data.read(1 << 20):
                    pass
