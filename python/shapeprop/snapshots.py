"""Puts a Python module back as it was, whatever its `train` and `forward` have done to it."""

from typing import Any

import torch


class Snapshot:
    """The attributes of a module and its submodules, and the contents of their tensors."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._seen: set[int] = set()
        self._containers: list[tuple[Any, Any]] = []
        self._tensors: list[tuple[torch.Tensor, torch.Tensor, bool]] = []
        self._bytes: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}
        self._record(model)

    def _record(self, value: Any) -> None:
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if isinstance(value, torch.Tensor):
            self._record_tensor(value)
        elif isinstance(value, torch.nn.Module):
            self._record(vars(value))
            if isinstance(value, torch.jit.ScriptModule):
                for tensor in [*value.parameters(), *value.buffers()]:
                    self._record(tensor)
        elif isinstance(value, dict | list | set | tuple):
            members = list(value.values() if isinstance(value, dict) else value)
            if not isinstance(value, tuple):
                self._containers.append((value, _entries(value)))
            for member in members:
                self._record(member)

    def _record_tensor(self, tensor: torch.Tensor) -> None:
        if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.layout != torch.strided:
            return
        self._tensors.append((tensor, tensor.data, tensor.requires_grad))
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in self._bytes:
            # A write through `.data` leaves no other mark than the bytes themselves.
            live = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
            self._bytes[storage.data_ptr()] = live, live.clone()

    def restore(self) -> None:
        for container, entries in self._containers:
            now = _entries(container)
            if len(now) == len(entries) and all(map(_is_same_entry, now, entries)):
                continue
            container.clear()
            if isinstance(container, dict):
                container.update(entries)
            else:
                members = [member for _, member in entries]
                (container.extend if isinstance(container, list) else container.update)(members)
        for tensor, data, requires_grad in self._tensors:
            if not (tensor.is_quantized or tensor.is_set_to(data)):
                tensor.data = data
            if tensor.requires_grad != requires_grad:
                tensor.requires_grad_(requires_grad)
        for live, saved in self._bytes.values():
            if not torch.equal(live, saved):
                live.copy_(saved)


def _entries(container: Any) -> list[tuple[Any, Any]]:
    if isinstance(container, dict):
        return list(container.items())
    return [(None, member) for member in container]


def _is_same_entry(a: tuple[Any, Any], b: tuple[Any, Any]) -> bool:
    return a[0] is b[0] and a[1] is b[1]
