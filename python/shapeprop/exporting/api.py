"""The ways to export."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from shapeprop.errors import ModelError, UsageError
from shapeprop.exporting.settings import Pick, Settings
from shapeprop.exporting.summary import Summary
from shapeprop.jobs import Assumptions, Ranges, Specs, program_of
from shapeprop.loading import load
from shapeprop.signatures import specs_or_signature


@contextmanager
def _hooked(settings: Settings) -> Iterator[list[Summary]]:
    try:
        from shapeprop.exporting import seam
    except (ImportError, AttributeError) as error:
        raise ModelError(
            f"torch {torch.__version__} has moved or removed parts of the TorchScript exporter "
            f"that export needs ({error}); infer and annotate still work"
        ) from error
    with seam.hooked(settings) as summaries:
        yield summaries


@contextmanager
def enabled(
    *,
    method: str = "forward",
    ranges: Ranges | None = None,
    assume: Assumptions = (),
    simplify: bool = True,
    lift_state: bool = False,
    freeze_state: bool = False,
    dequantize: bool = False,
    pick: Pick = (),
) -> Iterator[None]:
    """Make this thread's calls of `torch.onnx.export(..., dynamo=False)` go through shapeprop."""
    settings = Settings(
        method, ranges, assume, simplify, None, lift_state, freeze_state, dequantize, pick
    )
    with _hooked(settings):
        yield


def _export(model: Any, args: Any, f: Any, settings: Settings, options: dict[str, Any]) -> Summary:
    if options.pop("dynamo", False):
        raise UsageError("shapeprop uses the TorchScript exporter: leave out dynamo=True")
    if isinstance(model, str | os.PathLike):
        model = load(model)
    with _hooked(settings) as summaries:
        torch.onnx.export(model, args, f, dynamo=False, **options)
    if not summaries:
        raise UsageError(
            f"cannot export a {type(model).__name__}: use torch.onnx.export, then annotate"
        )
    return summaries[0]


def export(
    model: Any,
    args: Any = (),
    f: Any = None,
    *,
    method: str = "forward",
    ranges: Ranges | None = None,
    assume: Assumptions = (),
    simplify: bool = True,
    lift_state: bool = False,
    freeze_state: bool = False,
    dequantize: bool = False,
    pick: Pick = (),
    **options: Any,
) -> Summary:
    """`torch.onnx.export(model, args, f, dynamo=False, **options)`, with exact shapes."""
    settings = Settings(
        method, ranges, assume, simplify, None, lift_state, freeze_state, dequantize, pick
    )
    return _export(model, args, f, settings, options)


def export_specs(
    model: Any,
    inputs: Specs,
    f: Any,
    *,
    method: str = "forward",
    ranges: Ranges | None = None,
    assume: Assumptions = (),
    simplify: bool = True,
    lift_state: bool = False,
    freeze_state: bool = False,
    dequantize: bool = False,
    pick: Pick = (),
    **options: Any,
) -> Summary:
    """Export a TorchScript model for inputs such as "f32[B,3,H,W]". It needs no example.

    Without any spec, a traced model gets its `signature`.
    """
    if not isinstance(model, str | os.PathLike | torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise UsageError("a model that is not TorchScript needs example arguments: use export")
    inputs = inputs or specs_or_signature(program_of(model, method), model, (), method)
    settings = Settings(
        method, ranges, assume, simplify, inputs, lift_state, freeze_state, dequantize, pick
    )
    return _export(model, (), f, settings, options)
