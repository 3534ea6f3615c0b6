"""Runs a model and its export side by side, at several valid sizes."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from shapeprop.analysis import Analysis
from shapeprop.errors import UsageError
from shapeprop.exporting import Summary
from shapeprop.files import StrPath

Status = Literal["passed", "failed", "inconclusive"]
Sizes = dict[str, int]

# Sizes to aim for: (a leading dim, any other). They are odd, even, least and unequal in turn.
_WANTED = ((2, 37), (1, 64), (3, 90), (0, 0))
_MISSING_KERNEL = re.compile("NOT_IMPLEMENTED|not a registered function/op|MLDataType for")


@dataclass(frozen=True)
class Run:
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


def read_example(path: StrPath) -> dict[str, np.ndarray]:
    try:
        with np.load(path) as archive:
            return dict(archive)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"cannot read {path} as an .npz file of inputs: {error}") from error


def _leaves(entry: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The parts of an input that are inputs of the ONNX file."""
    for item in entry.get("items", []):
        yield from _leaves(item)
    at_run_time = entry["kind"] in ("int", "bool") and isinstance(entry["value"], str)
    if (
        entry["kind"] == "tensor"
        or at_run_time
        or (entry["kind"], entry.get("value")) == ("float", None)
    ):
        yield entry


def _flatten(result: Any) -> Iterator[Any]:
    if isinstance(result, Mapping | list | tuple):
        for item in result.values() if isinstance(result, Mapping) else result:
            yield from _flatten(item)
    elif result is not None and not isinstance(result, str):
        yield result


class _Inputs:
    """Makes a model's arguments, and the same as a feed for ONNX Runtime."""

    def __init__(self, summary: Summary, example: Mapping[str, np.ndarray]) -> None:
        self.analysis: Analysis = summary.analysis
        self.entries = [entry for entry in self.analysis._summary["inputs"] if entry["given"]]
        leaves = [leaf for entry in self.entries for leaf in _leaves(entry)]
        self.leaves = dict(zip(summary.input_names, leaves, strict=True))
        by_position = {f"arr_{index}": name for index, name in enumerate(self.leaves)}
        self.example = {by_position.get(key, key): array for key, array in example.items()}
        for name, array in self.example.items():
            if name not in self.leaves:
                raise UsageError(
                    f"the example has '{name}', but the inputs are {list(self.leaves)}"
                )
            if array.ndim != len(self.leaves[name].get("shape", [])):
                raise UsageError(f"the example's '{name}' has {array.ndim} dims, unlike its spec")

    def size_settings(self) -> list[Sizes]:
        shapes = [leaf.get("shape", []) for leaf in self.leaves.values()]
        leading = {shape[0] for shape in shapes if len(shape) > 1}
        wanted = [
            {
                name: first if name in leading else other + 3 * index * bool(other)
                for index, name in enumerate(self.analysis.symbols)
            }
            for first, other in _WANTED
        ]
        if self.example:
            wanted.insert(0, self._example_sizes())
        found = (self.analysis.sizes_near(**sizes) for sizes in wanted)
        return list({str(sizes): sizes for sizes in found if sizes is not None}.values())

    def _example_sizes(self) -> Sizes:
        sizes: Sizes = {}
        for name, array in self.example.items():
            leaf = self.leaves[name]
            pairs = (
                zip(leaf["shape"], array.shape, strict=True)
                if "shape" in leaf
                else [(leaf["value"], array)]
            )
            sizes |= {dim: int(size) for dim, size in pairs if dim in self.analysis.symbols}
        if self.analysis.accepts(**sizes) is False:
            raise UsageError(f"the example's sizes {sizes} do not meet the model's constraints")
        return sizes

    def make(self, sizes: Sizes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        generator = torch.Generator().manual_seed(0)
        values = {
            id(leaf): self._leaf(name, leaf, sizes, generator) for name, leaf in self.leaves.items()
        }

        def argument(entry: dict[str, Any]) -> Any:
            items = [argument(item) for item in entry.get("items", [])]
            containers = {
                "list": items,
                "tuple": tuple(items),
                "dict": dict(zip(entry.get("keys", []), items, strict=False)),
            }
            return values.get(id(entry), containers.get(entry["kind"], entry.get("value")))

        arrays = (values[id(leaf)] for leaf in self.leaves.values())
        feed = {
            name: value.numpy().copy() if isinstance(value, torch.Tensor) else np.array(value)
            for name, value in zip(self.leaves, arrays, strict=True)
        }
        return {entry["name"]: argument(entry) for entry in self.entries}, feed

    def _leaf(
        self, name: str, leaf: dict[str, Any], sizes: Sizes, generator: torch.Generator
    ) -> Any:
        if leaf["kind"] == "int":
            return self.analysis.evaluate(leaf["value"], **sizes)
        if leaf["kind"] == "bool":
            return bool(sizes[leaf["value"].split()[0]])
        if leaf["kind"] == "float":
            return float(self.example.get(name, 0.5))
        shape = [self.analysis.evaluate(dim, **sizes) or 0 for dim in leaf["shape"]]
        dtype = getattr(torch, leaf["dtype"])
        if name in self.example and self.example[name].size:
            # Repeating the example's elements keeps them valid, as token numbers must be.
            array = self.example[name]
            for axis, size in enumerate(shape):
                array = array.take(range(size), axis, mode="wrap")
            return torch.tensor(array).to(dtype)
        if dtype.is_floating_point:
            return torch.randn(shape, generator=generator).to(dtype)
        # 0 and 1 suit tokens and masks alike; a mask that hides a whole row would give NaN.
        values = torch.randint(2, shape, generator=generator)
        return (values.index_fill(-1, torch.tensor(0), 1) if shape and shape[-1] else values).to(
            dtype
        )


def _difference(want: np.ndarray, got: np.ndarray, rtol: float, atol: float | None) -> str | None:
    if want.shape != got.shape or want.dtype != got.dtype:
        return (
            f"is {got.dtype}{list(got.shape)}, but the model gives {want.dtype}{list(want.shape)}"
        )
    if want.dtype.kind != "f":
        return None if np.array_equal(want, got) else "has other values than the model gives"
    want, got = want.astype(np.float64), got.astype(np.float64)
    if atol is None:
        atol = rtol * float(np.abs(want[np.isfinite(want)]).max(initial=0))
    close = np.isclose(got, want, rtol, atol, equal_nan=True)
    return (
        None if close.all() else f"differs by up to {np.abs(got[~close] - want[~close]).max():.3g}"
    )


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2][:300]


def _run(
    function: Any, session: Any, inputs: _Inputs, sizes: Sizes, rtol: float, atol: float | None
) -> Run:
    arguments, feed = inputs.make(sizes)
    try:
        # Autograd stays on, since export follows the path of a plain call.
        with torch.jit.optimized_execution(False):
            results = [
                torch.as_tensor(leaf, dtype=torch.float64 if isinstance(leaf, float) else None)
                .detach()
                .numpy()
                for leaf in _flatten(function(**arguments))
            ]
    except (RuntimeError, IndexError, TypeError, torch.jit.Error) as error:
        return Run(
            sizes,
            "inconclusive",
            f"the model fails on made-up values ({_last_line(error)}); give an example",
        )
    try:
        wanted = {entry.name: feed[entry.name] for entry in session.get_inputs()}
        exported = list(_flatten(session.run(None, wanted)))
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        return Run(sizes, "failed", f"ONNX Runtime fails: {_last_line(error)}")
    if len(results) != len(exported):
        return Run(sizes, "failed", f"{len(exported)} outputs, but the model gives {len(results)}")
    declared = (
        session.get_outputs()
        if len(session.get_outputs()) == len(results)
        else [None] * len(results)
    )
    for index, (want, got, entry) in enumerate(zip(results, exported, declared, strict=True)):
        problem = _difference(want, got, rtol, atol)
        dims = (entry.shape or []) if entry else []
        claims = [inputs.analysis.evaluate(dim, **sizes) if dim else None for dim in dims]
        if any(claim not in (None, size) for claim, size in zip(claims, got.shape, strict=False)):
            problem = f"is declared as {dims}, but is {list(got.shape)}"
        if problem:
            return Run(sizes, "failed", f"'{entry.name if entry else index}' {problem}")
    if not any(want.size and np.isfinite(want).any() for want in results):
        return Run(sizes, "inconclusive", "the outputs are empty or not finite; give an example")
    return Run(sizes, "passed", "values and shapes match")


def verify(
    model: Any,
    exported: StrPath | bytes,
    summary: Summary,
    *,
    method: str = "forward",
    example: Mapping[str, np.ndarray] | None = None,
    rtol: float = 1e-3,
    atol: float | None = None,
) -> Verification:
    """Compare a TorchScript model with its export, in ONNX Runtime.

    `atol` is by default `rtol` times the largest magnitude in the output.
    """
    try:
        import onnxruntime
    except ImportError as error:
        raise UsageError("verifying needs the package onnxruntime") from error
    inputs = _Inputs(summary, example or {})
    settings = inputs.size_settings()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(exported, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        status: Status = "inconclusive" if _MISSING_KERNEL.search(str(error)) else "failed"
        return Verification([Run({}, status, f"ONNX Runtime cannot load it: {_last_line(error)}")])
    function = getattr(model, method) if isinstance(model, torch.nn.Module) else model
    return Verification([_run(function, session, inputs, sizes, rtol, atol) for sizes in settings])
