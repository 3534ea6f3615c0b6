"""Calls the model, and leaves it as it was."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from shapeprop.exporting import Summary
from shapeprop.verification.inputs import Arrays, Inputs
from shapeprop.verification.noise import Variation

#: By the name of the ONNX output: one array, or those of a list whose length varies.
Results = dict[str, list[np.ndarray]]


class ModelFailsError(Exception):
    pass


def last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2][:300]


def _places(result: Any, name: str = "output") -> Iterator[tuple[str, Any]]:
    """The result and every part of it, by key or position."""
    yield name, result
    parts: list[tuple[Any, Any]] = []
    if isinstance(result, Mapping):
        parts += result.items()
    elif isinstance(result, list | tuple):
        parts += enumerate(result)
    for key, part in parts:
        yield from _places(part, f"{name}.{key}")


def _as_traced(result: Any) -> Any:
    """The trace of a plain module returns its tensors in one flat tuple."""
    tensors = torch.jit._flatten((result,))[0]
    return tensors[0] if len(tensors) == 1 else tuple(tensors)


def arrays_of(result: Any) -> list[np.ndarray]:
    if isinstance(result, list):
        return [array for item in result for array in arrays_of(item)]
    if result is None:
        return []
    tensor = torch.as_tensor(result, dtype=torch.float64 if isinstance(result, float) else None)
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return [tensor.numpy(force=True).copy()]


class Reference:
    def __init__(self, model: Any, method: str, summary: Summary, inputs: Inputs) -> None:
        self._model, self._method, self._summary, self._inputs = model, method, summary, inputs
        self._is_plain = not isinstance(model, torch.jit.ScriptModule | torch.jit.ScriptFunction)
        graph: Any = summary.analysis.graph
        # A function assigns only to objects that it makes.
        assigns = isinstance(model, torch.nn.Module) and graph.findNode("prim::SetAttr") is not None
        self._needs_copy = bool(summary.state or summary.frozen or assigns)
        #: Whether any call has drawn random numbers.
        self.is_random = False

    @contextmanager
    def fresh(self, seed: int = 0) -> Iterator[Any]:
        """The model as it was exported, for some calls in a row."""
        model = copy.deepcopy(self._model) if self._needs_copy else self._model
        buffers = model.buffers() if isinstance(model, torch.nn.Module) else []
        saved = [(each, each.clone()) for each in buffers if each.layout == torch.strided]
        # Autograd stays on, since export follows the path of a plain call.
        with torch.random.fork_rng(devices=[]), torch.jit.optimized_execution(False):
            first = torch.default_generator.manual_seed(seed).get_state()
            try:
                yield model
            finally:
                self.is_random |= not torch.equal(first, torch.get_rng_state())
                for buffer, before in saved:
                    if not torch.equal(buffer, before):
                        buffer.data = buffer.data.resize_as_(before).copy_(before)

    def call(self, model: Any, arrays: Arrays, variation: Variation | None = None) -> Results:
        if self._summary.frozen and not self._summary.state:
            model = copy.deepcopy(model)
        function: Callable[..., Any] = model
        if isinstance(model, torch.nn.Module) and (self._method != "forward" or not self._is_plain):
            function = getattr(model, self._method)
        if variation:
            arrays = {name: array.copy() for name, array in arrays.items()}
            for name, array in arrays.items():
                if self._inputs.leaves[name]["kind"] == "tensor":
                    variation.disturb(torch.from_numpy(array))
        positional, named = self._inputs.arguments(arrays)
        if self._summary.nesting is not None:
            positional = list(torch._C._jit_unflatten(positional, self._summary.nesting))
        try:
            with variation or nullcontext():
                result = function(*positional, **named)
        except Exception as error:  # A model may raise anything.
            if variation and variation.interrupt:
                raise variation.interrupt from None
            raise ModelFailsError(last_line(error)) from error
        parts = dict(_places(_as_traced(result) if self._is_plain else result))
        names = zip(self._summary.output_names, self._summary.places, strict=True)
        of_state = {piece.output for piece in self._summary.state}
        return {
            name: arrays_of(parts.get(source)) for name, source in names if name not in of_state
        }

    def replay(
        self, calls: list[Arrays], variation: Variation | None = None, seed: int = 0
    ) -> list[Results] | None:
        """The results of these calls in a row, or None if the model fails."""
        try:
            with self.fresh(seed) as model:
                return [self.call(model, arrays, variation) for arrays in calls]
        except ModelFailsError:
            return None

    def arguments_of_graph(self, model: Any, arrays: Arrays) -> list[Any]:
        """What the analysed graph takes: the module, and a value for every parameter."""
        positional, named = self._inputs.arguments(arrays)
        if self._is_plain:
            return positional
        is_module = isinstance(model, torch.jit.ScriptModule)
        function = model._c._get_method(self._method) if is_module else model
        rest = function.schema.arguments[is_module + len(positional) :]
        defaults = [named.get(parameter.name, parameter.default_value) for parameter in rest]
        return ([model._c] if is_module else []) + positional + defaults
