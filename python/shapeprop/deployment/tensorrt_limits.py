"""What TensorRT 10.15 cannot take, by the table of operators that comes with its ONNX parser."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import onnx
from onnx import helper, numpy_helper

from shapeprop.files import StrPath
from shapeprop.inspection import Inspection

_OPSETS = range(9, 25)
_MAX_RANK = 8
_TOP_K_LIMIT = 3840
_UNSUPPORTED = {
    *("AffineGrid", "Bernoulli", "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor"),
    *("CenterCropPad", "Col2Im", "Compress", "ConcatFromSequence", "ConvInteger", "DFT", "Det"),
    *("DynamicQuantizeLinear", "ImageDecoder", "MatMulInteger", "MaxRoiPool", "MaxUnpool"),
    *("MelWeightMatrix", "Multinomial", "NegativeLogLikelihoodLoss", "Optional"),
    *("OptionalGetElement", "OptionalHasElement", "QLinearConv", "QLinearMatMul", "RegexFullMatch"),
    *("SequenceAt", "SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert"),
    *("SequenceLength", "SequenceMap", "SoftmaxCrossEntropyLoss", "SplitToSequence"),
    *("StringConcat", "StringNormalizer", "StringSplit", "TfIdfVectorizer", "Unique"),
}
_UNSUPPORTED_DTYPES = {"int16", "uint16", "uint32", "uint64", "complex64", "complex128", "string"}
#: The only value that an attribute may have, by operator.
_FIXED: dict[str, dict[str, int | bytes]] = {
    "LSTM": {"input_forget": 0, "layout": 0},
    "Resize": {"antialias": 0, "keep_aspect_ratio_policy": b"stretch"},
    "ScatterND": {"reduction": b"none"},
    "TopK": {"sorted": 1},
}

Facts = dict[str, dict[str, Any]]


def obstacles(path: StrPath, file: Inspection) -> Iterator[str]:
    """One message for each kind."""
    model = onnx.load(path, format="protobuf", load_external_data=False)
    facts = {fact["name"]: fact for fact in (*file.report["inputs"], *file.report["values"])}
    graphs = list(_graphs(model.graph))
    nodes = [node for body in (*graphs, *model.functions) for node in body.node]
    constants = {tensor.name: tensor for graph in graphs for tensor in graph.initializer}
    constants |= {
        node.output[0]: node.attribute[0].t
        for node in nodes
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t")
    }
    local = {(function.domain, function.name) for function in model.functions}
    found = Counter(
        what
        for node in nodes
        if (node.domain, node.op_type) not in local
        for what in _of_node(node, facts, constants)
    )
    for what, count in found.items():
        yield f"TensorRT does not take {what} ({count} {'node' if count == 1 else 'nodes'})"
    for entry in model.opset_import:
        if entry.domain in ("", "ai.onnx") and entry.version not in _OPSETS:
            yield f"TensorRT takes opsets {_OPSETS[0]} to {_OPSETS[-1]}, not {entry.version}"
    dtypes = {fact.get("dtype"): name for name, fact in reversed(facts.items())}
    for dtype in sorted(_UNSUPPORTED_DTYPES & dtypes.keys()):
        yield f"TensorRT does not take {dtype}, which '{dtypes[dtype]}' is"
    if "float64" in dtypes:
        yield f"TensorRT computes float64 as float32, first in '{dtypes['float64']}'"
    if deep := [name for name, fact in facts.items() if len(fact.get("shape") or ()) > _MAX_RANK]:
        yield f"TensorRT takes at most {_MAX_RANK} dims, and '{deep[0]}' has more"
    dims = {str(dim) for fact in facts.values() for dim in fact.get("shape") or ()}
    for name in sorted(set(file.numbers) & set(re.findall(r"\w+", " ".join(dims)))):
        yield f"the value of '{name}' decides a shape, so the profile needs a range for it too"


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _of_node(
    node: onnx.NodeProto, facts: Facts, constants: dict[str, onnx.TensorProto]
) -> Iterator[str]:
    op = node.op_type
    if node.domain not in ("", "ai.onnx"):
        yield f"{node.domain}::{op} without a plugin"
        return
    if op in _UNSUPPORTED:
        yield op
    given = {a.name: helper.get_attribute_value(a) for a in node.attribute if not a.ref_attr_name}

    def operand(position: int) -> Any:
        """Its elements, or none unless it is a constant in the file itself."""
        tensor = constants.get(node.input[position]) if position < len(node.input) else None
        return [] if tensor is None or tensor.external_data else numpy_helper.to_array(tensor).flat

    def shape(name: str) -> list[int | str] | None:
        return facts.get(name, {}).get("shape")

    for name, only in _FIXED.get(op, {}).items():
        if (value := given.get(name, only)) != only:
            spelled = value.decode(errors="replace") if isinstance(value, bytes) else value
            yield f"{op} with {name}={spelled}"
    if op == "Resize" and given.get("mode") == b"cubic":
        yield "Resize with mode=cubic"
    if op in ("AveragePool", "LpPool", "MaxPool") and set(given.get("dilations", ())) - {1}:
        yield f"{op} with dilations"
    if op in ("LayerNormalization", "MaxPool") and any(node.output[1:]):
        yield f"{op} with more than one result"
    if op in ("DequantizeLinear", "QuantizeLinear") and any(operand(2)):
        yield f"{op} with a zero point other than 0"
    if op == "TopK" and any(k >= _TOP_K_LIMIT for k in operand(1)):
        yield f"TopK of {_TOP_K_LIMIT} or more"
    if op == "GridSample" and len(shape(node.input[0]) or [0] * 4) != 4:
        yield "GridSample of other than 4 dims"
    if op == "EyeLike" and any(isinstance(dim, str) for dim in shape(node.input[0]) or ()):
        yield "EyeLike of a dynamic shape"
    if op == "If" and any(name in facts and shape(name) is None for name in node.output):
        yield "an If whose sides may differ in rank"
    if op == "Loop" and any(
        first in facts and shape(first) != shape(last)
        for first, last in zip(node.input[2:], node.output, strict=False)
    ):
        yield "a Loop whose values may change their shape"
