"""Gives a list the dtype of what is put in it.

The exporter takes an empty one for float, and may leave one that a loop carries without a type.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch

from shapeprop.exporting.graphs import ONNX_TYPES, dtype_of, nodes_of

_KEEP_TYPE = ("onnx::SequenceInsert", "onnx::SequenceErase", "onnx::Identity")
#: Where the operand is that has the dtype of the result's elements.
_ELEMENT_AT = {"onnx::SequenceInsert": 1, "onnx::SequenceConstruct": 0, "onnx::SplitToSequence": 0}


def type_sequences(graph: Any) -> None:
    empties = [
        own for empty in graph.findAllNodes("onnx::SequenceEmpty") for own in _apart(graph, empty)
    ]
    untyped = [
        carried
        for loop in graph.findAllNodes("onnx::Loop")
        for carried in next(loop.blocks()).inputs()
        if isinstance(kind := carried.type(), torch.ListType) and _lacks_dtype(kind)
    ]
    if not empties and not untyped:
        return
    linked = defaultdict(list)
    for node in nodes_of(graph):
        for first, *others in _of_one_type(node):
            for other in others:
                linked[first].append(other)
                linked[other].append(first)
    for start in [empty.output() for empty in empties] + untyped:
        group = [start]
        for value in group:
            group += [other for other in dict.fromkeys(linked[value]) if other not in group]
        dtype = next(filter(None, map(_element_dtype, group)), torch.float32)
        if start.node().kind() == "onnx::SequenceEmpty":
            start.node().i_("dtype", ONNX_TYPES.get(dtype, torch.onnx.TensorProtoDataType.FLOAT))
        for value in group:
            value.setType(torch.ListType(torch.TensorType.get().with_dtype(dtype)))


def _lacks_dtype(kind: Any) -> bool:
    element = kind.getElementType()
    return isinstance(element, torch.TensorType) and element.dtype() is None


def _apart(graph: Any, empty: Any) -> list[Any]:
    """One node for each use, since the exporter merges all empty lists."""
    nodes = [empty]
    for use in empty.output().uses()[1:]:
        nodes.append(graph.create(empty.kind()).insertAfter(empty))
        use.user.replaceInput(use.offset, nodes[-1].output())
    return nodes


def _of_one_type(node: Any) -> Iterator[tuple[Any, ...]]:
    blocks = list(node.blocks())
    if node.kind() in _KEEP_TYPE:
        yield node.inputsAt(0), node.output()
    elif node.kind() == "onnx::If":
        yield from zip(node.outputs(), *(block.outputs() for block in blocks), strict=True)
    elif node.kind() == "onnx::Loop":
        first, taken = list(node.inputs())[2:], list(blocks[0].inputs())[2:]
        yield from zip(first, taken, list(blocks[0].outputs())[1:], node.outputs(), strict=False)


def _element_dtype(sequence: Any) -> torch.dtype | None:
    position = _ELEMENT_AT.get(sequence.node().kind())
    return None if position is None else dtype_of(sequence.node().inputsAt(position))
