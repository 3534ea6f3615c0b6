"""Amends the converted graph where ONNX Runtime would reject or misread it."""

import re
from collections.abc import Iterable
from typing import Any

import onnx
import torch

from shapeprop.errors import ModelError
from shapeprop.exporting.graphs import constant_of, nodes_of, rank_of
from shapeprop.exporting.sequences import type_sequences

#: The exporter guesses the types around these operators, and does not check its guesses.
_LOOSELY_TYPED = re.compile("If|Loop|Sequence|Optional")


def amend(graph: Any) -> None:
    _type_loop_counters(graph)
    type_sequences(graph)
    for node in list(nodes_of(graph)):
        if node.kind().startswith(("onnx::Reduce", "onnx::Arg")):
            _count_axes_from_front(graph, node)
        for block in node.blocks():
            _make_own_results(block)


def _make_own_results(block: Any) -> None:
    """A subgraph may not yield an outer value. ONNX Runtime loses one that it yields twice."""
    results = list(block.outputs())
    own = {*block.inputs(), *(value for node in block.nodes() for value in node.outputs())}
    for position, result in enumerate(results):
        if result not in own or result in results[:position]:
            copy = block.addNode("onnx::Identity", [result]).output().setType(result.type())
            block.returnNode().replaceInput(position, copy)


def _count_axes_from_front(graph: Any, reduction: Any) -> None:
    """ONNX Runtime does not reduce an empty tensor along an axis that counts from the end."""
    operand, *axes = reduction.inputs()
    if axes and axes[0].node().mustBeNone():  # It crashes on one that is named as absent.
        reduction.removeInput(1)
        return
    if not (rank := rank_of(operand.type())):
        if (
            rank is None
            and axes
            and (stated := constant_of(axes[0])) is not None
            and all(stated < 0)
        ):

            def insert(kind: str, *operands: Any) -> Any:
                return graph.create(kind, list(operands)).insertBefore(reduction).output()

            found = insert("onnx::Size", insert("onnx::Shape", operand))
            reduction.replaceInput(1, insert("onnx::Add", axes[0], found))
        return
    if reduction.hasAttribute("axis"):
        reduction.i_("axis", reduction.i("axis") % rank)
    elif reduction.hasAttribute("axes"):
        reduction.is_("axes", [axis % rank for axis in getattr(reduction, "is")("axes")])
    elif axes and axes[0].node().kind() == "onnx::Constant":
        stated = axes[0].node().t("value")
        if (stated < 0).any():
            constant = graph.create("onnx::Constant").t_("value", stated % rank)
            constant.insertBefore(reduction)
            reduction.replaceInput(1, constant.output().setType(axes[0].type()))


def _type_loop_counters(graph: Any) -> None:
    for loop in graph.findAllNodes("onnx::Loop"):
        # The exporter's own loops take their index in the shape of their trip count.
        index = [0] if rank_of(loop.inputsAt(0).type()) == 1 else 0
        for parameter, example in zip(next(loop.blocks()).inputs(), (index, True), strict=False):
            if rank_of(parameter.type()) is None:
                parameter.setType(torch.TensorType.create_from_tensor(torch.tensor(example)))


def check_types(model: bytes, operators: Iterable[str]) -> None:
    if not any(map(_LOOSELY_TYPED.match, operators)):
        return
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise ModelError(
            "the exporter's lowering of a branch, a loop or a list is not valid ONNX "
            f"({' '.join(str(error).split())[:400]}); pass only tensors through them"
        ) from error
