"""What `shapeprop export` says of the file that it wrote."""

from pathlib import Path

import onnx

from shapeprop.cli.terminal import say, section
from shapeprop.exporting import State, Summary
from shapeprop.exporting.summary import constraints_on_inputs

_OFTEN_REFUSED = ("If", "Loop", "NonZero", "Sequence", "Optional")


def describe(path: str, summary: Summary) -> None:
    count = sum(number for kind, number in summary.operators.items() if kind != "Constant")
    say(f"Wrote {path}: {count} nodes")
    if not Path(path).is_file():
        return
    graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    section("Inputs", ((port.name, _type(port.type)) for port in graph.input))
    section("Outputs", ((port.name, _type(port.type)) for port in graph.output))
    section(
        "State: give each input its first value, and then the output of the call before",
        ((piece.input, piece.output, _first_value(piece)) for piece in summary.state),
    )
    section("Attributes that every call starts afresh", ((path,) for path in summary.frozen))
    section(
        "Constraints", ((str(c), c.source or c.op) for c in constraints_on_inputs(summary.analysis))
    )
    kept = {port.name for port in graph.input}
    section(
        "Inputs that no output needs, dropped",
        ((name,) for name in summary.input_names if name not in kept),
    )
    section("Branches that never run, removed", ((place,) for place in summary.removed_branches))
    risky = [
        (kind, f"{number} nodes")
        for kind, number in summary.operators.items()
        if any(word in kind for word in _OFTEN_REFUSED)
    ]
    risky += [
        (port.name, "an input of rank 0")
        for port in graph.input
        if not port.type.tensor_type.shape.dim
    ]
    section("Some deployment targets refuse", risky)


def _first_value(piece: State) -> str:
    shape = list(piece.first.shape)
    if piece.first.numel() == 0:
        return f"first empty, of shape {shape}"
    if piece.fill is None:
        return f"first of shape {shape}, as in the metadata shapeprop.state"
    return f"first {piece.fill}" + (f" everywhere, of shape {shape}" if shape else "")


def _type(kind: onnx.TypeProto) -> str:
    if kind.HasField("sequence_type"):
        return f"a sequence of {_type(kind.sequence_type.elem_type)}"
    if kind.HasField("optional_type"):
        return f"{_type(kind.optional_type.elem_type)} or None"
    tensor = kind.tensor_type
    dims = (
        str(dim.dim_value) if dim.HasField("dim_value") else dim.dim_param or "?"
        for dim in tensor.shape.dim
    )
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name if tensor.elem_type else "?"
    return f"{dtype}[{', '.join(dims) if tensor.HasField('shape') else '...'}]"
