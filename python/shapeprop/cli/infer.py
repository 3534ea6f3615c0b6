"""`shapeprop infer`: the shapes of a model, and the sizes that it takes."""

import argparse
import json

from shapeprop.cli import options, tables
from shapeprop.cli.terminal import section
from shapeprop.errors import UsageError
from shapeprop.files import is_onnx
from shapeprop.inspection import Inspection
from shapeprop.installation import require_torch


def add_parser(subparsers: options.Subparsers) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = subparsers.add_parser(
        "infer", description="print the shapes of a model, and the sizes that it takes"
    )
    parser.add_argument("model", metavar="MODEL", help="a TorchScript file or an ONNX file")
    options.add_domain_options(parser)
    options.add_model_options(parser)
    detail = parser.add_mutually_exclusive_group()
    detail.add_argument("--all", action="store_true", help="list every value, not submodules")
    detail.add_argument("--json", action="store_true", help="print the whole report as JSON")
    return parser


def run(args: argparse.Namespace) -> int:
    of_onnx = is_onnx(args.model)
    report, names, methods = _of_onnx(args) if of_onnx else _of_torchscript(args)
    if args.json:
        print(json.dumps(report))
        return 0
    if args.all:
        section("Values", tables.values(report))
    else:
        section("Submodules, and the last tensor that each makes", tables.submodules(report))
    tables.print_summary(report, every_symbol=args.all, output_names=names)
    section("Other methods (--method)", [[name] for name in methods])
    return 0


#: The report, the names of the outputs if they have any, and the other methods.
_Findings = tuple[tables.Entry, list[str], list[str]]


def _of_onnx(args: argparse.Namespace) -> _Findings:
    if args.method != "forward" or args.libraries:
        raise UsageError("--method and --load-library are for TorchScript, not for an ONNX file")
    file = Inspection(args.model, args.inputs, **options.domain_of(args))
    return file.report, [port.name for port in file.outputs], []


def _of_torchscript(args: argparse.Namespace) -> _Findings:
    require_torch()
    from shapeprop.analysis import analyze_program
    from shapeprop.jobs import program_of
    from shapeprop.loading import load

    options.load_libraries(args)
    model = load(args.model)
    program = program_of(model, args.method)
    domain = options.domain_of(args)
    analysis = analyze_program(program, args.model, args.inputs, args.method, **domain)
    others = [name for name in model._c._method_names() if name != args.method]
    return json.loads(analysis.to_json()), [], others
