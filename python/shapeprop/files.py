"""Writing files so that they appear whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shapeprop.errors import UsageError
from shapeprop.file_kinds import Kind, kind_of, opened

StrPath = str | os.PathLike[str]

# The field `ir_version`, which every producer writes first.
_ONNX_START = re.compile(rb"\x08[\1-\x3f]")


def resolved(path: StrPath) -> Path:
    """`Path.resolve`, without its `RuntimeError` for a loop of links."""
    return Path(os.path.realpath(path))


def check_target(path: StrPath) -> None:
    """Raise `UsageError` unless `path` can name a file that may be written."""
    name = os.fspath(path)
    if not name or "\0" in name:
        raise UsageError(f"cannot write {name!r}: it is not a valid name")
    if os.path.isdir(name):
        raise UsageError(f"cannot write {name}: it is a folder")
    if os.path.basename(name) in ("", ".", ".."):
        raise UsageError(f"cannot write {name}: it names a folder, not a file")
    if os.path.exists(name) and not os.access(name, os.W_OK):
        raise UsageError(f"cannot write {name}: it is write-protected")


def check_replaceable(path: StrPath, *kinds: Kind) -> bytes:
    """Refuse a target that holds a model, unless of these kinds. Returns its first bytes."""
    check_target(path)
    if not os.path.isfile(path):
        return b""
    try:
        with opened(path) as file:
            kind = kind_of(file)
            file.seek(0)
            start = file.read(2)
    except UsageError as error:
        raise UsageError(f"will not replace {path}: {error}; remove it first") from error
    if kind is not Kind.OTHER and kind not in (Kind.LFS_POINTER, *kinds):
        raise UsageError(f"will not replace {path}, which is {kind.noun}: name another file")
    return start


def check_onnx_target(path: StrPath) -> None:
    """Raise `UsageError` unless ONNX may be written to `path`, with no other work lost."""
    start = check_replaceable(path)
    if start and not _ONNX_START.match(start) and Path(path).suffix.lower() != ".onnx":
        raise UsageError(f"will not replace {path}, which is no ONNX file: name another file")


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place if the block succeeds."""
    check_target(path)
    target = resolved(path)
    if target.exists() and not target.is_file():  # A device or a pipe must not be replaced.
        yield target
        return
    temporary = target.with_name(f".shapeprop-{secrets.token_hex(8)}{target.suffix}")
    try:
        temporary.touch(exist_ok=False)
        yield temporary
        # Some file systems report a full disk only now.
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        if temporary.exists():
            temporary.unlink()
