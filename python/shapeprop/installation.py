"""Where the native code lies, and which of its parts suits the torch that is installed."""

import ctypes
import importlib
import importlib.util
import re
import sys
from pathlib import Path
from types import ModuleType

from shapeprop import _build

_PACKAGE = Path(_build.__file__).parent
_REBUILD = (
    "build shapeprop from source against it, with "
    "'pip install --force-reinstall --no-deps --no-cache-dir SOURCE'"
)


def library_path() -> Path:
    """libshapeprop.so, which holds the custom ops."""
    return (require_torch() / _build.LIBRARY).resolve()


def cmake_prefix_path() -> Path:
    """The folder to put on `CMAKE_PREFIX_PATH` for `find_package(shapeprop)`."""
    return (_PACKAGE / _build.CMAKE_PREFIX).resolve()


def require_torch() -> Path:
    """Import torch, and give the folder of the native code for it. Raises `ImportError`."""
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(
            f"TorchScript models need torch: install torch=={max(_parts())}.*", name="torch"
        ) from None
    return _choose_part(torch.__version__)


def native_module(name: str) -> ModuleType:
    """Import a module that links libtorch. Only `_saved` does without torch's Python side."""
    folder = _torch_folder() if name == "_saved" and "torch" not in sys.modules else None
    if folder and (
        stated := re.search(r"__version__ = .(\d\S+).", (folder / "version.py").read_text())
    ):
        _choose_part(stated[1])
        ctypes.CDLL(str(folder / "lib" / "libtorch_cpu.so"))
    else:
        require_torch()
    try:
        return importlib.import_module(f"{__package__}.{name}")
    except ImportError as error:
        raise ImportError(
            f"shapeprop cannot use this build of torch ({error}): {_REBUILD}"
        ) from None


def _torch_folder() -> Path | None:
    found = importlib.util.find_spec("torch")
    return (
        Path(found.origin).parent
        if found and found.submodule_search_locations and found.origin
        else None
    )


def _parts() -> dict[str, Path]:
    return {path.name.removeprefix("torch-"): path for path in _PACKAGE.glob("lib/torch-*")}


def _choose_part(version: str) -> Path:
    """The CPU, CUDA and patch builds of a minor release have the same headers, and so one ABI."""
    parts = _parts()
    part = parts.get(".".join(re.findall(r"\d+", version)[:2]))
    if part is None:
        raise ImportError(
            f"shapeprop was built for torch {' and '.join(sorted(parts))}, but torch {version} is "
            f"installed: install torch=={max(parts)}.*, or {_REBUILD}"
        )
    search_path = sys.modules[__package__].__path__
    if str(part) not in search_path:
        search_path.insert(0, str(part))
    return part
