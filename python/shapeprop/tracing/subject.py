"""Runs and traces a Python module, each time from the same state and the same random numbers."""

import random
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from shapeprop import _native
from shapeprop.snapshots import Snapshot
from shapeprop.tracing.tracer import traced_with_writes

Tensors = Sequence[torch.Tensor]

_COMPARISONS = [f"aten::{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge")]


@dataclass
class Trace:
    #: A ScriptModule, or a graph that takes `weights` after the inputs.
    model: Any
    weights: Tensors
    #: The module's results. The trace also returns, for each comparison of two integers that the
    #: module made, their difference.
    results: Tensors
    reads_sizes: bool

    def __call__(self, *inputs: torch.Tensor) -> Tensors:
        if isinstance(self.model, torch.Graph):
            outputs = torch._C._jit_interpret_graph(self.model, (*inputs, *self.weights))  # type: ignore[attr-defined]
        else:
            with torch.jit.optimized_execution(False):
                outputs = self.model(*inputs)
        return _flat(outputs)[: len(self.results)]

    @property
    def input_names(self) -> list[str]:
        is_graph = isinstance(self.model, torch.Graph)
        inputs = list((self.model if is_graph else self.model.graph).inputs())
        return [value.debugName() for value in inputs[not is_graph :]]

    @cached_property
    def steps(self) -> Counter[tuple[str, str]]:
        """The place and the content of each node, without the sizes that it was traced at."""
        is_graph = isinstance(self.model, torch.Graph)
        graph = (self.model if is_graph else self.model.inlined_graph).copy()
        torch._C._jit_pass_lower_all_tuples(graph)
        for position in reversed(range(len(self.results), len(list(graph.outputs())))):
            graph.eraseOutput(position)
        torch._C._jit_pass_dce(graph)
        return Counter(
            (_native.site_of(node), _content(node))
            for node in graph.nodes()
            if node.kind() not in ("prim::Constant", "prim::ListConstruct", "prim::GetAttr")
        )

    def places_unlike(self, other: "Trace") -> list[str]:
        """The operators and source lines at which two traces differ, in order."""
        unlike = (self.steps - other.steps) + (other.steps - self.steps)
        return list(dict.fromkeys(place for place, _ in unlike))


def _content(node: Any) -> str:
    literals = node.scalar_args() if node.kind() == "prim::PythonOp" else []
    numbers = [value for value in literals if isinstance(value, int | float | tuple | list)]
    return repr([node.outputsSize(), *numbers, *map(_operand, node.inputs())])


def _operand(value: Any) -> Any:
    node = value.node()
    if node.kind() == "prim::ListConstruct":
        return list(map(_operand, node.inputs()))
    if node.kind() != "prim::Constant":
        return node.kind(), value.offset()
    constant = value.toIValue()
    if not isinstance(constant, torch.Tensor):
        return constant
    dense = constant.detach().cpu().to_dense()
    elements = (dense.dequantize() if dense.is_quantized else dense).flatten().contiguous()
    return constant.shape, hash(elements.clone().view(torch.uint8).numpy().tobytes())


def _flat(results: Any) -> list[torch.Tensor]:
    tensors: list[torch.Tensor] = torch.jit._flatten((results,))[0]
    return tensors


def _is_integer(value: Any) -> bool:
    kind = value.type()
    if isinstance(kind, torch.TensorType):
        return kind.dim() == 0 and kind.dtype() == torch.int64
    return isinstance(kind, torch.IntType)


class _Flattened(torch.nn.Module):
    """The module, on flat tensors."""

    def __init__(self, model: torch.nn.Module, structure: Any) -> None:
        super().__init__()
        self.model, self.structure = model, structure
        self.observed: tuple[Tensors, bool] = [], False

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = _flat(self.model(*torch._C._jit_unflatten(list(inputs), self.structure)))
        tracer: Any = torch._C._get_tracing_state()
        if not tracer:
            return tuple(results)
        find = tracer.graph().findAllNodes
        self.observed = results, bool(find("aten::size") or find("aten::numel"))
        comparisons = [node for kind in _COMPARISONS for node in find(kind)]
        # What the module only tested in Python is dead in the trace, unless it is returned.
        of_sizes = (node for node in comparisons if all(map(_is_integer, node.inputs())))
        return (*results, *map(_difference, of_sizes))


def _difference(comparison: Any) -> torch.Tensor:
    operands: list[Any] = []
    for value in comparison.inputs():
        if isinstance(value.type(), torch.TensorType):
            operands.append(torch.tensor(0))
            torch._C._set_value_trace(operands[-1], value)  # type: ignore[attr-defined]
        else:
            operands.append(value.toIValue() or 0)
    return torch.sub(*operands)


class Subject:
    def __init__(self, model: torch.nn.Module, args: Sequence[Any], as_module: bool) -> None:
        """With `as_module` it uses `torch.jit.trace`, which packed weights need."""
        self.example, structure = torch.jit._flatten(tuple(args))
        self._module = _Flattened(model, structure)
        self._as_module = as_module
        self._snapshot = Snapshot(model)

    def results(
        self, inputs: Tensors, function: Callable[..., Tensors] | None = None
    ) -> Tensors | None:
        """Of the module, or of a trace of it. None if that fails."""
        with self._isolated(), torch.no_grad():
            try:
                return _copies((function or self._module)(*_copies(inputs)))
            except Exception:  # A module may raise anything on inputs that it was not made for.
                return None

    def trace(self, inputs: Tensors) -> Trace:
        module, arguments = self._module, tuple(_copies(inputs))
        with self._isolated():
            weights = [] if self._as_module else torch.jit._unique_state_dict(module).values()
            if self._as_module:
                traced = torch.jit.trace(module, arguments, check_trace=False)
            else:
                traced = traced_with_writes(module, arguments)
            results, reads_sizes = module.observed
            return Trace(traced, list(weights), _copies(results), reads_sizes)

    def try_trace(self, inputs: Tensors) -> Trace | None:
        try:
            return self.trace(inputs)
        except Exception:
            return None

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        python_state, numpy_state = random.getstate(), np.random.get_state()
        caches_casts = torch.is_autocast_cache_enabled()
        gpus = {tensor.device for tensor in self.example if tensor.is_cuda}
        try:
            with torch.random.fork_rng(gpus), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                # A cached cast of a weight would be a constant to the tracer.
                torch.set_autocast_cache_enabled(False)
                random.seed(0)
                np.random.seed(0)
                torch.default_generator.manual_seed(0)
                for gpu in gpus:
                    torch.cuda.default_generators[gpu.index].manual_seed(0)
                yield
        finally:
            torch.set_autocast_cache_enabled(caches_casts)
            random.setstate(python_state)
            np.random.set_state(numpy_state)
            self._snapshot.restore()


def _copies(tensors: Tensors) -> list[torch.Tensor]:
    return [tensor.detach().clone() for tensor in tensors]
