"""The `shapeprop` command. Each subcommand is a module with `add_parser` and `run`."""

import argparse
import importlib
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from shapeprop import __version__
from shapeprop.cli.terminal import plain, tell
from shapeprop.errors import Error, ShapeWarning, UsageError
from shapeprop.installation import require_torch

#: Only the one that runs is imported, since torch takes seconds and may not be installed.
SUBCOMMANDS = {
    "infer": "print the shapes of a model, and the sizes that it takes",
    "export": "export a TorchScript file to ONNX",
    "annotate": "write proved shapes into an ONNX file",
    "check": "say whether an ONNX file takes these shapes",
    "deploy": "write the settings for TensorRT or Triton",
    "generalize": "free the sizes that a trace baked in",
    "stats": "count the signatures of the models in a folder",
}
_NEED_TORCH = ("generalize", "stats")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(plain(message))


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status, as docs/cli.md lists them."""
    try:
        status = _run(argv)
        sys.stdout.flush()
    except Error as error:
        tell("error", str(error))
        return 2 if isinstance(error, UsageError) else 1
    except ImportError as error:
        tell("error", str(error))
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        _discard_output()
        return 128 + signal.SIGPIPE
    except OSError as error:
        tell("error", str(error))
        _discard_output()
        return 2
    return status


def _run(argv: Sequence[str] | None) -> int:
    parser = _Parser(
        prog="shapeprop", description="Exact symbolic shapes for TorchScript, carried into ONNX."
    )
    parser.add_argument("--version", action="version", version=f"shapeprop {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    argv = sys.argv[1:] if argv is None else argv
    chosen = next((word for word in argv if not word.startswith("-")), None)
    for name, summary in SUBCOMMANDS.items():
        if name != chosen:
            subparsers.add_parser(name, help=summary)
            continue
        if name in _NEED_TORCH:
            require_torch()
        subcommand = importlib.import_module(f"{__name__}.{name}")
        subcommand.add_parser(subparsers).set_defaults(run=subcommand.run)
    try:
        args = parser.parse_args(argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", FutureWarning)
        warnings.simplefilter("always", ShapeWarning)
        warnings.showwarning = lambda message, *_, **__: tell("warning", str(message))
        status: int = args.run(args)
    return status


def _discard_output() -> None:
    """Python flushes once more at exit, which would fail again, aloud."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
