"""`shapeprop export`: a TorchScript file to ONNX with exact shapes."""

import argparse
from pathlib import Path
from typing import Any

from shapeprop.cli import options
from shapeprop.cli.export_summary import describe
from shapeprop.cli.generalize import add_trace_options, generalized
from shapeprop.cli.staging import failed_name, publish, staged
from shapeprop.cli.terminal import section
from shapeprop.errors import ModelError, UsageError
from shapeprop.exporting import Summary, export_specs
from shapeprop.files import StrPath, check_onnx_target
from shapeprop.jobs import program_of
from shapeprop.loading import load
from shapeprop.signatures import specs_or_signature
from shapeprop.verification import Run, Verification, read_example, verify, write_example

_OPSETS = range(9, 25)
_INCONCLUSIVE = 3


def add_parser(subparsers: options.Subparsers) -> argparse.ArgumentParser:
    summary = "export a TorchScript file to ONNX, with the proved shape of every value"
    parser: argparse.ArgumentParser = subparsers.add_parser(
        "export", help=summary, description=summary
    )
    parser.add_argument("model", metavar="MODEL", help="a TorchScript file")
    parser.add_argument("target", metavar="OUT", help="the ONNX file to write")
    options.add_domain_options(parser)
    options.add_model_options(parser)
    parser.add_argument(
        "--opset", type=int, default=18, choices=_OPSETS, metavar="N", help="9 to 24 (default: 18)"
    )
    for side in ("input", "output"):
        parser.add_argument(
            f"--{side}-names",
            nargs="+",
            default=[],
            metavar="NAME",
            help=f"names for the {side}s, in order",
        )
    parser.add_argument(
        "--pick",
        nargs="+",
        action="extend",
        default=[],
        metavar="OUTPUT[=NAME]",
        help="keep only these outputs or groups of them, such as output.0=logits",
    )
    state = parser.add_mutually_exclusive_group()
    state.add_argument(
        "--lift-state",
        action="store_true",
        help="make an input and an output of each attribute that one call leaves for the next",
    )
    state.add_argument(
        "--freeze-state",
        action="store_true",
        help="start every call from the saved values of such attributes",
    )
    parser.add_argument(
        "--dequantize", action="store_true", help="compute quantized layers in float"
    )
    parser.add_argument(
        "--no-simplify",
        dest="simplify",
        action="store_false",
        help="keep the size arithmetic as it is lowered",
    )
    parser.add_argument(
        "--dump-stages", metavar="DIR", help="write the graph after each stage into this folder"
    )
    parser.add_argument(
        "--generalize", action="store_true", help="first free the sizes that a trace baked in"
    )
    add_trace_options(parser)
    group = parser.add_argument_group("checking")
    group.add_argument(
        "--verify", action="store_true", help="compare both models at several valid sizes"
    )
    group.add_argument(
        "--example", metavar="FILE", help="input values to verify with, as .npz or .npy"
    )
    group.add_argument(
        "--rtol",
        type=_tolerance,
        help="relative tolerance (default: 0.001, and more for float16 or quantized models)",
    )
    group.add_argument(
        "--atol",
        type=_tolerance,
        help="absolute tolerance (default: rtol times the output's small elements)",
    )
    return parser


def _tolerance(text: str) -> float:
    if not float(text) >= 0:
        raise argparse.ArgumentTypeError(f"a tolerance cannot be {text}")
    return float(text)


def _names(words: list[str]) -> list[str]:
    return [name.strip() for word in words for name in word.split(",") if name.strip()]


def run(args: argparse.Namespace) -> int:
    options.load_libraries(args)
    model = load(args.model)
    if Path(args.target).exists() and Path(args.target).samefile(args.model):
        raise UsageError(f"{args.target} is the model itself; name another file to write")
    check_onnx_target(args.target)
    example = None if args.example is None else read_example(args.example)
    if args.generalize:
        freed = generalized(args.model, args)
        model = freed.model
        fixed = {each.name: (each.size, each.size) for each in freed.fixed}
        args.ranges = list((dict(args.ranges) | fixed).items())
    elif args.other_traces:
        raise UsageError("--other-trace needs --generalize")
    if not (args.verify or example):
        describe(args.target, _export(model, args.target, args))
        return 0
    with staged(args.target) as file:
        summary = _export(model, file, args)
        checked = verify(
            model,
            file,
            summary,
            method=args.method,
            example=example,
            rtol=args.rtol,
            atol=args.atol,
        )
        written = str(failed_name(args.target, ".onnx")) if checked.failure else args.target
        publish(file, written)
    describe(written, summary)
    _report(checked)
    if checked.failure:
        raise ModelError(_explained(checked.failure, written, args.target))
    return 0 if checked.status == "passed" else _INCONCLUSIVE


def _export(model: Any, target: StrPath, args: argparse.Namespace) -> Summary:
    # Only the file, not the loaded model, remembers the inputs of a trace.
    specs = args.inputs or specs_or_signature(
        program_of(model, args.method), args.model, (), args.method
    )
    return export_specs(
        model,
        specs,
        target,
        method=args.method,
        simplify=args.simplify,
        lift_state=args.lift_state,
        freeze_state=args.freeze_state,
        dequantize=args.dequantize,
        pick=_names(args.pick),
        dump_stages=args.dump_stages,
        opset_version=args.opset,
        input_names=_names(args.input_names),
        output_names=_names(args.output_names),
        **options.domain_of(args),
    )


def _report(checked: Verification) -> None:
    rows = (
        (
            " ".join(f"{name}={size}" for name, size in run.sizes.items()),
            run.status,
            run.values,
            run.detail,
        )
        for run in checked.runs
    )
    section(f"Verification {checked.status}", rows)
    section("Left unchecked", ((gap,) for gap in checked.gaps))


def _explained(failure: Run, written: str, target: str) -> str:
    """Also saves the inputs."""
    lines = [f"the export does not match the model, so it is in {written} and not in {target}"]
    if failure.origin:
        lines.append(f"The first value that differs is {failure.origin}.")
    if failure.inputs:
        write_example(saved := failed_name(target, ".npz"), failure.inputs)
        lines.append(f"The inputs are in {saved}, which --example takes.")
    return "\n".join(lines)
