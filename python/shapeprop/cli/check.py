"""`shapeprop check`: whether an ONNX file takes the shapes of real inputs."""

import argparse
import dataclasses
import json

from shapeprop.checking import check
from shapeprop.cli import options
from shapeprop.cli.terminal import say, section, tell


def add_parser(subparsers: options.Subparsers) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = subparsers.add_parser(
        "check",
        description="say whether an ONNX file takes these shapes, and if not, which it does",
    )
    parser.add_argument("model", metavar="MODEL", help="an ONNX file")
    parser.add_argument(
        "-i",
        "--input",
        dest="inputs",
        action="append",
        default=[],
        metavar="SPEC",
        help="one input, such as 'f32[1,3,224,224]', 'mask:1x128' or 'offset=16'; repeatable",
    )
    parser.add_argument("--json", action="store_true", help="print the answer as JSON")
    return parser


def run(args: argparse.Namespace) -> int:
    result = check(args.model, args.inputs)
    if args.json:
        print(json.dumps({"valid": result.valid, **dataclasses.asdict(result)}))
        return 0 if result.valid else 1
    for gap in result.gaps:
        tell("warning", gap)
    if result.valid:
        say(f"Valid: {options.spelled_sizes(result.sizes)}".removesuffix(": "))
        return 0
    section("Not valid", ((problem,) for problem in result.problems))
    if result.nearest is not None and result.nearest_shapes is not None:
        title = f"Nearest valid sizes: {options.spelled_sizes(result.nearest)}".removesuffix(": ")
        section(title, ((name, str(list(shape))) for name, shape in result.nearest_shapes.items()))
    return 1
