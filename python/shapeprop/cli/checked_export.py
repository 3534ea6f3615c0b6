"""The part of `shapeprop export` that needs torch's Python side: freeing sizes, and verifying."""

import argparse
from typing import Any

from shapeprop.cli import options
from shapeprop.cli.export_summary import Outcome, describe
from shapeprop.cli.generalize import generalized
from shapeprop.cli.staging import failed_name, publish, staged
from shapeprop.cli.terminal import section
from shapeprop.errors import ModelError
from shapeprop.exporting import Summary, export_specs
from shapeprop.files import StrPath
from shapeprop.jobs import program_of
from shapeprop.loading import load
from shapeprop.signatures import specs_or_signature
from shapeprop.verification import Run, Verification, read_example, verify, write_example

_INCONCLUSIVE = 3


def run(args: argparse.Namespace, settings: dict[str, Any]) -> int:
    options.load_libraries(args)
    model = load(args.model)
    example = None if args.example is None else read_example(args.example)
    if args.generalize:
        freed = generalized(args.model, args)
        model = freed.model
        fixed = {each.name: (each.size, each.size) for each in freed.fixed}
        args.ranges = list((dict(args.ranges) | fixed).items())
    if not (args.verify or example):
        _describe(args.target, _export(model, args.target, args, settings))
        return 0
    with staged(args.target) as file:
        summary = _export(model, file, args, settings)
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
    _describe(written, summary)
    _report(checked)
    if checked.failure:
        raise ModelError(_explained(checked.failure, written, args.target))
    return 0 if checked.status == "passed" else _INCONCLUSIVE


def _export(
    model: Any, target: StrPath, args: argparse.Namespace, settings: dict[str, Any]
) -> Summary:
    # Only the file, not the loaded model, remembers the inputs of a trace.
    specs = args.inputs or specs_or_signature(
        program_of(model, args.method), args.model, (), args.method
    )
    return export_specs(model, specs, target, **settings, **options.domain_of(args))


def _describe(path: str, summary: Summary) -> None:
    parts = summary.input_names, summary.operators, summary.removed_branches, summary.frozen
    describe(path, Outcome(summary.analysis._summary, *parts))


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
