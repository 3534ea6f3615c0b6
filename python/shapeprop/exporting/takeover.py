"""Diverts one thread's calls of `torch.onnx.export`."""

import functools
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

import torch

from shapeprop.exporting.bridge import EXPORTER
from shapeprop.exporting.call import SCRIPT, Call

Handler = Callable[[Call], object]


class _Thread(threading.local):
    handler: Handler | None = None


_thread = _Thread()
_lock = threading.Lock()
_originals: dict[tuple[Any, str], Any] = {}
_users = 0


@contextmanager
def _handled_by(handler: Handler | None) -> Iterator[None]:
    outer, _thread.handler = _thread.handler, handler
    try:
        yield
    finally:
        _thread.handler = outer


def _diverted(stock: Callable[..., Any], is_public: bool) -> Callable[..., Any]:
    @functools.wraps(stock)
    def export(*positional: Any, **keywords: Any) -> Any:
        if (handler := _thread.handler) is None:
            return stock(*positional, **keywords)
        given = inspect.signature(stock).bind(*positional, **keywords).arguments
        if not is_public:
            given = {entry.name: given[entry.name] for entry in fields(Call) if entry.name in given}
        # The new exporter, which is the default, refuses TorchScript.
        elif given.get("dynamo", not isinstance(given["model"], SCRIPT)):
            return stock(*positional, **keywords)
        with _handled_by(None):
            handler(Call.of(**given))
        return None

    return export


def _install() -> None:
    _originals[torch.onnx, "export"] = torch.onnx.export
    # For callers that took the function by name before it was diverted.
    if utils := sys.modules.get(f"{EXPORTER}.utils"):
        _originals[utils, "_export"] = utils._export
    for (owner, name), stock in _originals.items():
        setattr(owner, name, _diverted(stock, is_public=owner is torch.onnx))


@contextmanager
def diverted_to(handler: Handler) -> Iterator[None]:
    global _users
    with _lock:
        if _users == 0:
            _install()
        _users += 1
    try:
        with _handled_by(handler):
            yield
    finally:
        with _lock:
            _users -= 1
            while _users == 0 and _originals:
                (owner, name), stock = _originals.popitem()
                setattr(owner, name, stock)
