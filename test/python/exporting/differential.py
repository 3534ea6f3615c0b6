"""Exports a generated program, and holds the file against TorchScript at several sizes."""

import dataclasses
import io
import math
import warnings
from contextlib import suppress
from typing import NamedTuple

import claims
import numpy as np
import onnx
import onnxruntime
import torch
from programs import make_inputs
from torch.overrides import TorchFunctionMode

import shapeprop
from shapeprop.workers import map_isolated

#: Sizes of 0 come last, and there the runtime may fail.
SIZES = [(3, 5), (4, 2), (1, 1), (1, 4), (7, 1), (2, 2), (6, 7), (0, 3), (2, 0), (0, 0)]
FAULTS = ("wrong", "unloadable", "unrunnable", "crashed")
#: Beyond this, float32 no longer holds every multiple of a half.
EXACT_UP_TO = 2**22
NAMES = {
    "torch": torch,
    "F": torch.nn.functional,
    "math": math,
    "List": list,
    "Tensor": torch.Tensor,
}


class Outcome(NamedTuple):
    #: "matched", "refused", "uncompared", or one of the `FAULTS`.
    kind: str
    detail: str = ""


def compiled(source):
    unit = torch.jit.CompilationUnit()
    unit.define(source, NAMES.get)
    return unit.f


def _flat(results):
    """A list is a sequence in the file, or one output for each member if its length is fixed."""
    if isinstance(results, list | tuple):
        return [leaf for result in results for leaf in _flat(result)]
    return [np.asarray(results)]


def _difference(wanted, got, tolerance):
    if len(wanted) != len(got):
        return f"{len(got)} tensors for {len(wanted)}"
    for at, (want, have) in enumerate(zip(wanted, got, strict=True)):
        if (want.dtype, want.shape) != (have.dtype, have.shape):
            return f"tensor {at} is {have.dtype}{have.shape}, not {want.dtype}{want.shape}"
        allowed = tolerance if want.dtype.kind == "f" else 0
        if not np.allclose(have, want, allowed, allowed, equal_nan=True):
            return f"tensor {at} is {have.tolist()}, not {want.tolist()}"
    return None


def _false_claim(model, got, sizes):
    defined = claims.definitions(model)
    for info, value in zip(model.graph.output, got, strict=True):
        if (dims := claims.dims(info)) is not None and (
            len(dims) != value.ndim
            or any(
                claims.evaluate(defined.get(dim, dim), sizes) not in (None, size)
                for dim, size in zip(dims, value.shape, strict=True)
            )
        ):
            return f"{info.name} is stated as {dims}, but is {value.shape}"
    return None


class _Largest(TorchFunctionMode):
    value = 0.0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and result.numel():
            self.value = max(self.value, result.double().abs().max().item())
        return result


def _is_exact(program, sizes):
    """Whether no value on the way is so large that the order of a sum could matter."""
    scope = dict(NAMES)
    exec(program.source, scope)
    inputs = make_inputs(program.specs, sizes)
    # Python also runs dead code, which may fail.
    with _Largest() as largest, suppress(RuntimeError, IndexError, AttributeError):
        scope["f"](*inputs)
    return largest.value <= EXACT_UP_TO


def compare(program, function, file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception as error:
        return Outcome("unloadable", str(error))
    model, compared = onnx.load_from_string(file), 0
    for a, b in SIZES if program.takes_empty else filter(all, SIZES):
        sizes = {"A": a, "B": b}
        inputs = make_inputs(program.specs, sizes)
        feed = {name: tensor.numpy().copy() for name, tensor in zip("xyz", inputs, strict=True)}
        try:
            with torch.jit.optimized_execution(False):
                wanted = _flat(function(*inputs))
        except (RuntimeError, IndexError, torch.jit.Error):
            continue
        try:
            got = session.run(None, {info.name: feed[info.name] for info in model.graph.input})
        except Exception as error:
            if a and b:
                return Outcome("unrunnable", f"at {sizes}: {error}")
            continue
        difference = _difference(wanted, _flat(got), program.tolerance)
        if difference and not _is_exact(program, sizes):
            continue
        if fault := difference or (a and b and _false_claim(model, got, sizes)):
            return Outcome("wrong", f"at {sizes}: {fault}")
        compared += 1
    return Outcome("matched" if compared else "uncompared")


def judge(program):
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        try:
            function = compiled(program.source)
        except RuntimeError as error:
            return Outcome("uncompared", f"TorchScript does not take it: {error}")
        try:
            shapeprop.export_specs(function, program.specs, file, opset_version=program.opset)
        except shapeprop.ModelError as error:
            return Outcome("refused", str(error))
        return compare(program, function, file.getvalue())


def _isolated(job, items, jobs=1):
    return map_isolated(job, items, lambda why: Outcome("crashed", why), jobs=jobs, timeout=60)


def judge_seeds(generate, seeds, jobs=1):
    """Yields each seed's outcome. A crash, a hang or a stray exception costs only its own seed."""
    return _isolated(lambda seed: judge(generate(seed)), seeds, jobs)


def _smaller(program):
    lines = "\n".join(program.statements).split("\n")
    for at in reversed(range(len(program.results) if len(program.results) > 1 else 0)):
        results = program.results[:at] + program.results[at + 1 :]
        yield dataclasses.replace(program, results=results)
    indents = [len(line) - len(line.lstrip()) for line in lines]
    for at in reversed(range(len(lines))):
        end = next((i for i in range(at + 1, len(lines)) if indents[i] <= indents[at]), len(lines))
        bodies = [[], [line[2:] for line in lines[at + 1 : end]]] if end > at + 1 else [[]]
        for body in bodies if not lines[at].endswith("+= 1") else []:
            yield dataclasses.replace(program, statements=(*lines[:at], *body, *lines[end:]))


def reduced(program, outcome):
    """A program with fewer lines and results whose outcome is of the same kind, and that."""
    while True:
        candidates = list(_smaller(program))
        for candidate, found in zip(candidates, _isolated(judge, candidates), strict=True):
            if found.kind == outcome.kind:
                program, outcome = candidate, found
                break
        else:
            return program, outcome
