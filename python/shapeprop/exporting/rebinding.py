"""Finds the state of a Python module, whose assignments leave no mark in its trace."""

from collections.abc import Iterator
from typing import Any

import torch

from shapeprop.errors import ModelError


def _tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided and value.numel():
        yield value
    for item in value if isinstance(value, list | tuple) else ():
        yield from _tensors_in(item)


def tensor_attributes(model: torch.nn.Module) -> dict[str, list[torch.Tensor]]:
    """By path: the tensors in each buffer and plain attribute."""
    return {
        f"{path}.{name}".lstrip("."): list(_tensors_in(value))
        for path, module in model.named_modules()
        for name, value in [*vars(module).items(), *module.named_buffers(recurse=False)]
    }


def refuse_rebound(
    before: dict[str, list[torch.Tensor]], model: torch.nn.Module, read: list[torch.Tensor]
) -> None:
    """Stop if the call replaced a tensor that its results depend on."""
    kept = _tensors_in([*tensor_attributes(model).values(), *model.parameters()])
    lost = {t.data_ptr() for t in _tensors_in(read)} - {t.data_ptr() for t in kept}
    for path, tensors in before.items():
        if any(tensor.data_ptr() in lost for tensor in tensors):
            raise ModelError(
                f"the model writes to its attribute '{path}', so an ONNX file would be wrong from "
                "the second call; script it with torch.jit.script, and use lift_state=True"
            )
