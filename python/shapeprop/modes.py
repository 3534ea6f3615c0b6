"""Training and evaluation mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def in_mode(model: Any, training: bool | None) -> Iterator[None]:
    """Put every submodule in this mode, and each back in its own afterwards."""
    modules = model.modules() if isinstance(model, torch.nn.Module) else []
    before = [(module, module.training) for module in modules if hasattr(module, "training")]
    try:
        for module, mode in before:
            module.training = mode if training is None else training
        yield
    finally:
        for module, mode in before:
            module.training = mode
