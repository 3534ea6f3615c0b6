"""Where the native code lies. Importing this refuses a torch that it was not compiled against."""

import re
from pathlib import Path

import torch

from shapeprop import _build


def library_path() -> Path:
    """libshapeprop.so, which holds the custom ops."""
    return (Path(_build.__file__).parent / _build.LIBRARY).resolve()


def cmake_prefix_path() -> Path:
    """The folder to put on `CMAKE_PREFIX_PATH` for `find_package(shapeprop)`."""
    return (Path(_build.__file__).parent / _build.CMAKE_PREFIX).resolve()


# libtorch's C++ interface is not stable, not even between patch releases.
if re.findall(r"\d+", torch.__version__)[:3] != _build.TORCH_VERSION.split("."):
    raise ImportError(
        f"shapeprop was built for torch {_build.TORCH_VERSION}, but torch {torch.__version__} is "
        f"installed: install torch=={_build.TORCH_VERSION}, or build shapeprop again with "
        "'pip install --force-reinstall --no-deps --no-cache-dir SOURCE'"
    )
