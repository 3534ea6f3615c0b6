"""Export the smallest scriptable model of each torchvision and timm family, and verify it.

Each model is saved and reloaded first. The batch is dynamic, and so are height and width where the
model runs at more than one size. The file must pass `verify`, and every shape in its main graph is
held against a real run.
"""

import argparse
import io
import re
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import onnx
import onnxruntime
import timm
import torch
import torchvision

import shapeprop

Builder = Callable[[], torch.nn.Module]
CANDIDATES = 3
SMALL_WORDS = (
    "zepto atto femto pico nano xxs xxtiny xtiny micro mini tiny xs small_050 lite b0 _t _s small"
)


def by_likely_size(name: str) -> tuple[int, int, str]:
    ranks = [rank for rank, word in enumerate(SMALL_WORDS.split()) if word in name]
    large = re.search("base|large|huge|giant|enormous|so\\d|_[blhg]\\d*(_|$)", name)
    numbers = [int(number) for number in re.findall(r"\d+", re.sub(r"v\d", "", name))]
    return min(ranks, default=100 if large else 50), sum(numbers), name


def families() -> Iterator[tuple[str, list[tuple[str, Builder]]]]:
    groups: dict[str, list[tuple[str, Builder]]] = {}
    for name in torchvision.models.list_models(torchvision.models):
        build = torchvision.models.get_model_builder(name)
        groups.setdefault(build.__module__.replace(".models", ""), []).append((name, build))
    for module in timm.list_modules():
        for name in timm.list_models(module=module):
            groups.setdefault(f"timm.{module}", []).append((name, partial(timm.create_model, name)))
    for family, members in groups.items():
        yield family, sorted(members, key=lambda member: by_likely_size(member[0]))[:CANDIDATES]


def parameter_count(build: Builder) -> float:
    try:
        with torch.device("meta"):
            return sum(parameter.numel() for parameter in build().parameters())
    except (RuntimeError, NotImplementedError):  # It computes with tensors while it is built.
        return float("inf")


def smallest_scripted(
    members: list[tuple[str, Builder]],
) -> tuple[str, torch.jit.ScriptModule, int] | None:
    for name, build in sorted(members, key=lambda member: parameter_count(member[1])):
        torch.manual_seed(0)
        try:
            module, saved = build().eval(), io.BytesIO()
            size = getattr(module, "pretrained_cfg", {}).get("input_size", [224])[-1]
            # Every tensor of a run is kept, which at SAM's size takes over 20 GB.
            size = 256 if size > 768 else size
            torch.jit.save(torch.jit.script(module), saved)
            model = torch.jit.load(io.BytesIO(saved.getvalue()))
        except Exception:  # Scripting fails with errors of many types.
            continue
        if result_of(model, torch.randn(1, 3, size, size)) is not None:
            return name, model, size
    return None


def result_of(model: torch.jit.ScriptModule, image: torch.Tensor) -> np.ndarray | None:
    try:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            return torch.jit._flatten((model(image),))[0][0].numpy()
    except (RuntimeError, torch.jit.Error):
        return None


def check(model: torch.jit.ScriptModule, size: int) -> str:
    images = [torch.randn(2, 3, size - 64, size - 32), torch.randn(1, 3, size, size)]
    dynamic = result_of(model, images[0]) is not None
    if not dynamic:
        images[0] = torch.randn(2, 3, size, size)
    file = io.BytesIO()
    spec = "f32[B,3,H,W]" if dynamic else f"f32[B,3,{size},{size}]"
    summary = shapeprop.export_specs(model, [spec], file, opset_version=18)
    checked, analysis = shapeprop.verify(model, file.getvalue(), summary), summary.analysis
    if run := checked.failure:
        return f"verify fails: {run.values} values at {run.sizes}: {run.detail}; {run.origin}"
    if checked.status != "passed":
        return f"verify is inconclusive: {checked.gaps or checked.runs[0].detail}"
    if dynamic and analysis.accepts(B=1, H=97, W=75):
        images.append(torch.randn(1, 3, 97, 75))

    proto = onnx.load_from_string(file.getvalue())
    proto.graph.output.extend(proto.graph.value_info)
    claims = [
        [dim.dim_param or dim.dim_value for dim in output.type.tensor_type.shape.dim]
        for output in proto.graph.output
    ]
    del proto.graph.value_info[:]
    for output in proto.graph.output:
        output.ClearField("type")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    for image in images:
        sizes = dict(zip("BCHW", image.shape, strict=True))
        sizes = {name: sizes[name] for name in analysis.symbols}
        arrays = session.run(None, {session.get_inputs()[0].name: image.numpy()})
        for claim, array in zip(claims, arrays, strict=True):
            dims = [analysis.evaluate(dim, **sizes) for dim in claim]
            if any(d not in (None, s) for d, s in zip(dims, np.shape(array), strict=False)):
                return f"wrong shape: {claim} ran as {array.shape}"
        want = result_of(model, image)
        if want is None:
            return f"wrong: accepts {sizes}, at which the model fails"
        if not np.allclose(want, arrays[0], 1e-3, 1e-3 * np.abs(want).max(), equal_nan=True):
            return f"differs at {sizes}"
    return f"verified: {spec}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="families, such as timm.resnet; all by default")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take each Nth family")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    counts: Counter[str] = Counter()
    for family, members in islice(families(), 0, None, args.every):
        if args.only and family not in args.only:
            continue
        start, found = time.perf_counter(), smallest_scripted(members)
        try:
            outcome = check(*found[1:]) if found else "not scriptable"
        except Exception as error:  # One model's failure is a result.
            outcome = f"failed: {type(error).__name__}: {' '.join(str(error).split())[:400]}"
        counts[re.split(":| at ", outcome)[0]] += 1
        name, seconds = found[0] if found else "", time.perf_counter() - start
        print(f"{family:30} {name:32} {seconds:5.1f} s  {outcome}", flush=True)
    tried = counts.total() - counts["not scriptable"]
    print(f"verified {counts['verified']}/{tried}; {dict(counts)}")
    raise SystemExit(counts["verified"] < tried)


if __name__ == "__main__":
    main()
