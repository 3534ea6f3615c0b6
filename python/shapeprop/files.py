"""Writing files so that they appear whole or not at all."""

import os
import re
import secrets
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from shapeprop import _signals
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


def is_onnx(path: StrPath) -> bool:
    """Whether a file is meant as an ONNX model. Raises `UsageError` if it cannot be read."""
    with opened(path) as file:
        kind = kind_of(file)
        file.seek(0)
        looks_so = bool(_ONNX_START.match(file.read(2))) or Path(path).suffix.lower() == ".onnx"
    return kind is Kind.OTHER and looks_so


def check_torchscript_target(path: StrPath) -> None:
    """The same for TorchScript, which may replace another TorchScript file."""
    if _ONNX_START.match(check_replaceable(path, Kind.TORCHSCRIPT)):
        raise UsageError(f"will not replace {path}, which is an ONNX file: name another file")


def is_utf8(name: str) -> bool:
    return name.encode(errors="replace") == os.fsencode(name)


def is_stream(path: StrPath) -> bool:
    """Whether it is a device or a pipe, which is written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


@contextmanager
def writing(path: StrPath) -> Iterator[None]:
    """Make an `OSError` of the block a `UsageError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def temporary_folder(parent: StrPath) -> Iterator[Path]:
    """A private folder that is removed after the block, or before a signal ends the process."""
    folder = resolved(parent) / f".shapeprop-{secrets.token_hex(8)}"
    try:
        _signals.make_folder(bytes(folder))
        yield folder
    finally:
        _signals.remove_folder(bytes(folder))


@contextmanager
def scratch_folder(target: StrPath) -> Iterator[Path]:
    """A temporary folder for work on `target`, if possible on its disk.

    The name is UTF-8, as the exporter and ONNX Runtime need.
    """
    parent = str(resolved(target).parent)
    if is_stream(target) or not is_utf8(parent):
        parent = tempfile.gettempdir()
    with ExitStack() as stack:
        with writing(target):
            folder = stack.enter_context(temporary_folder(parent))
        yield folder


@contextmanager
def replacing(path: StrPath, like: StrPath | None = None) -> Iterator[Path]:
    """Yield a temporary path, whose file takes the place of `path` if the block succeeds.

    It keeps the permissions of the file that it replaces. A new one is no more public than `like`.
    """
    with replacing_all(path, {}, like) as (temporary, _):
        yield temporary


@contextmanager
def replacing_all(
    path: StrPath, companions: Mapping[Path, StrPath | None], like: StrPath | None = None
) -> Iterator[tuple[Path, dict[Path, Path]]]:
    """`replacing` for a file and others that belong to it, each with its own `like`.

    All are written before any is moved, and no signal comes between the moves.
    """
    check_target(path)
    with writing(path), ExitStack() as stack:
        if is_stream(path):
            yield Path(path), {}
            return
        main = resolved(path)
        temporaries = {main: stack.enter_context(temporary_folder(main.parent)) / main.name}
        for companion in companions:
            parent = next(folder for folder in resolved(companion).parents if folder.exists())
            temporaries[companion] = stack.enter_context(temporary_folder(parent)) / companion.name
        yield temporaries[main], temporaries
        moves = []
        for target, original in (*companions.items(), (main, like)):
            _finish(temporaries[target], target, [original, main])
            moves.append((bytes(temporaries[target]), bytes(resolved(target))))
        _signals.move_all(moves)


def _finish(temporary: Path, target: Path, originals: list[StrPath | None]) -> None:
    with temporary.open("rb") as written:  # Some file systems report a full disk only now.
        os.fsync(written.fileno())
    if target.exists():
        old = target.stat()
        mode = old.st_mode
        for owners in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # Only root may give a file away.
                os.chown(temporary, *owners)
    else:
        mode = temporary.stat().st_mode
        for original in originals:
            if original is not None and os.path.exists(original):
                mode &= os.stat(original).st_mode | stat.S_IRWXU
    if stat.S_IMODE(mode) != stat.S_IMODE(temporary.stat().st_mode):
        temporary.chmod(stat.S_IMODE(mode))
