"""Finds the first value of a model that its export does not compute.

Names do not survive export, so values are paired by their elements. Some have no partner because
they were fused away; the search therefore goes back from the wrong output only as far as values
that are right.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from shapeprop.verification.inputs import Entry
from shapeprop.verification.results import Tolerance
from shapeprop.verification.verdict import Origin

#: The ONNX operator whose subgraphs would hide the values inside each kind of block.
_CONTROL_FLOW = {"prim::If": "If", "prim::Loop": "Loop"}
_SAMPLE = 64


def _nodes(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        for inner in node.blocks():
            yield from _nodes(inner)
        yield node


def _tensors(node: Any) -> list[Any]:
    return [value for value in node.outputs() if value.type().kind() == "TensorType"]


def _recorded(graph: Any, arguments: list[Any]) -> list[tuple[str, torch.Tensor]]:
    """Each tensor that an operator makes in one call, by name and in order."""
    copy = graph.copy()
    names: list[str] = []
    values = list(zip(_nodes(graph), list(_nodes(copy)), strict=True))
    with copy.insert_point_guard(next(copy.nodes())):
        numbers, tensors = (copy.insertNode(copy.create("prim::ListConstruct")) for _ in range(2))
    numbers.output().setType(torch.ListType.ofInts())
    tensors.output().setType(torch.ListType.ofTensors())
    for original, node in values:
        if node.kind() in ("prim::Constant", "prim::GetAttr", "prim::Uninitialized"):
            continue
        for name, value in zip(_tensors(original), _tensors(node), strict=True):
            value.setType(torch.TensorType.get())
            marker = copy.create("prim::Constant").insertAfter(node)
            with copy.insert_point_guard(marker):
                copy.insert("aten::append", [numbers.output(), copy.insertConstant(len(names))])
                copy.insert("aten::append", [tensors.output(), copy.insert("aten::clone", [value])])
            marker.destroy()
            names.append(name.debugName())
    for _ in list(copy.outputs()):
        copy.eraseOutput(0)
    copy.registerOutput(numbers.output())
    copy.registerOutput(tensors.output())
    copy.makeMultiOutputIntoTuple()
    order, made = torch._C._create_function_from_graph("recorded", copy)(*arguments)
    return [(names[number], tensor) for number, tensor in zip(order, made, strict=True)]


def _sources(graph: Any) -> dict[str, list[str]]:
    """For each value, those that it is made from or that are written into it."""
    sources: dict[str, list[str]] = defaultdict(list)
    for node in _nodes(graph):
        read = [value.debugName() for value in node.inputs()]
        returned = [value.debugName() for block in node.blocks() for value in block.outputs()]
        inner = [value for block in node.blocks() for value in block.inputs()]
        for value in (*node.outputs(), *inner):
            sources[value.debugName()] += read + returned
        if "!" in node.schema().partition(",")[0]:
            sources[read[0]] += [value.debugName() for value in node.outputs()] + read[1:]
    return sources


def _reached(starts: list[str], edges: dict[str, list[str]], stops: set[str]) -> set[str]:
    reached, pending = set(), list(starts)
    while pending:
        if (name := pending.pop()) not in reached and name not in stops:
            reached.add(name)
            pending += edges.get(name, [])
    return reached


def _hidden(graph: Any, facts: dict[str, Entry], operators: dict[str, int]) -> set[str]:
    """The values that the file makes inside a branch or a loop, where they cannot be seen."""
    hidden = set()
    for node in _nodes(graph):
        if _CONTROL_FLOW.get(node.kind()) not in operators:
            continue
        if not isinstance(facts.get(node.inputsAt(0).debugName(), {}).get("value"), bool):
            inner = (each for block in node.blocks() for each in _nodes(block))
            hidden |= {value.debugName() for each in inner for value in each.outputs()}
    return hidden


class _Computed:
    """The values of the file."""

    def __init__(self, arrays: list[Any], tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._by_size: dict[int, list[np.ndarray]] = defaultdict(list)
        for array in arrays:
            if isinstance(array, np.ndarray):
                self._by_size[array.size].append(array)

    def has_shape(self, shape: tuple[int, ...]) -> bool:
        return any(array.shape == shape for array in self._by_size[int(np.prod(shape))])

    def has(self, want: np.ndarray) -> bool:
        """Rounding noise may move a few elements of an inner value."""
        flat, step = want.ravel(), max(want.size // _SAMPLE, 1)
        for array in self._by_size[want.size]:
            got = array.ravel()
            if self._tolerance.exceeded(flat[::step], got[::step]).mean() <= 0.1:
                scale = np.abs(flat[np.isfinite(flat)].astype(np.float64)).mean()
                loose = Tolerance(self._tolerance.rtol, self._tolerance.rtol * float(scale))
                if not loose.exceeded(flat, got).any():
                    return True
        return False


def first_difference(
    graph: Any,
    values: list[Entry],
    arguments: list[Any],
    wrong: list[np.ndarray],
    computed: list[Any],
    operators: dict[str, int],
    tolerance: Tolerance,
) -> Origin | None:
    """`wrong` is the model's result that the file does not give; `computed` is what it makes."""
    facts = {value["name"]: value for value in values}
    made = [
        (name, tensor.numpy(force=True))
        for name, tensor in _recorded(graph, arguments)
        if tensor.numel() and not (tensor.is_quantized or tensor.is_complex())
        if tensor.dtype != torch.bfloat16
    ]
    starts = [
        name
        for name, array in made
        if any(np.array_equal(array, want, equal_nan=True) for want in wrong)
    ]
    file = _Computed(computed, tolerance)
    with np.errstate(all="ignore"):
        missing = {name: array for name, array in made if not file.has(array)}
    right = {name for name, _ in made} - missing.keys()
    sources = _sources(graph)
    users: dict[str, list[str]] = defaultdict(list)
    for name, read in sources.items():
        for source in read:
            users[source].append(name)
    # What follows from the weights and from sizes alone is folded.
    given = [value.debugName() for value in graph.inputs() if value.type().kind() != "ClassType"]
    numbers = {name for name, fact in facts.items() if fact["kind"] == "int"}
    suspects = _reached(starts, sources, right) & _reached(given, users, numbers)
    suspects -= _hidden(graph, facts, operators)
    views = {
        value.debugName()
        for node in _nodes(graph)
        if "-> Tensor(a)" in node.schema()
        for value in node.outputs()
    }
    # A view is often merged into the next one.
    found = [
        name
        for name, array in missing.items()
        if name in suspects and (name not in views or file.has_shape(array.shape))
    ]
    first = next((facts[name] for name in found + starts if name in facts), None)
    return Origin(first["op"], first["file"], first["line"], first["module"]) if first else None
