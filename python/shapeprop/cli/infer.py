"""`shapeprop infer`: the shapes of a TorchScript model, and the sizes that it takes."""

import argparse
import json

from shapeprop.analysis import analyze_program
from shapeprop.cli import options, tables
from shapeprop.cli.terminal import section
from shapeprop.jobs import program_of
from shapeprop.loading import load


def add_parser(subparsers: options.Subparsers) -> argparse.ArgumentParser:
    summary = "print the shapes of a TorchScript model, and the sizes that it takes"
    parser: argparse.ArgumentParser = subparsers.add_parser(
        "infer", help=summary, description=summary
    )
    parser.add_argument("model", metavar="MODEL", help="a TorchScript file")
    options.add_domain_options(parser)
    options.add_model_options(parser)
    detail = parser.add_mutually_exclusive_group()
    detail.add_argument("--all", action="store_true", help="list every value, not submodules")
    detail.add_argument("--json", action="store_true", help="print the whole report as JSON")
    return parser


def run(args: argparse.Namespace) -> int:
    options.load_libraries(args)
    model = load(args.model)
    program = program_of(model, args.method)
    domain = options.domain_of(args)
    analysis = analyze_program(program, args.model, args.inputs, args.method, **domain)
    report = json.loads(analysis.to_json())
    if args.json:
        print(json.dumps(report))
        return 0
    if args.all:
        section("Values", tables.values(report))
    else:
        section("Submodules, and the last tensor that each makes", tables.submodules(report))
    tables.print_summary(report, every_symbol=args.all)
    others = [name for name in model._c._method_names() if name != args.method]
    section("Other methods (--method)", [[name] for name in others])
    return 0
