"""`shapeprop generalize`: free the sizes that a trace baked in."""

import argparse
import json
from collections import Counter

from shapeprop.cli import options, tables
from shapeprop.cli.terminal import say, section
from shapeprop.errors import ModelError
from shapeprop.generalization import Generalized, free_sizes
from shapeprop.saving import check_rewritable, save_in_place_of


def add_parser(subparsers: options.Subparsers) -> argparse.ArgumentParser:
    summary = "rewrite the sizes that a trace baked in as expressions of the input sizes"
    parser: argparse.ArgumentParser = subparsers.add_parser(
        "generalize", help=summary, description=summary
    )
    parser.add_argument("source", metavar="IN", help="a traced TorchScript file")
    parser.add_argument("target", metavar="OUT", help="the file to write, which may be IN")
    options.add_domain_options(parser)
    options.add_model_options(parser)
    options.add_trace_options(parser)
    return parser


def generalized(path: str, args: argparse.Namespace) -> Generalized:
    """Generalize a file as the options say, and print each rewrite."""
    result = free_sizes(
        path,
        args.inputs,
        dict(args.traced_at),
        other_traces=args.other_traces,
        method=args.method,
        **options.domain_of(args),
    )
    # The layers of a stack repeat the same rewrite of the same line.
    counts = Counter(
        (
            f"{each.before} -> {each.after}",
            tables.site(vars(each) | {"module": ""}),
            "a guess" * each.is_guess,
        )
        for each in result.rewrites
    )
    rows = [[f"{count}x", *texts] for texts, count in counts.items()]
    section("Rewrites", rows or [["none"]])
    return result


def run(args: argparse.Namespace) -> int:
    options.load_libraries(args)
    check_rewritable(args.source, args.target)
    result = generalized(args.source, args)
    if result.fixed and {each.name for each in result.fixed} >= set(result.analysis.symbols):
        raise ModelError("no dim can be freed")
    tables.print_summary(json.loads(result.analysis.to_json()))
    save_in_place_of(args.source, result.model, args.target)
    say(f"Wrote {args.target}")
    return 0
