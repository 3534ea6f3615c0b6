"""Put seeded faults into correct exports, and count how many of them `verify` catches.

A mutant has one swapped operator, changed attribute, changed constant or baked size. Whether it
changes an output is decided without `verify`, by running it beside the correct file on many inputs.
"""

import argparse
import io
import multiprocessing
import random
import resource
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from mutation_subjects import SUBJECTS
from onnx import numpy_helper

import shapeprop

TARGET = 0.95
TRIALS = 40
SECONDS, BYTES = 120, 12 << 30
#: Each operator may stand for another of its group.
GROUPS = """
Add Sub Mul Div Max Min
Relu Sigmoid Tanh Erf Abs Neg Sqrt Exp Identity Softplus HardSwish HardSigmoid Sin Cos Floor Ceil
Less LessOrEqual Greater GreaterOrEqual Equal
And Or Xor
ReduceMean ReduceSum ReduceMax ReduceMin
Softmax LogSoftmax
MaxPool AveragePool
GlobalAveragePool GlobalMaxPool
ArgMax ArgMin
"""
SWAPS = {name: line.split() for line in GROUPS.splitlines() for name in line.split()}
Feed = dict[str, np.ndarray]


@dataclass
class Subject:
    model: torch.jit.ScriptModule
    summary: shapeprop.Summary
    proto: onnx.ModelProto
    #: Inputs on which the correct file runs, with its outputs.
    trials: list[tuple[Feed, list[np.ndarray]]]
    #: The value of each small integer tensor that follows the sizes, in one of those runs.
    sizes: dict[str, np.ndarray]


def session_of(proto: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def random_feed(session: Any, analysis: shapeprop.Analysis, rng: np.random.Generator) -> Feed:
    batches = {port.shape[0] for port in session.get_inputs() if len(port.shape) > 1}
    ends = {name: 6 if name in batches else rng.choice([12, 60, 150]) for name in analysis.symbols}
    least = analysis.sizes_near(**dict.fromkeys(ends, 1))
    wanted = {
        name: least[name] * rng.integers(1, 4) + rng.integers(end) for name, end in ends.items()
    }
    sizes = analysis.sizes_near(**wanted)
    scale, shift = rng.choice([1, 1, 1, 0.05, 20]), rng.choice([0, 0, 0, 3])
    feed = {}
    for port in session.get_inputs():
        shape = [analysis.evaluate(dim, **sizes) for dim in port.shape]
        dtype = port.type.removeprefix("tensor(").removesuffix(")")
        if "mask" in port.name:
            values = rng.integers(2, size=shape)
            values[..., 0] = 1
        elif dtype == "float":
            values = rng.normal(shift, scale, shape)
        else:
            values = rng.integers(1, 50, shape)
        feed[port.name] = values.astype("float32" if dtype == "float" else dtype)
    return feed


def prepare(model: torch.jit.ScriptModule, specs: list[str], seed: int) -> Subject:
    file = io.BytesIO()
    summary = shapeprop.export_specs(model, specs, file, opset_version=18)
    checked = shapeprop.verify(model, file.getvalue(), summary)
    assert checked.status == "passed", f"the correct file does not pass: {checked}"
    proto = onnx.load_from_string(file.getvalue())
    small = [
        info
        for info in proto.graph.value_info
        if info.type.tensor_type.elem_type == onnx.TensorProto.INT64
        and all(dim.HasField("dim_value") for dim in info.type.tensor_type.shape.dim)
    ]
    # The runtime would refuse many mutants for the shapes that they state.
    del proto.graph.value_info[:]
    session, rng = session_of(proto), np.random.default_rng(seed)
    feeds = [random_feed(session, summary.analysis, rng) for _ in range(TRIALS)]
    trials = [(feed, session.run(None, feed)) for feed in feeds]

    opened = onnx.ModelProto()
    opened.CopyFrom(proto)
    opened.graph.output.extend(small)
    session, names = session_of(opened), [info.name for info in small]
    runs = [session.run(names, feed) for feed in feeds[:6]] if names else [[]]
    sizes = {
        name: values[0]
        for name, *values in zip(names, *runs, strict=True)
        if any(not np.array_equal(values[0], value) for value in values)
    }
    return Subject(model, summary, proto, trials, sizes)


def nodes_of(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_of(attribute.g)


def swap_operator(proto: onnx.ModelProto, _: Subject, rng: random.Random) -> str:
    node = rng.choice([node for node in nodes_of(proto.graph) if node.op_type in SWAPS])
    before = node.op_type
    node.op_type = rng.choice([other for other in SWAPS[before] if other != before])
    return f"{node.output[0]}: {before} to {node.op_type}"


def change_attribute(proto: onnx.ModelProto, _: Subject, rng: random.Random) -> str:
    kinds = (onnx.AttributeProto.INT, onnx.AttributeProto.INTS, onnx.AttributeProto.FLOAT)
    node, attribute = rng.choice(
        [(n, a) for n in nodes_of(proto.graph) for a in n.attribute if a.type in kinds]
    )
    if attribute.type == onnx.AttributeProto.FLOAT:
        attribute.f = attribute.f * rng.choice([0.5, 2, 100]) or 1
    elif attribute.type == onnx.AttributeProto.INT:
        attribute.i += rng.choice([-1, 1])
    elif len(set(attribute.ints)) > 1:
        rng.shuffle(attribute.ints)
    else:
        attribute.ints[rng.randrange(len(attribute.ints))] += 1
    return f"{node.output[0]}: {attribute.name} to {onnx.helper.get_attribute_value(attribute)}"


def change_constant(proto: onnx.ModelProto, _: Subject, rng: random.Random) -> str:
    constants = [n for n in nodes_of(proto.graph) if n.op_type == "Constant"]
    named = [(n.output[0], a.t) for n in constants for a in n.attribute if a.name == "value"]
    weights = [(tensor.name, tensor) for tensor in proto.graph.initializer]
    name, tensor = rng.choice(named if named and rng.random() < 0.8 else weights)
    array = numpy_helper.to_array(tensor).copy()
    at = rng.randrange(array.size) if array.size else 0
    before = array.flat[at].item()
    if array.dtype.kind == "f":
        array.flat[at] = before * rng.choice([-1, 0.5, 1.1, 2]) or 1
    else:
        array.flat[at] = np.array(
            (not before) if array.dtype == bool else before + rng.choice([-1, 1]), array.dtype
        )
    tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
    return f"{name}: element {at} from {before} to {array.flat[at]}"


def bake_size(proto: onnx.ModelProto, subject: Subject, rng: random.Random) -> str:
    node = rng.choice([n for n in proto.graph.node if n.output[0] in subject.sizes])
    name = node.output[0]
    value = numpy_helper.from_array(subject.sizes[name])
    node.CopyFrom(onnx.helper.make_node("Constant", [], [name], value=value))
    return f"{name}: to {subject.sizes[name]}"


MUTATIONS = (swap_operator, change_attribute, change_constant, bake_size)


def effect_of(mutant: onnx.ModelProto, subject: Subject) -> str:
    try:
        session = session_of(mutant)
    except Exception:  # ONNX Runtime's errors share no narrower base.
        return "does not load"
    for feed, wanted in subject.trials:
        try:
            results = session.run(None, feed)
        except Exception:
            return "stops"
        for want, got in zip(wanted, results, strict=True):
            if (want.shape, want.dtype) != (got.shape, got.dtype):
                return "other shape"
            scale = np.abs(want[np.isfinite(want)].astype(float)).max(initial=0)
            slack = 1e-3 * (want.dtype.kind == "f")
            if not np.allclose(got, want, slack, slack * scale, equal_nan=True):
                return "other values"
    return "no change"


def apart(job: Callable[[], str]) -> str:
    """A mutant may crash the runtime, loop for ever, or ask for all memory."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)

    def work() -> None:
        resource.setrlimit(resource.RLIMIT_DATA, (BYTES, BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        writer.send(job())

    child = context.Process(target=work)
    child.start()
    child.join()
    return reader.recv() if reader.poll() else "crashes"


def outcomes(
    subject: Subject, count: int, seed: int, run: Callable[[Callable[[], str]], str] = apart
) -> Iterator[tuple[str, str, str]]:
    """For each mutant that loads and changes an output: what it is, its effect and the verdict."""
    rng, seen = random.Random(seed), set()
    for turn in range(count):
        mutation, mutant = MUTATIONS[turn % len(MUTATIONS)], onnx.ModelProto()
        mutant.CopyFrom(subject.proto)
        try:
            note = f"{mutation.__name__} {mutation(mutant, subject, rng)}"
        except (IndexError, OverflowError):  # The file has nothing of that kind to change.
            continue
        if note in seen:
            continue
        seen.add(note)
        effect = run(lambda mutant=mutant: effect_of(mutant, subject))
        if effect in ("stops", "other shape", "other values"):
            file = mutant.SerializeToString()
            verdict = run(
                lambda file=file: shapeprop.verify(subject.model, file, subject.summary).status
            )
            yield note, effect, verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200, help="mutations to try for each model")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--model",
        nargs="+",
        action="append",
        metavar=("FILE", "SPEC"),
        help="a TorchScript file and its inputs, in place of the built-in models; repeatable",
    )
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)  # Threads do not survive a fork.
    files = {Path(path).stem: (torch.jit.load(path), specs) for path, *specs in args.model or ()}
    made, caught = Counter[str](), Counter[str]()
    for name, (model, specs) in (files or {n: build() for n, build in SUBJECTS.items()}).items():
        for note, effect, verdict in outcomes(
            prepare(model, specs, args.seed), args.count, args.seed
        ):
            keys = ["all", note.split()[0], effect]
            made.update(keys)
            caught.update(keys if verdict == "failed" else [])
            if verdict != "failed":
                print(f"{name}: {verdict}, in spite of {effect}: {note}", flush=True)
    for key, count in sorted(made.items()):
        print(f"{key:18} caught {caught[key]} of {count} ({caught[key] / count:.1%})")
    raise SystemExit(not made or caught["all"] < TARGET * made["all"])


if __name__ == "__main__":
    main()
