"""The ways to export."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import torch

from shapeprop.errors import ModelError, UsageError
from shapeprop.exporting.settings import Settings
from shapeprop.exporting.summary import Summary
from shapeprop.jobs import Specs, program_of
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


def _settings_in(options: dict[str, Any]) -> Settings:
    """Takes our own options out of those of the exporter."""
    names = {entry.name for entry in fields(Settings)} - {"inputs"}
    return Settings(**{name: options.pop(name) for name in names & options.keys()})


@contextmanager
def enabled(**settings: Any) -> Iterator[None]:
    """Make this thread's calls of `torch.onnx.export(..., dynamo=False)` go through shapeprop.

    It takes the options that `export` adds to the exporter's.
    """
    with _hooked(Settings(**settings)):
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


def export(model: Any, args: Any = (), f: Any = None, **options: Any) -> Summary:
    """`torch.onnx.export(model, args, f, dynamo=False, **options)`, with exact shapes.

    It also takes `method`, `ranges`, `assume`, `simplify`, `lift_state`, `freeze_state`,
    `dequantize`, `pick` and `dump_stages`.
    """
    return _export(model, args, f, _settings_in(options), options)


def export_specs(model: Any, inputs: Specs, f: Any, **options: Any) -> Summary:
    """Export a TorchScript model for inputs such as "f32[B,3,H,W]". It needs no example.

    Without any spec, a traced model gets its `signature`. The options are those of `export`.
    """
    if not isinstance(model, str | os.PathLike | torch.jit.ScriptModule | torch.jit.ScriptFunction):
        raise UsageError("a model that is not TorchScript needs example arguments: use export")
    settings = _settings_in(options)
    method = settings.method
    inputs = inputs or specs_or_signature(program_of(model, method), model, (), method)
    return _export(model, (), f, replace(settings, inputs=inputs), options)
