"""Reads the graphs that the exporter builds."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

Lower = Callable[..., Any]

ONNX_TYPES = {
    torch.float32: torch.onnx.TensorProtoDataType.FLOAT,
    torch.float64: torch.onnx.TensorProtoDataType.DOUBLE,
    torch.float16: torch.onnx.TensorProtoDataType.FLOAT16,
    torch.bfloat16: torch.onnx.TensorProtoDataType.BFLOAT16,
    torch.int64: torch.onnx.TensorProtoDataType.INT64,
    torch.int32: torch.onnx.TensorProtoDataType.INT32,
    torch.int16: torch.onnx.TensorProtoDataType.INT16,
    torch.int8: torch.onnx.TensorProtoDataType.INT8,
    torch.uint8: torch.onnx.TensorProtoDataType.UINT8,
    torch.bool: torch.onnx.TensorProtoDataType.BOOL,
}


def dtype_of(value: Any) -> torch.dtype | None:
    kind = value.type()
    return kind.dtype() if isinstance(kind, torch.TensorType) else None


def rank_of(kind: Any) -> int | None:
    return kind.dim() if isinstance(kind, torch.TensorType) else None


def constant_of(value: Any) -> torch.Tensor | None:
    node = value.node()
    return node.t("value") if node.kind() == "onnx::Constant" else None


def nodes_of(block: Any) -> Iterator[Any]:
    for node in block.nodes():
        yield node
        for inner in node.blocks():
            yield from nodes_of(inner)
