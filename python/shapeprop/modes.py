"""Training and evaluation mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from shapeprop.snapshots import Snapshot


@contextmanager
def in_mode(model: Any, training: bool | None) -> Iterator[None]:
    """Put every submodule in this mode, and the model back as it was afterwards."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else []
    before = [(module, module.training) for module in modules if hasattr(module, "training")]
    is_python = bool(before) and not isinstance(model, torch.jit.ScriptModule)
    snapshot = Snapshot(model) if is_python else None
    try:
        if training is not None:
            # A Python module may override `train`, as one that merges its weights does.
            if is_python and any(mode != training for _, mode in before):
                model.train(training)
            for module, _ in [] if is_python else before:
                module.training = training
        yield
    finally:
        if snapshot:
            snapshot.restore()
        for module, mode in before:
            module.training = mode


def has_script_in_training_mode(model: Any) -> bool:
    modules = model.modules() if isinstance(model, torch.nn.Module) else []
    return any(
        isinstance(module, torch.jit.ScriptModule) and getattr(module, "training", False)
        for module in modules
    )
