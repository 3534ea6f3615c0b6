"""Decides which runs to make, and what they add up to."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from shapeprop.exporting import Summary
from shapeprop.files import StrPath
from shapeprop.loading import load
from shapeprop.modes import in_mode
from shapeprop.verification.devices import on_cpu
from shapeprop.verification.examples import by_name, fitted
from shapeprop.verification.inputs import Arrays, Inputs, Sizes
from shapeprop.verification.pair import Call, Coverage, Pair
from shapeprop.verification.recipes import Recipe, Recipes
from shapeprop.verification.reference import ModelFailsError, Reference
from shapeprop.verification.results import Tolerance
from shapeprop.verification.runtime import FileFailsError, Runtime
from shapeprop.verification.sizes import SizePlanner
from shapeprop.verification.values import EXTREME, Kind
from shapeprop.verification.verdict import Run, Status, Verification

#: The sizes to aim for, as (a first dim, any other), with each kind of values.
_RUNS: tuple[tuple[int, int, Kind], ...] = (
    (2, 37, "normal"),
    (1, 64, "positive"),
    (3, 18, "large"),
    (1, 45, "small"),
    (2, 22, "offset"),
    (1, 33, "flat"),
)
#: Small, and unlike the sizes of most weights.
_PROBING = (2, 10)


def _default_rtol(summary: Summary) -> float:
    ends = summary.analysis.inputs + summary.analysis.outputs
    if summary.quantized:
        return 0.05 if {"MatMulInteger", "QuantizeLinear"} & summary.operators.keys() else 0.1
    return 0.02 if any(value.dtype == torch.float16 for value in ends) else 1e-3


def _plan(planner: SizePlanner, runtime: Runtime, quantized: bool) -> list[tuple[Sizes, Kind]]:
    plan: list[tuple[Sizes, Kind]] = []
    for leading, other, kind in _RUNS:
        if (sizes := planner.around(leading, other)) is not None:
            # Quantization is calibrated for ordinary values, and ruins all others.
            plan.append((sizes, "normal" if quantized and kind in EXTREME else kind))
    usual = [sizes for sizes, _ in plan]
    least = [] if planner.least is None or planner.least in usual else [planner.least]
    further = planner.further(usual + least, runtime.dims)
    return plan + [(sizes, "normal") for sizes in least + further]


def _is_blank(calls: list[Call]) -> bool:
    """Whether the results have elements, but no finite one."""
    arrays = [array for arrays in calls[0].wanted.values() for array in arrays if array.size]
    return bool(arrays) and not any(np.isfinite(array).any() for array in arrays)


def _run(
    pair: Pair, attempts: Iterator[tuple[Recipe, Kind]], sizes: Sizes, seed: int, label: str = ""
) -> Run:
    """With the first of the attempts for which the model has a result."""
    made, reason = [], ""
    for recipe, kind in attempts:
        try:
            calls = pair.call_model(recipe, sizes, kind, seed)
        except ModelFailsError as error:
            reason = reason or str(error)
            continue
        made.append((calls, kind))
        if not _is_blank(calls):
            break
    if made:
        calls, kind = made[-1]
        return pair.judge(calls, kind, label or kind)
    if label:
        return Run(sizes, "inconclusive", f"the model fails on the example ({reason})", label)
    return Run(
        sizes, "inconclusive", f"the model fails on made-up values ({reason}); give an example"
    )


def _gaps(coverage: Coverage, tried: list[Sizes]) -> Iterator[str]:
    for name in sorted(coverage.noisy - coverage.outputs):
        cause = "is random" if name in coverage.random else "is lost in rounding noise"
        yield f"the values of '{name}' were not compared, since it {cause}"
    for symbol in tried[0] if coverage.outputs else ():
        compared = coverage.sizes[symbol]
        if len(compared) < 2 <= len({sizes[symbol] for sizes in tried}):
            yield f"{symbol} was only compared at {min(compared)}"


def _runs(
    pair: Pair, planner: SizePlanner, plan: list[tuple[Sizes, Kind]], example: Mapping[str, Any]
) -> Iterator[Run]:
    inputs = pair.inputs

    def probe(arrays: Arrays) -> list[tuple[int, ...]] | None:
        if (results := pair.reference.replay([arrays])) is None:
            return None
        return [array.shape for each in results[0].values() for array in each]

    given, own_sizes = fitted(example, inputs) if example else ({}, {})
    sizes = planner.around(*_PROBING) or own_sizes
    recipes = Recipes(inputs, given, probe, sizes, planner.values)
    if given:
        yield _run(pair, iter([(recipes.exactly(given), "normal")]), own_sizes, 0, "example")
    for seed, (sizes, kind) in enumerate(plan):
        run = _run(pair, recipes.to_try(kind), sizes, seed)
        # At the far ends, a model need not run and there may be nothing to compare.
        if run.status != "inconclusive" or seed < len(_RUNS):
            yield run


def verify(
    model: Any,
    exported: StrPath | bytes,
    summary: Summary,
    *,
    method: str = "forward",
    example: Mapping[str, Any] | Sequence[Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Verification:
    """Compare a model with its export, in ONNX Runtime, up to the first run that fails.

    The model runs on the CPU, in the mode in which it was exported.

    `rtol` is by default 0.001; 0.02 for float16; 0.05 for a quantized model, and 0.1 for one in
    float. `atol` is by default `rtol` times the magnitude of the output's small elements.
    """
    model = on_cpu(load(model) if isinstance(model, str | os.PathLike) else model)
    try:
        runtime = Runtime(exported, model)
    except FileFailsError as error:
        status: Status = "inconclusive" if error.lacks_kernel else "failed"
        return Verification([Run({}, status, str(error))])
    if runtime.has_bfloat16:
        return Verification([Run({}, "inconclusive", "ONNX Runtime cannot pass bfloat16 to NumPy")])
    inputs = Inputs(summary)
    example = by_name(example, inputs)
    planner = SizePlanner(inputs)
    if not (plan := _plan(planner, runtime, summary.quantized)) and not example:
        return Verification([Run({}, "inconclusive", "no valid sizes were found; give an example")])
    tolerance = Tolerance(_default_rtol(summary) if rtol is None else rtol, atol, summary.quantized)
    reference = Reference(model, method, summary, inputs)
    pair = Pair(reference, runtime, summary, inputs, tolerance, planner.values)
    runs: list[Run] = []
    with in_mode(model, summary.training):
        for run in _runs(pair, planner, plan, example):
            runs.append(run)
            if run.status == "failed":
                return Verification(runs)
    valid = [sizes for sizes, _ in plan if summary.analysis.accepts(**sizes) is not False]
    return Verification(runs, list(_gaps(pair.coverage, [runs[0].sizes, *valid])))
