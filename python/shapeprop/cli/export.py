"""`shapeprop export`: a TorchScript file to ONNX with exact shapes."""

import argparse
import json
import os
import warnings
from pathlib import Path
from typing import Any

from shapeprop.cli import options
from shapeprop.cli.export_summary import Outcome, describe
from shapeprop.errors import ShapeWarning, UsageError
from shapeprop.file_kinds import check_archive
from shapeprop.files import check_onnx_target
from shapeprop.installation import native_module, require_torch
from shapeprop.specs import encoded_request

_OPSETS = range(9, 25)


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
    options.add_trace_options(parser)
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
    check_archive(args.model)
    if Path(args.target).exists() and Path(args.target).samefile(args.model):
        raise UsageError(f"{args.target} is the model itself; name another file to write")
    check_onnx_target(args.target)
    if args.other_traces and not args.generalize:
        raise UsageError("--other-trace needs --generalize")
    settings = {
        "method": args.method,
        "simplify": args.simplify,
        "lift_state": args.lift_state,
        "freeze_state": args.freeze_state,
        "dequantize": args.dequantize,
        "pick": _names(args.pick),
        "dump_stages": args.dump_stages or "",
        "opset_version": args.opset,
        "input_names": _names(args.input_names),
        "output_names": _names(args.output_names),
    }
    is_plain = not (args.verify or args.example is not None or args.generalize or args.libraries)
    if is_plain and (model := _loaded_by_libtorch(args.model)):
        _export_by_libtorch(model, args, settings)
        return 0
    require_torch()
    from shapeprop.cli import checked_export

    return checked_export.run(args, settings)


def _loaded_by_libtorch(path: str) -> Any:
    """None if that is not enough, as for operators that a Python package registers."""
    try:
        return native_module("_saved").SavedModel(os.fsencode(path))
    except UsageError:
        return None


def _export_by_libtorch(model: Any, args: argparse.Namespace, settings: dict[str, Any]) -> None:
    def encoded(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(encoded, value))
        return value.encode(errors="replace") if isinstance(value, str) else value

    given = {name: encoded(value) for name, value in settings.items()}
    given["dump_stages"] = os.fsencode(settings["dump_stages"])
    request = encoded_request(args.inputs, **options.domain_of(args))
    summary = json.loads(model.export(os.fsencode(args.target), *request, **given))
    for warning in summary.pop("warnings"):
        warnings.warn(warning, ShapeWarning, stacklevel=1)
    describe(args.target, Outcome(**summary))
