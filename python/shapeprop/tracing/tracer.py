"""Traces a Python module as it expects to be traced for ONNX."""

import re
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch.autograd.function import FunctionCtx, _SingleLevelFunction
from torch.onnx._internal.exporter import _flags

#: What the tracer says of a conversion that may only have read a size.
_OF_NUMBERS = re.compile(
    "Converting a tensor to a Python (boolean|integer|index|float|number)|Using len|Iterating over"
    r"|torch\.(as_)?tensor results"
)

_IN_PLACE = re.compile("^aten::.*[^_]_$")
_SIZED_BY_DATA = re.compile("nonzero|argwhere|unique|masked_select|nms|bincount|repeat_interleave")


def _scope_of(module: torch.nn.Module, path: str) -> str:
    """Its class, and its name below the nearest parent that is no container."""
    parts = path.split(".")
    start = max((i for i, part in enumerate(parts) if not part.isnumeric()), default=0)
    return f"{torch.typename(type(module))}::{'.'.join(parts[start:])}"


def _traced_through(keeps: Callable[[type], bool]) -> Any:
    """An `apply` that shows the tracer the operators of an `autograd.Function`."""
    thread = threading.get_ident()

    def apply(function: Any, *args: Any, **keywords: Any) -> Any:
        if threading.get_ident() != thread or not torch.jit.is_tracing() or keeps(function):
            return super(_SingleLevelFunction, function).apply(*args, **keywords)
        context: Any = FunctionCtx()
        context.needs_input_grad = (False,) * len(args)
        takes_context = function.setup_context is _SingleLevelFunction.setup_context
        with torch.no_grad():
            return function.forward(*[context] * takes_context, *args, **keywords)

    return classmethod(apply)


@contextmanager
def tracing_for_onnx(model: torch.nn.Module, keeps: Callable[[type], bool]) -> Iterator[None]:
    """`keeps` picks the autograd functions that stay one node. It is for one thread at a time."""
    scopes = {module: _scope_of(module, path) for path, module in model.named_modules()}
    with ExitStack() as stack:
        stack.enter_context(patch.object(_flags, "_is_onnx_exporting", True))
        stack.enter_context(patch.object(torch.jit._trace, "_trace_module_map", scopes))
        stack.enter_context(patch.object(_SingleLevelFunction, "apply", _traced_through(keeps)))
        # A cached cast of a weight would be a constant to the tracer.
        stack.callback(torch.set_autocast_cache_enabled, torch.is_autocast_cache_enabled())
        torch.set_autocast_cache_enabled(False)
        yield


def has_packed_weights(model: torch.nn.Module) -> bool:
    """Only `torch.jit.trace` takes them."""
    return any(hasattr(module, "_packed_params") for module in model.modules())


def _nodes_of(block: Any) -> Iterator[Any]:
    """While the tracer runs, each call of a module is a block."""
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from _nodes_of(inner)


def _has_number_from_data(graph: Any, input_count: int) -> bool:
    from_data = set(list(graph.inputs())[:input_count])
    for node in _nodes_of(graph):
        if node.kind() in ("aten::size", "aten::numel") or from_data.isdisjoint(node.inputs()):
            continue
        if _SIZED_BY_DATA.search(node.kind()) or (node.kind() == "aten::index" and _has_mask(node)):
            return True
        from_data.update(node.outputs())
    kinds = (value.type() for value in from_data)
    return any(
        isinstance(kind, torch.TensorType) and set(kind.sizes() or ()) <= {1} for kind in kinds
    )


def _has_mask(index: Any) -> bool:
    kinds = (value.type() for value in index.inputsAt(1).node().inputs())
    return any(isinstance(kind, torch.TensorType) and kind.dtype() == torch.bool for kind in kinds)


def _returns_operand(node: Any) -> bool:
    """Whether it does although its schema does not say so."""
    if re.fullmatch("aten::(feature_)?(alpha_)?dropout", node.kind()):
        return not node.inputsAt(2).toIValue()
    if not re.fullmatch("aten::(type_as|atleast_.d)", node.kind()):
        return False
    kinds = node.inputsAt(0).type(), node.output().type()
    return isinstance(kinds[0], torch.TensorType) and bool(kinds[0] == kinds[1])


def traced_with_writes(model: torch.nn.Module, args: Sequence[Any]) -> torch.Graph:
    """TorchScript takes a write for dead if only an undeclared alias would show it."""
    writes: list[Any] = []

    def keep_writes(*_: Any) -> None:
        tracer: Any = torch._C._get_tracing_state()
        writes.extend(node for node in _nodes_of(tracer.graph()) if _IN_PLACE.search(node.kind()))
        for node in writes:
            tracer.graph().registerOutput(node.outputsAt(0))

    with model.register_forward_hook(keep_writes):
        graph: torch.Graph = torch.jit._get_trace_graph(model, tuple(args), strict=False)[0]
    for _ in writes:
        graph.eraseOutput(0)
    for node in filter(_returns_operand, graph.nodes() if writes else ()):
        node.output().replaceAllUsesWith(node.inputsAt(0))
    return graph


def trace_graph(model: torch.nn.Module, args: Sequence[Any]) -> torch.Graph:
    """Its last inputs are the module's weights.

    The tracer warns of each number that Python reads. That is left out if none can come from the
    inputs' values, since what comes from sizes is checked by running the module at others.
    """
    input_count, reads_data = len(torch.jit._flatten(tuple(args))[0]), [True]

    def look(*_: Any) -> None:
        tracer: Any = torch._C._get_tracing_state()
        reads_data.append(bool(said) and _has_number_from_data(tracer.graph(), input_count))

    with warnings.catch_warnings(record=True) as said, model.register_forward_hook(look):
        warnings.simplefilter("always", torch.jit.TracerWarning)
        graph = traced_with_writes(model, args)
    shown: dict[Any, Any] = {}
    for each in said:
        is_tracers = each.category is torch.jit.TracerWarning
        if reads_data[-1] or not (is_tracers and _OF_NUMBERS.match(str(each.message))):
            warnings.warn_explicit(
                each.message, each.category, each.filename, each.lineno, registry=shown
            )
    return graph
