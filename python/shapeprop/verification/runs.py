"""Runs a model and its export side by side, at several valid sizes."""

import copy
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from shapeprop.errors import UsageError
from shapeprop.exporting import Summary
from shapeprop.files import StrPath
from shapeprop.loading import load
from shapeprop.modes import in_mode
from shapeprop.verification.devices import on_cpu
from shapeprop.verification.inputs import Arrays, Inputs, Sizes
from shapeprop.verification.results import arrays_of, difference, places

Status = Literal["passed", "failed", "inconclusive"]

#: How many calls in a row are made where there is state or a cache to feed back.
_CALLS = 5
_MISSING_KERNEL = re.compile("NOT_IMPLEMENTED|not a registered function/op|MLDataType for")


@dataclass(frozen=True)
class Run:
    #: Those of its first call.
    sizes: Sizes
    status: Status
    detail: str


@dataclass(frozen=True)
class Verification:
    runs: list[Run]

    @property
    def status(self) -> Status:
        """One failure fails it; otherwise one run that compared something passes it."""
        found = {run.status for run in self.runs}
        return "failed" if "failed" in found else "passed" if "passed" in found else "inconclusive"


class _ModelFailsError(Exception):
    pass


class _MismatchError(Exception):
    pass


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2][:300]


@dataclass
class _Pair:
    model: Any
    method: str
    session: Any
    summary: Summary
    inputs: Inputs
    rtol: float
    atol: float | None

    def run(self, first_sizes: Sizes) -> Run:
        # A copy, since calls change a model that has state.
        model = copy.deepcopy(self.model) if self.summary.state else self.model
        sizes, state, caches = first_sizes, self.inputs.first_state, Arrays()
        calls, compared = 0, False
        while calls < _CALLS and (calls == 0 or state or caches):
            arrays = self.inputs.make(sizes, calls) | caches
            try:
                wanted = self._call_model(model, arrays)
                got = self._call_export(arrays | state)
                self._compare(wanted, got, sizes | self.inputs.sizes_of(state))
            except _ModelFailsError as error:
                if calls:  # Such as a cache that has outgrown the model's table of positions.
                    break
                detail = f"the model fails on made-up values ({error}); give an example"
                return Run(first_sizes, "inconclusive", detail)
            except _MismatchError as error:
                return Run(
                    first_sizes, "failed", f"{f'on call {calls + 1}, ' * bool(calls)}{error}"
                )
            results = [array for arrays in wanted.values() for array in arrays]
            compared |= any(np.isfinite(array).any() for array in results)
            state = {piece.input: got[piece.output] for piece in self.summary.state}
            caches, sizes = self.inputs.caches_in(results, sizes)
            calls += 1
        if not compared:
            detail = "the outputs are empty or not finite; give an example"
            return Run(first_sizes, "inconclusive", detail)
        streak = f" over {calls} calls in a row" if calls > 1 else ""
        return Run(first_sizes, "passed", f"values and shapes match{streak}")

    def _call_model(self, model: Any, arrays: Arrays) -> dict[str, list[np.ndarray]]:
        if self.summary.frozen and not self.summary.state:
            model = copy.deepcopy(model)
        function = getattr(model, self.method) if isinstance(model, torch.nn.Module) else model
        positional, named = self.inputs.arguments(arrays)
        try:
            # Autograd stays on, since export follows the path of a plain call.
            with torch.jit.optimized_execution(False):
                parts = dict(places(function(*positional, **named)))
        except (RuntimeError, IndexError, TypeError, torch.jit.Error) as error:
            raise _ModelFailsError(_last_line(error)) from error
        names = zip(self.summary.output_names, self.summary.sources, strict=True)
        of_state = {piece.output for piece in self.summary.state}
        return {
            name: arrays_of(parts.get(source)) for name, source in names if name not in of_state
        }

    def _call_export(self, arrays: Arrays) -> dict[str, Any]:
        feed = {entry.name: arrays[entry.name] for entry in self.session.get_inputs()}
        try:
            results = self.session.run(None, feed)
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise _MismatchError(f"ONNX Runtime fails: {_last_line(error)}") from error
        if len(results) != len(self.summary.output_names):
            count = len(self.summary.output_names)
            raise _MismatchError(f"{len(results)} outputs, but the model gives {count}")
        return dict(zip(self.summary.output_names, results, strict=True))

    def _compare(
        self, wanted: dict[str, list[np.ndarray]], got: dict[str, Any], sizes: Sizes
    ) -> None:
        for (name, result), declared in zip(got.items(), self.session.get_outputs(), strict=True):
            if isinstance(result, np.ndarray):
                dims = declared.shape or []
                claims = [
                    self.summary.analysis.evaluate(dim, **sizes) if dim else None for dim in dims
                ]
                if any(
                    claim not in (None, size)
                    for claim, size in zip(claims, result.shape, strict=False)
                ):
                    raise _MismatchError(
                        f"'{name}' is declared as {dims}, but is {list(result.shape)}"
                    )
            if name not in wanted:
                continue
            # A list of numbers may be exported as one vector.
            is_vector = isinstance(result, np.ndarray) and result.ndim == 1
            of_numbers = is_vector and all(want.ndim == 0 for want in wanted[name])
            arrays = arrays_of(list(result) if of_numbers else result)
            if len(arrays) != len(wanted[name]):
                raise _MismatchError(
                    f"'{name}' has {len(arrays)} tensors, but the model gives {len(wanted[name])}"
                )
            for want, array in zip(wanted[name], arrays, strict=True):
                if problem := difference(want, array, self.rtol, self.atol):
                    raise _MismatchError(f"'{name}' {problem}")


def _default_rtol(summary: Summary) -> float:
    ends = summary.analysis.inputs + summary.analysis.outputs
    if summary.quantized:
        return 0.05 if {"MatMulInteger", "QuantizeLinear"} & summary.operators.keys() else 0.1
    return 0.02 if any(value.dtype == torch.float16 for value in ends) else 1e-3


def verify(
    model: Any,
    exported: StrPath | bytes,
    summary: Summary,
    *,
    method: str = "forward",
    example: Mapping[str, np.ndarray] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Verification:
    """Compare a TorchScript model with its export, in ONNX Runtime.

    The model runs on the CPU, in the mode in which it was exported.

    `rtol` is by default 0.001; 0.02 for float16; 0.05 for a quantized model, and 0.1 for one in
    float. `atol` is by default `rtol` times the largest magnitude in the output.
    """
    try:
        import onnxruntime
    except ImportError as error:
        raise UsageError("verifying needs the package onnxruntime") from error
    model = on_cpu(load(model) if isinstance(model, str | os.PathLike) else model)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(exported, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        status: Status = "inconclusive" if _MISSING_KERNEL.search(str(error)) else "failed"
        return Verification([Run({}, status, f"ONNX Runtime cannot load it: {_last_line(error)}")])
    if any("bfloat16" in port.type for port in session.get_inputs() + session.get_outputs()):
        return Verification([Run({}, "inconclusive", "ONNX Runtime cannot pass bfloat16 to NumPy")])
    inputs = Inputs(summary, example or {})
    rtol = _default_rtol(summary) if rtol is None else rtol
    pair = _Pair(model, method, session, summary, inputs, rtol, atol)
    with in_mode(model, summary.training):
        return Verification([pair.run(sizes) for sizes in inputs.size_settings()])
