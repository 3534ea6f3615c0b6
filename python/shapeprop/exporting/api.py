"""The ways to export."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

import torch

from shapeprop.errors import UsageError
from shapeprop.exporting.call import Call
from shapeprop.exporting.job import Job
from shapeprop.exporting.settings import Settings
from shapeprop.exporting.summary import Summary
from shapeprop.exporting.takeover import diverted_to
from shapeprop.jobs import Specs, program_of
from shapeprop.loading import load
from shapeprop.signatures import specs_or_signature


def _settings_in(options: dict[str, Any]) -> Settings:
    """Takes our own options out of those of the exporter."""
    names = {entry.name for entry in fields(Settings)} - {"inputs"}
    return Settings(**{name: options.pop(name) for name in names & options.keys()})


@contextmanager
def enabled(**settings: Any) -> Iterator[None]:
    """Make this thread's calls of `torch.onnx.export(..., dynamo=False)` go through shapeprop.

    It takes the options that `export` adds to the exporter's.
    """
    chosen = Settings(**settings)
    with diverted_to(lambda call: Job(chosen, call).run()):
        yield


def _export(model: Any, args: Any, f: Any, settings: Settings, options: dict[str, Any]) -> Summary:
    path = model if isinstance(model, str | os.PathLike) else None
    return Job(
        settings, Call.of(model if path is None else load(path), args, f, **options), path
    ).run()


def export(model: Any, args: Any = (), f: Any = None, **options: Any) -> Summary:
    """`torch.onnx.export(model, args, f, dynamo=False, **options)`, with exact shapes.

    It also takes `method`, `ranges`, `assume`, `simplify`, `lift_state`, `freeze_state`,
    `dequantize`, `generalize`, `pick` and `dump_stages`.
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
