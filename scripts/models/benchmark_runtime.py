"""Run our file and the stock exporter's in ONNX Runtime, and count the fusions that each gets.

A folder holds NAME.pt with NAME.json: {"inputs": {"x": "f32[B,T]"}, "sizes": [{"B": 2, "T": 9}]}.
Without a folder, the pretrained models of check_real_models.py are traced. Stock exports at the
first sizes, and both files run at the largest, in turns, so that a busy machine slows both alike.

Fusions are listed as stock's/ours: those that a session makes as it loads the file, and those of
the offline optimizer in onnxruntime.transformers.
"""

import argparse
import io
import json
import logging
import re
import statistics
import sys
import tempfile
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnxruntime.transformers.optimizer import MODEL_TYPES, optimize_by_fusion

import shapeprop

OPSET = 18
Sizes = dict[str, int]


@dataclass
class Subject:
    name: str
    path: Path
    specs: dict[str, str]
    sizes: list[Sizes]

    def dims(self, name: str) -> list[str]:
        return re.findall(r"[^\[\], ]+", self.specs[name])[1:]

    def inputs(self, sizes: Sizes) -> dict[str, torch.Tensor]:
        """Integers are ones in a mask, and else small enough for any vocabulary."""
        made = {}
        for name, spec in self.specs.items():
            shape = [eval(dim, {}, sizes) for dim in self.dims(name)]
            high = 2 if "mask" in name else 50
            made[name] = torch.randn(shape) if spec[0] == "f" else torch.randint(1, high, shape)
        return made


def saved_models(folder: Path, only: list[str]) -> Iterator[Subject]:
    for path in sorted(folder.glob("*.json")):
        if any(part in path.stem for part in only):
            case = json.loads(path.read_text())
            yield Subject(path.stem, path.with_suffix(".pt"), case["inputs"], case["sizes"])


def pretrained_models(scratch: Path, only: list[str]) -> Iterator[Subject]:
    from check_real_models import CASES, Wrapper  # It is slow to import transformers.

    for name, case in CASES.items():
        if any(part in name for part in only):
            specs = dict(spec.split(":") for spec in case.specs)
            subject = Subject(name, scratch / "model.pt", specs, case.sizes)
            example = tuple(subject.inputs(case.sizes[0]).values())
            torch.jit.trace(Wrapper(name, case).eval(), example, check_trace=False).save(
                subject.path
            )
            yield subject


def export_both(subject: Subject) -> list[bytes]:
    stock, ours = io.BytesIO(), io.BytesIO()
    options: dict[str, Any] = {"input_names": list(subject.specs), "opset_version": OPSET}
    axes = {
        name: {axis: dim for axis, dim in enumerate(subject.dims(name)) if not dim.isdigit()}
        for name in subject.specs
    }
    example = tuple(subject.inputs(subject.sizes[0]).values())
    model = torch.jit.load(subject.path)
    shapeprop.export_specs(model, list(subject.specs.values()), ours, **options)
    torch.onnx.export(model, example, stock, dynamo=False, dynamic_axes=axes, **options)
    return [stock.getvalue(), ours.getvalue()]


def fused_operators(model: onnx.ModelProto) -> Counter[str]:
    return Counter(
        node.op_type
        for node in model.graph.node
        if node.domain == "com.microsoft" or node.op_type.endswith("LayerNormalization")
    )


def session_of(file: bytes, optimized: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.optimized_model_filepath = str(optimized)
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])


def offline_fusions(file: bytes, model_types: list[str]) -> Counter[str]:
    """Of each operator, the most that any of the optimizer's recipes makes."""
    most: Counter[str] = Counter()
    for model_type in model_types:
        try:
            most |= fused_operators(
                optimize_by_fusion(onnx.load_from_string(file), model_type).model
            )
        except Exception as error:  # That is a result too.
            most[f"{type(error).__name__} in {model_type}"] = 1
    return most


def median_times(
    sessions: list[onnxruntime.InferenceSession], inputs: dict[str, torch.Tensor], seconds: float
) -> list[float]:
    feeds = [{port.name: inputs[port.name].numpy() for port in s.get_inputs()} for s in sessions]
    stock, ours = (session.run(None, feed) for session, feed in zip(sessions, feeds, strict=True))
    for wanted, got in zip(stock, ours, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-3 * np.abs(wanted).max())
    times: list[list[float]] = [[], []]
    deadline = time.perf_counter() + seconds
    while len(times[0]) < 5 or time.perf_counter() < deadline:
        for side in (0, 1) if len(times[0]) % 2 else (1, 0):
            start = time.thread_time()
            sessions[side].run(None, feeds[side])
            times[side].append(time.thread_time() - start)
    return [statistics.median(side) for side in times]


def side_by_side(stock: Counter[str], ours: Counter[str]) -> str:
    return ", ".join(f"{name} {stock[name]}/{ours[name]}" for name in sorted(stock | ours))


def measure(subject: Subject, scratch: Path, seconds: float, model_types: list[str]) -> list[str]:
    files = export_both(subject)
    paths = [scratch / "stock.onnx", scratch / "ours.onnx"]
    sessions = list(map(session_of, files, paths))
    loaded = [onnx.load(path) for path in paths]
    inputs = max(
        map(subject.inputs, subject.sizes), key=lambda i: sum(map(torch.numel, i.values()))
    )
    stock, ours = median_times(sessions, inputs, seconds)
    return [
        f"{stock * 1e3:.2f}/{ours * 1e3:.2f}",
        f"{ours / stock:.3f}",
        "/".join(f"{len(file) / 1e6:.2f}" for file in files),
        "/".join(str(len(model.graph.node)) for model in loaded),
        side_by_side(*map(fused_operators, loaded)),
        side_by_side(*(offline_fusions(file, model_types) for file in files)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", default=[""], help="parts of model names")
    parser.add_argument("--seconds", type=float, default=2, help="of timing, for each model")
    parser.add_argument(
        "--model-types",
        nargs="+",
        default=["bert", "gpt2"],
        choices=MODEL_TYPES,
        metavar="TYPE",
        help="the recipes of the offline optimizer to try (bert and gpt2)",
    )
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    torch._C._jit_set_onnx_log_output_stream("stderr")  # Stock prints the graph when it fails.
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    print("| Model | CPU ms | Ratio | MB | Nodes that run | Fused on loading | Fused offline |")
    print("|---|---|---|---|---|---|---|")
    measured, ratios = [], []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        find = saved_models if args.folder else pretrained_models
        for subject in find(args.folder or scratch, args.only):
            try:
                with redirect_stdout(sys.stderr):
                    cells = measure(subject, scratch, args.seconds, args.model_types)
            except Exception as error:  # One model's failure is a result.
                cells = [f"FAILED: {type(error).__name__}: {' '.join(str(error).split())[:200]}"]
            measured.append(len(cells) > 1)
            ratios += map(float, cells[1:2])
            print("|", " | ".join([subject.name, *cells]), "|", flush=True)
    if not measured:
        parser.error("no model matches")
    if ratios:
        print(f"Geometric mean of the ratios: {statistics.geometric_mean(ratios):.3f}")
    raise SystemExit(not all(measured))


if __name__ == "__main__":
    main()
