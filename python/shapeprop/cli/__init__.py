"""The `shapeprop` command. Each subcommand is a module with `add_parser` and `run`."""

import argparse
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from shapeprop.cli import annotate, export, generalize, infer, stats
from shapeprop.cli.terminal import plain, tell
from shapeprop.errors import Error, ShapeWarning, UsageError

SUBCOMMANDS = (infer, export, annotate, generalize, stats)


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
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for subcommand in SUBCOMMANDS:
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
