"""Time shapeprop beside its peers, and on graphs that are built to be awkward. Linux only.

scripts/run python scripts/models/benchmark.py [analyze] [generalize] [annotate] [export] [awkward]
"""

import argparse
import ctypes
import gc
import io
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import onnx
import torch
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference
from sweep_baked_traces import baked

import shapeprop

Job = Callable[[], object]

SPECS = ["i64[B,T]", "f32[B,1,T,T]"]
EXPORT_OPTIONS = {
    "input_names": ["ids", "mask"],
    "dynamic_axes": {"ids": {0: "B", 1: "T"}, "mask": {0: "B", 2: "T", 3: "T"}},
    "opset_version": 18,
}
AWKWARD_SECONDS, AWKWARD_MEGABYTES = 2, 500


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.megabytes:.0f} MB"


def memory(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def measure(prepare: Callable[[], Job], runs: int) -> Cost:
    """The least CPU time of the jobs that `prepare` makes, and the most memory that one adds."""
    costs = []
    for _ in range(runs):
        job = prepare()
        gc.collect()
        # Freed memory goes back to the system, and the peak starts again from what is left.
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before, start = memory("VmRSS"), time.process_time()
        job()
        costs.append(Cost(time.process_time() - start, memory("VmHWM") - before))
    return Cost(min(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


class Llama(torch.nn.Module):
    def __init__(self, layers: int) -> None:
        from transformers import LlamaConfig, LlamaModel

        super().__init__()
        sizes = {"hidden_size": 64, "intermediate_size": 128, "vocab_size": 100}
        heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
        self.model = LlamaModel(
            LlamaConfig(num_hidden_layers=layers, attn_implementation="eager", **sizes, **heads)
        )

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.model(ids, attention_mask=mask, use_cache=False)[0]


def example() -> tuple[torch.Tensor, torch.Tensor]:
    return torch.zeros(2, 11, dtype=torch.int64), torch.zeros(2, 1, 11, 11)


@cache
def saved(layers: int) -> bytes:
    return torch.jit.trace(Llama(layers).eval(), example(), check_trace=False).save_to_buffer()


def loaded(layers: int) -> torch.jit.ScriptModule:
    return torch.jit.load(io.BytesIO(saved(layers)))


@cache
def frozen(layers: int) -> torch.jit.ScriptModule:
    return torch.jit.freeze(loaded(layers), optimize_numerics=False)


@cache
def exported(layers: int) -> onnx.ModelProto:
    file = io.BytesIO()
    torch.onnx.export(loaded(layers), example(), file, dynamo=False, **EXPORT_OPTIONS)
    return onnx.load_from_string(file.getvalue())


def torchscript_pass(layers: int) -> Job:
    graph = frozen(layers).graph.copy()
    batch, length = (torch._C._new_symbolic_shape_symbol() for _ in range(2))
    _, ids, mask = graph.inputs()
    ids.setType(ids.type().with_sizes([batch, length]))
    mask.setType(mask.type().with_sizes([batch, 1, length, length]))
    return partial(torch._C._jit_pass_propagate_shapes_on_graph, graph)


@cache
def with_sizes_baked(layers: int) -> torch.jit.ScriptModule:
    model: torch.jit.ScriptModule = baked(loaded(layers), list(example()))
    return model


def exporting(export: Callable[..., object], layers: int) -> Job:
    return partial(export, loaded(layers), example(), io.BytesIO(), **EXPORT_OPTIONS)


# For each job: what makes it for so many layers. Ours comes first.
CONTESTS: dict[str, dict[str, Callable[[int], Job]]] = {
    "analyze": {
        "shapeprop": lambda n: partial(shapeprop.analyze, frozen(n), SPECS),
        "TorchScript's symbolic shape pass": torchscript_pass,
        "copying the graph": lambda n: frozen(n).graph.copy,
    },
    "generalize": {
        "shapeprop": lambda n: partial(
            shapeprop.free_sizes, with_sizes_baked(n), SPECS, {"B": 2, "T": 11}
        ),
        "`analyze`, of the unbaked trace": lambda n: partial(shapeprop.analyze, frozen(n), SPECS),
    },
    "annotate": {
        "shapeprop": lambda n: partial(shapeprop.annotate, exported(n)),
        "ONNX Runtime's symbolic_shape_infer": lambda n: partial(
            SymbolicShapeInference.infer_shapes, exported(n), auto_merge=True
        ),
        "onnx.shape_inference": lambda n: partial(
            onnx.shape_inference.infer_shapes, exported(n), data_prop=True
        ),
        "a protobuf round trip": lambda n: partial(
            lambda model: onnx.load_from_string(model.SerializeToString()), exported(n)
        ),
    },
    "export": {
        "shapeprop": partial(exporting, shapeprop.export),
        "torch.onnx.export": partial(exporting, partial(torch.onnx.export, dynamo=False)),
    },
}


def print_contests(jobs: list[str], layers: int, runs: int) -> None:
    print(f"| Job | By | {layers} layers | Relative time |\n|---|---|---|---|")
    for job in jobs:
        costs = {name: measure(partial(make, layers), runs) for name, make in CONTESTS[job].items()}
        ours = costs["shapeprop"].seconds
        for name, cost in costs.items():
            print(f"| `{job}` | {name} | {cost} | {cost.seconds / ours:.2f} |", flush=True)
        small = measure(partial(CONTESTS[job]["shapeprop"], layers // 10), runs)
        print(
            f"| `{job}` | shapeprop, a tenth of the layers | {small} | {small.seconds / ours:.2f} |"
        )


def awkward_bodies(scale: float) -> Iterator[tuple[str, list[str]]]:
    """The statements of functions of `x`, an f32[B,3,H,W], of `w`, an f32[3,3,3,3], and of `rows`,
    a list of tensors that each have a batch of their own."""
    nodes, layers, symbols, parts = (round(n * scale) for n in (100_000, 200, 2_000, 10_000))
    block = "x = x.view(x.size(0), 3, -1, x.size(3)).relu()"
    yield f"{nodes:,} nodes", [block] * (nodes // 5)
    yield f"{layers} strided convolutions", ["x = torch.conv2d(x, w, None, 2, 1)"] * layers
    selections = ["x = x[x > 0]", "y = torch.cat([y, x.nonzero().flatten()])"] * (symbols // 2)
    yield f"{symbols:,} data-dependent symbols", ["y = x.flatten()", *selections, "x = y"]
    depth = max(round(20 * scale), 1)
    loops = ["  " * i + f"for i{i} in range(x.size({2 + i % 2})):" for i in range(depth)]
    growth = "  " * depth + "y = torch.cat([y, x[:1] if bool(y.sum() > 0) else x])"
    yield f"loops nested {depth} deep", ["y = x", *loops, growth, "x = y"]
    pieces = ", ".join(f"x[:{1 + i % 50}]" for i in range(parts))
    yield f"a `cat` of {parts:,} tensors", [f"x = torch.cat([{pieces}])"]
    inputs, branches, loops = (round(n * scale) for n in (100, 1_000, 100))
    additions = [f"y = y + rows[{i}]" for i in range(inputs)]
    yield f"a sum of {inputs} inputs", ["y = rows[0]", *additions, "x = y"]
    crops = [(f"if x.size(2) > {i + 2}:", "  x = x[:, :, 1:]") for i in range(branches)]
    yield f"{branches:,} branches on a size", [line for pair in crops for line in pair]
    trips = [f"for i in range({2 * loops}):", "  parts.append(x[:, :, i:])"]
    yield f"{2 * loops} unrolled trips", ["parts = [x]", *trips, "x = torch.cat(parts, 2)"]


def print_awkward(runs: int) -> bool:
    print("| Graph | `analyze` | At a tenth of the size |\n|---|---|---|")

    def cost_of(body: list[str]) -> Cost:
        source = "\n  ".join(["def f(x, w, rows: List[Tensor]):", *body, "return x\n"])
        function = torch.jit.CompilationUnit(source).f
        rows = ",".join(f"f32[B{i},4]" for i in range(max(source.count("+ rows["), 1)))
        specs = ["f32[B,3,H,W]", "f32[3,3,3,3]", f"[{rows}]"]
        return measure(lambda: lambda: shapeprop.analyze(function, specs).outputs, runs)

    within = True
    for (name, body), (_, tenth) in zip(awkward_bodies(1), awkward_bodies(0.1), strict=True):
        cost = cost_of(body)
        within &= cost.seconds < AWKWARD_SECONDS and cost.megabytes < AWKWARD_MEGABYTES
        print(f"| {name} | {cost} | {cost_of(tenth)} |", flush=True)
    return within


def main() -> None:
    everything = [*CONTESTS, "awkward"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=everything, help=", ".join(everything))
    parser.add_argument("--layers", type=int, default=80, help="of the traced Llama")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(everything):
        parser.error(f"no such job: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    if contests := [job for job in options.jobs if job in CONTESTS]:
        print_contests(contests, options.layers, options.runs)
        print()
    if "awkward" in options.jobs and not print_awkward(options.runs):
        sys.exit(f"an awkward graph took over {AWKWARD_SECONDS} s or {AWKWARD_MEGABYTES} MB")


if __name__ == "__main__":
    main()
