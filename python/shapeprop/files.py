"""Writing files so that they appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from shapeprop.errors import UsageError

StrPath = str | os.PathLike[str]


def resolved(path: StrPath) -> Path:
    """`Path.resolve`, without its `RuntimeError` for a loop of links."""
    return Path(os.path.realpath(path))


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path beside `path`, which takes its place if the block succeeds."""
    target = resolved(path)
    if target.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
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
