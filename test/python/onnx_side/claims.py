"""Holds the shapes written in an ONNX model against what ONNX Runtime computes."""

import json
from collections.abc import Iterator

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper

from shapeprop.annotation import annotate


def parse(text, opset=18, functions=""):
    imports = f'"" : {opset}, "local" : 1, "ai.onnx.ml" : 3, "com.microsoft" : 1'
    return onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{imports}]> main {text} {functions}"
    )


def graphs(graph) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def operators(model):
    """The type of every node but constants, subgraphs included."""
    kinds = (node.op_type for graph in graphs(model.graph) for node in graph.node)
    return [kind for kind in kinds if kind != "Constant"]


def dims(info):
    kind = info.type.tensor_type
    if not kind.HasField("shape"):
        return None
    return [d.dim_value if d.HasField("dim_value") else d.dim_param for d in kind.shape.dim]


def shapes(model):
    return {
        info.name: dims(info)
        for graph in graphs(model.graph)
        for info in (*graph.input, *graph.value_info, *graph.output)
    }


def definitions(model):
    stated = {entry.key: entry.value for entry in model.metadata_props}
    return json.loads(stated.get("shapeprop.definitions", "{}"))


def evaluate(dim, sizes):
    """The value of a dim, or None if it names anything but `sizes`."""
    if isinstance(dim, int) or dim in sizes:
        return sizes.get(dim, dim)
    try:
        return eval(dim, {"__builtins__": {}, "Min": min, "Max": max}, sizes) if dim else None
    except NameError:
        return None


def feed(model, sizes, **given):
    random = np.random.default_rng(0)
    made = {}
    for info in model.graph.input:
        dtype = helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)
        if info.name in given:
            made[info.name] = np.asarray(given[info.name], dtype)
        else:
            shape = [evaluate(dim, sizes) for dim in dims(info)]
            made[info.name] = np.asarray(random.integers(0, 2, shape), dtype)
            if np.issubdtype(dtype, np.floating):
                made[info.name] *= random.normal(size=shape).astype(dtype)
    return made


def run(model, inputs, optimize=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def _probe(graph, records):
    """Make `graph` compute a vector of (number in `records`, rank, dims...) for each value."""

    def add(op, *inputs, **attributes):
        name = f"probe/{id(records)}/{len(names)}"
        names.append(name)
        graph.node.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    names = records["names"]
    pieces = [add("Constant", value=helper.make_tensor("", onnx.TensorProto.INT64, [0], []))]
    graph.node.insert(0, graph.node.pop())
    for node in [node for node in graph.node if not node.output[0].startswith("probe/")]:
        if node.op_type not in ("If", "Loop"):
            continue
        result = f"probe/{len(names)}/result"
        names.append(result)
        for attribute in node.attribute:
            body = attribute.g
            inner = _probe(body, records)
            if node.op_type == "If":
                body.output.append(_vector(inner))
                continue
            body.input.insert(2, _vector(result + "/in"))
            joined = [result + "/in", inner], [result + "/out"]
            body.node.append(helper.make_node("Concat", *joined, axis=0))
            body.output.insert(1, _vector(result + "/out"))
        if node.op_type == "Loop":
            node.input.insert(2, pieces[0])
        node.output.insert(0 if node.op_type == "Loop" else len(node.output), result)
        pieces.append(result)
    for info in (*graph.input, *graph.value_info, *graph.output):
        if info.type.HasField("tensor_type"):
            records["claims"].append(onnx.ValueInfoProto(name=info.name, type=info.type))
            number = [len(records["claims"]) - 1]
            shape = add("Shape", info.name)
            tag = helper.make_tensor("", onnx.TensorProto.INT64, [1], number)
            pieces += [add("Constant", value=tag), add("Shape", shape), shape]
    return add("Concat", *pieces, axis=0)


def _vector(name):
    return helper.make_tensor_value_info(name, onnx.TensorProto.INT64, None)


def observed(model, inputs):
    """Each claim with the real shape, once for every time that it is computed."""
    probed, records = onnx.ModelProto(), {"names": [], "claims": []}
    probed.CopyFrom(model)
    log = _probe(probed.graph, records)
    probed.graph.output.append(_vector(log))
    for graph in graphs(probed.graph):
        kept = len(graph.input) if graph is probed.graph else 2
        for info in (*graph.input[kept:], *graph.value_info, *graph.output):
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")
    numbers = run(probed, inputs)[log].tolist()
    while numbers:
        number, rank, *numbers = numbers
        yield records["claims"][number], numbers[:rank]
        numbers = numbers[rank:]


def check(model, sizes, **given):
    """Assert that no claim is false in one run. Return the values whose claim is not exact."""
    inexact, named, defined = set(), {}, definitions(model)
    for info, real in observed(model, feed(model, sizes, **given)):
        claimed = dims(info)
        values = [evaluate(defined.get(dim, dim), sizes) for dim in claimed or ()]
        if claimed is None or None in values:
            inexact.add(info.name)
        if claimed is not None:
            pairs = zip(claimed, values, real, strict=True)
            promised = [
                value if value is not None else named.setdefault(dim, size) if dim else size
                for dim, value, size in pairs
            ]
            assert promised == real, f"{info.name}: {claimed} at {sizes}"
    return inexact


def annotated(text, *runs, opset=18, functions="", **options):
    """Annotate a model, and check it at each of `runs`: sizes, and values for some inputs."""
    original = parse(text, opset, functions)
    model = annotate(original, **options)
    produced = {o for graph in graphs(model.graph) for node in graph.node for o in node.output}
    inputs = {info.name for info in model.graph.input}
    for entries in runs:
        given = {name: value for name, value in entries.items() if name in inputs}
        sizes = {name: value for name, value in entries.items() if name not in inputs}
        check(model, sizes, **given)
        arrays = feed(model, sizes, **given)
        wanted = run(original, arrays)
        for optimize in (False, True):
            found = run(model, arrays, optimize)
            assert list(found) == list(wanted)
            for name, array in wanted.items():
                np.testing.assert_allclose(found[name], array, 1e-4, 1e-5, strict=True)
    assert produced >= {info.name for info in model.graph.value_info}
    return model
