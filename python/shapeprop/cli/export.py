"""`shapeprop export`: a TorchScript file to ONNX with exact shapes."""

import argparse
from pathlib import Path

import onnx

from shapeprop.cli import options
from shapeprop.cli.generalize import add_traced_at, generalized
from shapeprop.cli.terminal import say, section
from shapeprop.errors import ModelError, UsageError
from shapeprop.exporting import Summary, export_specs
from shapeprop.jobs import program_of
from shapeprop.loading import load
from shapeprop.signatures import specs_or_signature
from shapeprop.verification import read_example, verify

_OPSETS = range(9, 21)
_OFTEN_REFUSED = ("If", "Loop", "NonZero", "Sequence", "Optional")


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
        "--opset", type=int, default=18, choices=_OPSETS, metavar="N", help="9 to 20 (default: 18)"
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
        "--no-simplify",
        dest="simplify",
        action="store_false",
        help="keep the size arithmetic as it is lowered",
    )
    parser.add_argument(
        "--generalize", action="store_true", help="first free the sizes that a trace baked in"
    )
    add_traced_at(parser)
    group = parser.add_argument_group("checking")
    group.add_argument(
        "--verify", action="store_true", help="compare both models at several valid sizes"
    )
    group.add_argument(
        "--example", metavar="NPZ", help="input values to verify with, by input name"
    )
    group.add_argument(
        "--rtol", type=_tolerance, default=1e-3, help="relative tolerance (default: 0.001)"
    )
    group.add_argument(
        "--atol",
        type=_tolerance,
        help="absolute tolerance (default: rtol times the output's largest magnitude)",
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
    example = read_example(args.example) if args.example else None
    if args.generalize:
        model = generalized(args.model, args).model
    # Only the file, not the loaded model, remembers the inputs of a trace.
    specs = args.inputs or specs_or_signature(
        program_of(model, args.method), args.model, (), args.method
    )
    summary = export_specs(
        model,
        specs,
        args.target,
        method=args.method,
        simplify=args.simplify,
        opset_version=args.opset,
        input_names=_names(args.input_names),
        output_names=_names(args.output_names),
        **options.domain_of(args),
    )
    _describe(args.target, summary)
    if not (args.verify or example):
        return 0
    checked = verify(
        model.eval(),
        args.target,
        summary,
        method=args.method,
        example=example,
        rtol=args.rtol,
        atol=args.atol,
    )
    section(
        f"Verification {checked.status}",
        (
            (" ".join(f"{name}={size}" for name, size in run.sizes.items()), run.status, run.detail)
            for run in checked.runs
        ),
    )
    if checked.status == "failed":
        raise ModelError(f"{args.target} does not match the model")
    return 0


def _describe(path: str, summary: Summary) -> None:
    count = sum(number for kind, number in summary.operators.items() if kind != "Constant")
    say(f"Wrote {path}: {count} nodes")
    if not Path(path).is_file():
        return
    graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    section("Inputs", ((port.name, _type(port.type)) for port in graph.input))
    section("Outputs", ((port.name, _type(port.type)) for port in graph.output))
    section("Constraints", ((str(c), c.source or c.op) for c in summary.analysis.constraints))
    kept = {port.name for port in graph.input}
    section(
        "Inputs that no output needs, dropped",
        ((name,) for name in summary.input_names if name not in kept),
    )
    section("Branches that never run, removed", ((place,) for place in summary.removed_branches))
    risky = [
        (kind, f"{number} nodes")
        for kind, number in summary.operators.items()
        if any(word in kind for word in _OFTEN_REFUSED)
    ]
    risky += [
        (port.name, "an input of rank 0")
        for port in graph.input
        if not port.type.tensor_type.shape.dim
    ]
    section("Some deployment targets refuse", risky)


def _type(kind: onnx.TypeProto) -> str:
    if kind.HasField("sequence_type"):
        return f"a sequence of {_type(kind.sequence_type.elem_type)}"
    if kind.HasField("optional_type"):
        return f"{_type(kind.optional_type.elem_type)} or None"
    tensor = kind.tensor_type
    dims = (
        str(dim.dim_value) if dim.HasField("dim_value") else dim.dim_param or "?"
        for dim in tensor.shape.dim
    )
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name if tensor.elem_type else "?"
    return f"{dtype}[{', '.join(dims) if tensor.HasField('shape') else '...'}]"
