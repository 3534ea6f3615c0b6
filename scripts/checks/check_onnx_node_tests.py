"""Hold `annotate` against the node tests that ship in the onnx package.

    scripts/run python scripts/checks/check_onnx_node_tests.py [--every N] [--verbose] [NAME...]

Each test loses its declared outputs, and its shape operands (axes, pads, sizes) become
initializers. It is annotated once with static inputs and once with a symbol for every dim, and the
claims are evaluated at the test's own sizes, against its expected outputs.
"""

import argparse
import json
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from onnx import TensorProto, numpy_helper

import shapeprop

FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"

# The inputs whose values, not only their shapes, decide the shape of a result.
SHAPE_OPERANDS = {
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "ConstantOfShape": [0],
    "DFT": [1, 2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "Loop": [0, 1],
    "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reduce": [1],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "STFT": [1, 3],
    "SequenceInsert": [2],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "SplitToSequence": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}

# Only here may a fresh symbol count as exact.
DATA_DEPENDENT = {
    "Compress",
    "ImageDecoder",
    "NonMaxSuppression",
    "NonZero",
    "StringNormalizer",
    "StringSplit",
    "Unique",
}

MESSAGES = {
    "tensor_type": TensorProto,
    "sequence_type": onnx.SequenceProto,
    "optional_type": onnx.OptionalProto,
}


def load_data(path: Path, kind: str, infos: Any) -> list[Any]:
    files = (path / "test_data_set_0" / f"{kind}_{i}.pb" for i in range(len(infos)))
    return [
        MESSAGES[info.type.WhichOneof("value")].FromString(file.read_bytes())
        for file, info in zip(files, infos, strict=True)
    ]


def tensors_in(data: Any) -> list[TensorProto]:
    if isinstance(data, TensorProto):
        return [data]
    if isinstance(data, onnx.SequenceProto):
        return list(data.tensor_values)
    return [
        tensor
        for field, inner in data.ListFields()
        if field.name.endswith("_value")
        for tensor in tensors_in(inner)
    ]


def is_ragged(tensors: list[TensorProto], axis: int) -> bool:
    """Whether the elements of a sequence differ there, so that no dim can describe them."""
    return len({tuple(tensor.dims[axis : axis + 1]) for tensor in tensors}) > 1


def tensor_type(kind: onnx.TypeProto) -> Any:
    while (field := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
        kind = getattr(kind, field).elem_type
    return kind.tensor_type


def shape_operands(graph: onnx.GraphProto) -> set[str]:
    """The values that flow into a shape operand."""
    needed: set[str] = set()
    for node in reversed(graph.node):
        family = "Reduce" if node.op_type.startswith("Reduce") else node.op_type
        needed.update(n for i, n in enumerate(node.input) if i in SHAPE_OPERANDS.get(family, ()))
        if needed.intersection(node.output) and node.op_type not in ("Shape", "Size"):
            needed.update(node.input)
    return needed


def prepare(path: Path, symbolic: bool) -> tuple[onnx.ModelProto, dict[str, int], list[Any]]:
    """The stripped model, the size of each symbol, and the expected outputs."""
    model = onnx.load(path / "model.onnx")
    graph = model.graph
    expected = load_data(path, "output", graph.output)
    operands, sizes = shape_operands(graph), {}
    for info, data in zip(list(graph.input), load_data(path, "input", graph.input), strict=True):
        if info.name in operands and isinstance(data, TensorProto):
            graph.initializer.append(
                numpy_helper.from_array(numpy_helper.to_array(data), info.name)
            )
            graph.input.remove(info)
            continue
        tensors = tensors_in(data)
        if len({len(tensor.dims) for tensor in tensors}) != 1:
            continue
        shape = tensor_type(info.type).shape
        shape.ClearField("dim")
        shape.SetInParent()
        for axis, size in enumerate(tensors[0].dims):
            if is_ragged(tensors, axis):
                shape.dim.add()
            elif symbolic:
                shape.dim.add(dim_param=f"d{len(sizes)}")
                sizes[f"d{len(sizes)}"] = size
            else:
                shape.dim.add(dim_value=size)
    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    return model, sizes, expected


def judge_output(info: onnx.ValueInfoProto, data: Any, sizes: dict[str, int], free: bool) -> str:
    kind, verdict = tensor_type(info.type), "exact"
    field = info.type.WhichOneof("value")
    if field and MESSAGES[field] is not type(data):
        return "wrong"
    for tensor in tensors_in(data):
        if kind.elem_type not in (TensorProto.UNDEFINED, tensor.data_type):
            return "wrong"
        if not kind.elem_type or not kind.HasField("shape"):
            verdict = "inexact"
            continue
        if len(kind.shape.dim) != len(tensor.dims):
            return "wrong"
        for axis, (dim, size) in enumerate(zip(kind.shape.dim, tensor.dims, strict=True)):
            if not dim.WhichOneof("value") and is_ragged(tensors_in(data), axis):
                continue
            text = str(dim.dim_value) if dim.HasField("dim_value") else dim.dim_param
            try:
                if (
                    eval(text or "unnamed", {"__builtins__": {}, "Min": min, "Max": max}, sizes)
                    != size
                ):
                    return "wrong"
            except NameError:
                verdict = verdict if free else "inexact"
    return verdict


def written_out(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """The outputs, with the definition in place of each short name."""
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    definitions = json.loads(metadata.get("shapeprop.definitions", "{}"))
    for output in model.graph.output:
        for dim in tensor_type(output.type).shape.dim:
            if dim.dim_param in definitions:
                dim.dim_param = definitions[dim.dim_param]
    return list(model.graph.output)


def judge(path: Path, symbolic: bool) -> tuple[str, str]:
    """The verdict, and what was claimed."""
    model, sizes, expected = prepare(path, symbolic)
    ranges = {name: (0, 2**24) for name, size in sizes.items() if size == 0}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", shapeprop.ShapeWarning)
            outputs = written_out(shapeprop.annotate(model, ranges=ranges))
    except shapeprop.Error as error:
        return "wrong", str(error)
    free = any(node.op_type in DATA_DEPENDENT for node in model.graph.node)
    verdicts = {
        judge_output(o, data, sizes, free) for o, data in zip(outputs, expected, strict=True)
    }
    claims = ", ".join(onnx.helper.printable_value_info(output) for output in outputs)
    return next(v for v in ("wrong", "inexact", "exact") if v in verdicts), claims


def results(tests: list[Path]) -> Iterator[tuple[str, str, str, str]]:
    for path in tests:
        for mode in ("static", "symbolic"):
            yield path.name, mode, *judge(path, mode == "symbolic")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="only tests whose name holds one of these")
    parser.add_argument("--every", type=int, default=1, help="only each Nth test")
    parser.add_argument("--verbose", action="store_true", help="also list the inexact ones")
    parser.add_argument("--least-exact", type=float, default=0, help="fail below this share")
    options = parser.parse_args()
    tests = [p for p in sorted(FOLDER.iterdir()) if any(n in p.name for n in options.names or [""])]
    tests = tests[:: options.every]
    counts: Counter[tuple[str, str]] = Counter()
    for name, mode, verdict, claims in results(tests):
        counts[mode, verdict] += 1
        if verdict == "wrong" or (verdict == "inexact" and options.verbose):
            print(f"{verdict} {name} ({mode}): {claims}")
    for mode in ("static", "symbolic"):
        tally = " ".join(f"{v}={counts[mode, v]}" for v in ("exact", "inexact", "wrong"))
        print(f"{mode}: {tally} ({counts[mode, 'exact'] / max(len(tests), 1):.1%} of {len(tests)})")
    exact = min(counts["static", "exact"], counts["symbolic", "exact"])
    wrong = any(verdict == "wrong" for _, verdict in counts)
    return int(not tests or wrong or exact < options.least_exact * len(tests))


if __name__ == "__main__":
    sys.exit(main())
