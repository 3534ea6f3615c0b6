"""What the scripts that go through PyTorch's OpInfo database share."""

import argparse
import multiprocessing
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "test" / "python"))
from rules import opinfo, oracle

__all__ = ["apart", "opinfo", "oracle", "start"]


def start(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse the command line, which also names the entries, and quieten torch."""
    parser.add_argument("entries", nargs="*", metavar="ENTRY", help="default: all")
    options = parser.parse_args()
    if unknown := set(options.entries) - set(opinfo.ENTRIES):
        parser.error(f"no such entries: {sorted(unknown)}")
    options.entries = options.entries or list(opinfo.ENTRIES)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    return options


def apart(job: Callable[..., Any], *arguments: Any) -> Any:
    """Run in a new process, since some kernels crash on sizes that they do not check.

    A crash raises `BrokenProcessPool`.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(job, *arguments).result()
