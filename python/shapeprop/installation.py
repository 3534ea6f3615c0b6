"""Where the native code lies, and which torch it was compiled against."""

import re
from pathlib import Path

from shapeprop import _build


def library_path() -> Path:
    """libshapeprop.so, which holds the custom ops."""
    require_torch()
    return (Path(_build.__file__).parent / _build.LIBRARY).resolve()


def cmake_prefix_path() -> Path:
    """The folder to put on `CMAKE_PREFIX_PATH` for `find_package(shapeprop)`."""
    return (Path(_build.__file__).parent / _build.CMAKE_PREFIX).resolve()


def require_torch() -> None:
    """Import torch. Raises `ImportError` unless it is the one that the native code needs."""
    try:
        import torch
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise ModuleNotFoundError(
            f"TorchScript models need torch: install torch=={_build.TORCH_VERSION}", name="torch"
        ) from None
    # libtorch's C++ interface is not stable, not even between patch releases.
    if re.findall(r"\d+", torch.__version__)[:3] != _build.TORCH_VERSION.split("."):
        raise ImportError(
            f"shapeprop was built for torch {_build.TORCH_VERSION}, but torch {torch.__version__} "
            f"is installed: install torch=={_build.TORCH_VERSION}, or build shapeprop again with "
            "'pip install --force-reinstall --no-deps --no-cache-dir SOURCE'"
        )
