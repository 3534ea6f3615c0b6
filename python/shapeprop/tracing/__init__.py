"""Checks the trace of a Python module against the module, at other sizes than the example's."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from shapeprop.tracing.check import Check, Verdict
from shapeprop.tracing.retracing import freed_by_retracing
from shapeprop.tracing.subject import Subject, Tensors

__all__ = ["Verdict", "check_trace"]


def check_trace(
    model: torch.nn.Module,
    args: Sequence[Any],
    request_for: Callable[[dict[str, torch.Tensor], Tensors], Any],
    as_module: bool,
    frees: bool,
) -> Verdict:
    """`request_for` takes the flat inputs by their traced names, and then the weights."""
    subject = Subject(model, args, as_module)
    trace = subject.trace(subject.example)
    inputs = dict(zip(trace.input_names, subject.example, strict=False))
    check = Check(subject, trace, request_for(inputs, trace.weights))
    verdict = check.run()
    return freed_by_retracing(check) if frees and verdict.fixed else verdict
