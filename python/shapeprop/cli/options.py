"""The options that the subcommands share."""

import argparse
import re
from collections.abc import Mapping
from typing import Any, TypeAlias

from shapeprop.errors import UsageError

Subparsers: TypeAlias = "argparse._SubParsersAction[Any]"

_RANGE = re.compile(
    r"(.+?)\s*=\s*\[?\(?\s*(-?\d[\d_]*)\s*(?:\.{2,3}|[:,-])\s*(-?\d[\d_]*)\s*\)?\]?"
)


def add_domain_options(parser: argparse.ArgumentParser) -> None:
    """--input, --range and --assume. `args.inputs` holds the specs; `domain_of` gives the rest."""
    parser.add_argument(
        "-i",
        "--input",
        dest="inputs",
        action="append",
        default=[],
        metavar="SPEC",
        help="one input, such as 'f32[B,3,H,W]' or 'mask:bool[B,T]'; repeat it for each",
    )
    add_range_option(parser, "the values that a size may take, in place of 1..16777216")
    parser.add_argument(
        "--assume",
        action="append",
        default=[],
        metavar="COND",
        help="a Python condition that the sizes meet, such as 'H %% 32 == 0'",
    )


def add_range_option(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument(
        "--range",
        dest="ranges",
        action="append",
        type=_range,
        default=[],
        metavar="NAME=LOW..HIGH",
        help=meaning,
    )


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """--method and --load-library. Call `load_libraries` before opening the model."""
    parser.add_argument("--method", default="forward", help="the method (default: forward)")
    parser.add_argument(
        "--load-library",
        dest="libraries",
        action="append",
        default=[],
        metavar="PATH",
        help="a shared library that defines the model's custom operators",
    )


def add_trace_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--traced-at",
        action="extend",
        type=sizes,
        default=[],
        metavar="B=5,T=11",
        help="the sizes in the trace, if the file does not remember them",
    )
    parser.add_argument(
        "--other-trace",
        dest="other_traces",
        action="append",
        default=[],
        metavar="FILE",
        help="the same model traced at other sizes, which settles what one trace leaves open",
    )


def domain_of(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords `ranges` and `assume` of a job."""
    return {"ranges": ranges_of(args), "assume": args.assume}


def ranges_of(args: argparse.Namespace) -> dict[str, tuple[int, int]]:
    ranges: dict[str, tuple[int, int]] = {}
    for name, ends in args.ranges:
        if ranges.setdefault(name, ends) != ends:
            raise UsageError(f"'{name}' is given two ranges")
    return ranges


def load_libraries(args: argparse.Namespace) -> None:
    import torch  # The commands on ONNX files run without it.

    for path in args.libraries:
        try:
            torch.ops.load_library(path)
        except OSError as error:
            raise UsageError(f"cannot load the library: {error.__cause__ or error}") from error


def sizes(text: str) -> list[tuple[str, int]]:
    size = r"\s*([^=,]+?)\s*=\s*(\d{1,18})[\s,]*"
    if not re.fullmatch(f"(?>{size})+", text):
        raise argparse.ArgumentTypeError(f"expected sizes such as B=5,T=11, not '{text}'")
    return [(name, int(number)) for name, number in re.findall(size, text)]


def spelled_sizes(sizes: Mapping[str, int]) -> str:
    return " ".join(f"{name}={size}" for name, size in sizes.items())


def _range(text: str) -> tuple[str, tuple[int, int]]:
    match = _RANGE.fullmatch(text.strip())
    if not match:
        raise argparse.ArgumentTypeError(f"expected a range such as P=0..4096, not '{text}'")
    return match[1].encode(errors="replace").decode(), (int(match[2]), int(match[3]))
