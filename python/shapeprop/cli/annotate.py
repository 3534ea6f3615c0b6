"""`shapeprop annotate`: exact shapes for an ONNX file from any producer."""

import argparse

from shapeprop.annotation import annotate_file
from shapeprop.cli import options
from shapeprop.cli.terminal import say


def add_parser(subparsers: options.Subparsers) -> argparse.ArgumentParser:
    summary = "write the proved shape of every value into an ONNX file"
    parser: argparse.ArgumentParser = subparsers.add_parser(
        "annotate", help=summary, description=summary
    )
    parser.add_argument("source", metavar="IN", help="an ONNX file")
    parser.add_argument("target", metavar="OUT", help="the file to write, which may be IN")
    options.add_domain_options(parser)
    parser.add_argument(
        "--simplify", action="store_true", help="also make the graph leaner, as export does"
    )
    return parser


def run(args: argparse.Namespace) -> int:
    annotate_file(
        args.source, args.target, args.inputs, simplify=args.simplify, **options.domain_of(args)
    )
    say(f"Wrote {args.target}")
    return 0
