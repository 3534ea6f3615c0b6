"""The text of a model's `config.pbtxt`, for Triton's ONNX Runtime backend."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from google.protobuf.text_encoding import CEscape

from shapeprop.errors import ModelError, UsageError
from shapeprop.inspection import Inspection, Port, StatePiece

#: How many sequences may be under way at once. Triton queues any more.
_LIVE_SEQUENCES = 64
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DATA_TYPES = {
    **{name: name.upper() for name in ("bool", "string", *_INTEGERS)},
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
}

#: A message of protobuf. A list repeats a field, and a tuple is a field of numbers.
Message = dict[str, Any]


class _Enum(str):
    """A word that is written without quotes."""


def configuration(file: Inspection, name: str, max_batch: int) -> tuple[str, dict[str, bytes]]:
    """The text, and the files that it expects in the folder `initial_state`."""
    batched = max_batch > 0
    ports = {port.name: port for port in file.inputs}
    hidden = {piece.input for piece in file.state}
    # The backend gives a result of rank 0 its dim only if it is listed as an output.
    hidden |= {piece.output for piece in file.state if piece.shape}
    config: Message = {
        "name": name,
        "backend": "onnxruntime",
        "max_batch_size": max_batch,
        "input": [_tensor(port, batched) for port in file.inputs if port.name not in hidden],
        "output": [_tensor(port, batched) for port in file.outputs if port.name not in hidden],
    }
    files: dict[str, bytes] = {}
    states = [_state(piece, ports[piece.input], batched, files) for piece in file.state]
    if states:
        oldest = {"max_candidate_sequences": max(_LIVE_SEQUENCES, max_batch)}
        config["sequence_batching"] = {"oldest": oldest, "state": states}
    elif batched:
        config["dynamic_batching"] = {}
    if file.conditions:
        value = {"string_value": json.dumps(file.conditions)}
        config["parameters"] = {"key": "shapeprop.constraints", "value": value}
    return "".join(f"{line}\n" for line in _lines(config)), files


def _tensor(port: Port, batched: bool) -> Message:
    if port.containers or (port.dtype and port.dtype not in _DATA_TYPES):
        raise ModelError(f"Triton cannot pass '{port.name}', which is {port.type}")
    if port.dims is None or port.dtype is None:
        raise ModelError(
            f"Triton needs the dtype and the rank of '{port.name}', which the file does not state; "
            "'shapeprop annotate' writes what can be proved"
        )
    if 0 in port.dims:
        raise ModelError(f"Triton cannot pass '{port.name}', which is always empty")
    dims = tuple(dim if isinstance(dim, int) else -1 for dim in port.dims[batched:])
    # Triton has no tensor without dims.
    reshape = {"reshape": {"shape": ()}} if batched and not dims else {}
    data_type = _Enum(f"TYPE_{_DATA_TYPES[port.dtype]}")
    return {"name": port.name, "data_type": data_type, "dims": dims or (1,), **reshape}


def _state(piece: StatePiece, port: Port, batched: bool, files: dict[str, bytes]) -> Message:
    tensor = _tensor(port, batched)
    first: Message = {"data_type": tensor["data_type"], "dims": piece.shape[batched:] or (1,)}
    if (data := _first_value(piece, port)) is None:
        first["zero_data"] = True
    else:
        # The name of a piece need not be one that a file can have.
        first["data_file"] = f"state_{len(files)}"
        files[first["data_file"]] = data
    return {
        "input_name": piece.input,
        "output_name": piece.output,
        "data_type": tensor["data_type"],
        "dims": tensor["dims"],
        "initial_state": first | {"name": piece.input},
    }


def _first_value(piece: StatePiece, port: Port) -> bytes | None:
    """Its elements, or None if they are all zero."""
    if piece.data is None and piece.fill == 0:
        return None
    bfloat16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
    dtype = bfloat16 if port.dtype == "bfloat16" else np.dtype(port.dtype)
    try:
        data = (
            np.full(piece.shape, piece.fill, dtype).tobytes() if piece.data is None else piece.data
        )
    except (ValueError, OverflowError, MemoryError):
        data = None
    if data is None or len(data) != math.prod(piece.shape) * dtype.itemsize:
        raise UsageError(f"the first value of '{piece.input}' in shapeprop.state is malformed")
    return data


def _lines(message: Message) -> Iterator[str]:
    for key, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, dict):
                yield from (f"{key} {{", *(f"  {line}" for line in _lines(value)), "}")
            else:
                yield f"{key}: {_literal(value)}"


def _literal(value: Any) -> str:
    if isinstance(value, tuple):
        return str(list(value))
    if isinstance(value, _Enum):
        return value
    if not isinstance(value, str):
        return str(value).lower()
    try:
        return f'"{CEscape(value.encode(), as_utf8=False)}"'
    except UnicodeEncodeError:
        raise ModelError(f"Triton cannot be given the name {value!r}, which is not UTF-8") from None
