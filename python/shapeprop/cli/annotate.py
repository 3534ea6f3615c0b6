"""`shapeprop annotate`: exact shapes for an ONNX file from any producer."""

import argparse

from shapeprop.annotation import annotation_of, write_annotation
from shapeprop.cli import options, tables
from shapeprop.cli.terminal import say, section
from shapeprop.errors import ModelError
from shapeprop.files import check_onnx_target
from shapeprop.inspection import Inspection

_INCONCLUSIVE = 3


def add_parser(subparsers: options.Subparsers) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = subparsers.add_parser(
        "annotate", description="write the proved shape of every value into an ONNX file"
    )
    parser.add_argument("source", metavar="IN", help="an ONNX file")
    parser.add_argument("target", metavar="OUT", help="the file to write, which may be IN")
    options.add_domain_options(parser)
    parser.add_argument(
        "--simplify", action="store_true", help="also make the graph leaner, as export does"
    )
    parser.add_argument(
        "--verify",
        action="store_true",
        help="first run both files at several valid sizes, and compare results and shapes",
    )
    return parser


def run(args: argparse.Namespace) -> int:
    annotated = annotation_of(
        args.source, args.inputs, simplify=args.simplify, **options.domain_of(args)
    )
    check_onnx_target(args.target)
    file = Inspection(annotated)
    trials = []
    if args.verify:
        from shapeprop.annotation_check import verify_annotated  # It is slow to import.

        trials = verify_annotated(args.source, bytes(annotated), file)
    statuses = {trial.status for trial in trials}
    status = next((each for each in ("failed", "passed") if each in statuses), "inconclusive")
    if status != "failed":
        write_annotation(annotated, args.source, args.target)
        say(f"Wrote {args.target}")
        _describe(file)
    rows = ((options.spelled_sizes(sizes), *result) for sizes, *result in trials)
    section(f"Verification {status}", rows)
    if status == "failed":
        raise ModelError(f"the annotated model is not right, so {args.target} was not written")
    return _INCONCLUSIVE if trials and status == "inconclusive" else 0


def _describe(file: Inspection) -> None:
    outputs = [[port.name, port.type] for port in file.outputs]
    section("Inputs", ([port.name, port.type] for port in file.inputs))
    section("Outputs", outputs)
    section(tables.DEFINITIONS_TITLE, file.definitions.items())
    if any(not symbol["input"] for symbol in file.summary["symbols"].values()):
        section(tables.FRESH_TITLE, tables.fresh(file.report, outputs, origins=True))
    section(
        "Constraints" if file.summary["complete"] else "Constraints (the model may have more)",
        ([entry["condition"], tables.site(entry)] for entry in file.constraints),
    )
