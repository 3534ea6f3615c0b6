"""Take pretrained models from the Hugging Face hub to ONNX, as a user would.

Each is traced at one size, saved, and exported and verified by the command. The file must pass the
full ONNX checker, load in ONNX Runtime with all optimisations and no warning, and match the Python
model at other sizes, in its values and in the shapes that it declares. The scripted models
of library_models.py are exported and verified too.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from library_models import LIBRARY_MODELS, check_library_model
from torch import Tensor

Sizes = dict[str, int]


@dataclass
class Case:
    """`call` runs the model on one tensor for each spec. The first sizes are those of the trace."""

    loader: Any
    call: Callable[..., tuple[Tensor, ...]]
    specs: list[str]
    sizes: list[Sizes]
    options: list[str] = field(default_factory=list)
    #: What the declared shape of the last output must be.
    last_shape: list[int | str] | None = None


def causal(ids: Tensor, mask: Tensor) -> Tensor:
    """transformers would build this with vmap, which torch.jit.trace cannot follow."""
    keys = torch.arange(mask.size(1))
    queries = torch.arange(mask.size(1) - ids.size(1), mask.size(1))
    seen = (keys <= queries[:, None]) & mask.bool()[:, None, None]
    return torch.where(seen, 0.0, torch.finfo().min)


def transcribe(model: Any, audio: Tensor, ids: Tensor) -> tuple[Tensor, ...]:
    mask = causal(ids, torch.ones_like(ids))
    return (model(audio, None, ids, mask, use_cache=False).logits,)


def with_cache(model: Any, ids: Tensor, mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
    cache = transformers.DynamicCache.from_legacy_cache(
        tuple(zip(past[::2], past[1::2], strict=True))
    )
    result = model(ids, attention_mask=causal(ids, mask), past_key_values=cache, use_cache=True)
    return result.logits, *(
        part for layer in result.past_key_values.to_legacy_cache() for part in layer
    )


CASES = {
    "distilbert/distilbert-base-uncased": Case(
        transformers.AutoModel,
        lambda model, ids, mask: (model(ids, mask).last_hidden_state,),
        ["ids:i64[B,T]", "mask:i64[B,T]"],
        [{"B": 2, "T": 11}, {"B": 1, "T": 1}, {"B": 3, "T": 40}, {"B": 1, "T": 512}],
        last_shape=["B", "T", 768],
    ),
    "distilbert/distilgpt2": Case(
        transformers.AutoModelForCausalLM,
        with_cache,
        ["ids:i64[B,T]", "mask:i64[B,P+T]", *(f"past{i}:f32[B,12,P,64]" for i in range(12))],
        [
            {"B": 2, "T": 5, "P": 7},
            {"B": 1, "T": 9, "P": 0},
            {"B": 1, "T": 1, "P": 30},
            {"B": 3, "T": 4, "P": 2},
        ],
        ["--range", "P=0..1023"],
        ["B", 12, "P + T", 64],
    ),
    "google-t5/t5-small": Case(
        transformers.AutoModelForSeq2SeqLM,
        lambda model, ids, mask, target: (model(ids, mask, target, use_cache=False).logits,),
        ["ids:i64[B,S]", "mask:i64[B,S]", "target:i64[B,T]"],
        [
            {"B": 2, "S": 11, "T": 5},
            {"B": 1, "S": 1, "T": 1},
            {"B": 3, "S": 200, "T": 17},
            {"B": 1, "S": 6, "T": 40},
        ],
        last_shape=["B", "T", 32128],
    ),
    "openai/whisper-tiny": Case(
        transformers.AutoModelForSpeechSeq2Seq,
        transcribe,
        ["audio:f32[B,80,3000]", "ids:i64[B,T]"],
        [{"B": 2, "T": 5}, {"B": 1, "T": 1}, {"B": 1, "T": 33}, {"B": 3, "T": 2}],
        last_shape=["B", "T", 51865],
    ),
    "facebook/wav2vec2-base-960h": Case(
        transformers.AutoModelForCTC,
        lambda model, audio: (model(audio).logits,),
        ["audio:f32[B,N]"],
        [{"B": 2, "N": 4000}, {"B": 1, "N": 400}, {"B": 1, "N": 16001}, {"B": 3, "N": 7919}],
        last_shape=["B", "(N - 80)//320", 32],
    ),
    "facebook/detr-resnet-50": Case(
        transformers.AutoModelForObjectDetection,
        lambda model, image: model(image, return_dict=False)[:2],
        ["image:f32[B,3,H,W]"],
        [
            {"B": 2, "H": 96, "W": 160},
            {"B": 1, "H": 200, "W": 133},
            {"B": 3, "H": 65, "W": 64},
            {"B": 1, "H": 31, "W": 300},
        ],
        last_shape=["B", 100, 4],
    ),
}
ANNOTATED = "Xenova/all-MiniLM-L6-v2"


class Wrapper(torch.nn.Module):
    def __init__(self, name: str, case: Case) -> None:
        super().__init__()
        self.model, self.call = case.loader.from_pretrained(name), case.call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.call(self.model, *inputs)


def evaluate(dim: int | str, sizes: Sizes) -> int:
    return int(eval(str(dim), {"Min": min, "Max": max}, sizes))


def inputs_for(specs: list[str], sizes: Sizes) -> dict[str, Tensor]:
    inputs = {}
    for spec in specs:
        name, dtype, *dims = re.findall(r"[^:\[\],]+", spec)
        shape = [evaluate(dim, sizes) for dim in dims]
        inputs[name] = torch.randn(shape) if dtype == "f32" else torch.randint(1, 1000, shape)
        if "mask" in name:  # The last row is padded.
            inputs[name].fill_(1)[-1, shape[1] // 2 + 1 :] = 0
        if name == "token_type_ids":
            inputs[name] %= 2
    return inputs


def shapeprop(*arguments: str | Path) -> None:
    done = subprocess.run(
        [sys.executable, "-m", "shapeprop", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stderr, end="")


@contextmanager
def no_runtime_warning() -> Iterator[None]:
    """ONNX Runtime logs from C++, straight to the file descriptor."""
    with tempfile.TemporaryFile("w+") as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
        log.seek(0)
        assert not (text := log.read()), text


def declared(value: onnx.ValueInfoProto) -> list[int | str]:
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def check_file(
    path: Path,
    specs: list[str],
    all_sizes: list[Sizes],
    reference: Callable[[dict[str, Tensor]], Any],
) -> str:
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    names = {*all_sizes[0], "Min", "Max"}
    for value in graph.value_info:
        dims = value.type.tensor_type.shape.dim
        assert value.type.tensor_type.HasField("shape"), f"{value.name} has no rank"
        assert all(dim.WhichOneof("value") for dim in dims), f"{value.name} has an unknown dim"
        assert set(re.findall(r"[a-zA-Z]\w*", " ".join(d.dim_param for d in dims))) <= names, value
    worst = 0.0
    with no_runtime_warning():
        session = onnxruntime.InferenceSession(path)
        for sizes in all_sizes:
            inputs = inputs_for(specs, sizes)
            feed = {port.name: inputs[port.name].numpy() for port in graph.input}
            for port, got, want in zip(
                graph.output, session.run(None, feed), reference(inputs), strict=True
            ):
                assert (
                    [evaluate(dim, sizes) for dim in declared(port)]
                    == list(want.shape)
                    == list(got.shape)
                )
                worst = max(worst, np.abs(got - np.asarray(want)).max() / np.abs(got).max())
    assert worst < 1e-3, f"differs by {worst:.2g} of the largest value"
    return f"{len(graph.node)} nodes, every shape exact, within {worst:.1e} of the largest value"


def check_export(name: str, folder: Path) -> str:
    case = CASES[name]
    model = Wrapper(name, case).eval()
    example = inputs_for(case.specs, case.sizes[0])
    torch.jit.trace(model, tuple(example.values()), check_trace=False).save(folder / "model.pt")
    specs = [f"--input={spec.partition(':')[2]}" for spec in case.specs]
    target = folder / "model.onnx"
    options = [*specs, *case.options, "--verify", "--input-names", *example]
    shapeprop("export", folder / "model.pt", target, *options)
    last = declared(onnx.load(target).graph.output[-1])
    assert last == case.last_shape, last
    return check_file(target, case.specs, case.sizes[1:], lambda inputs: model(*inputs.values()))


def check_annotate(folder: Path) -> str:
    source = huggingface_hub.hf_hub_download(ANNOTATED, "onnx/model.onnx")
    shapeprop("annotate", source, folder / "model.onnx")
    original = onnxruntime.InferenceSession(source)
    specs = [f"{port.name}:i64[batch_size,sequence_length]" for port in original.get_inputs()]

    def reference(inputs: dict[str, Tensor]) -> Any:
        return original.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})

    sizes = [{"batch_size": b, "sequence_length": t} for b, t in [(1, 1), (2, 17), (3, 512)]]
    return check_file(folder / "model.onnx", specs, sizes, reference)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="parts of model names; all by default")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    torch.set_grad_enabled(False)
    names = [
        name
        for name in [*CASES, ANNOTATED, *LIBRARY_MODELS]
        if not args.only or any(part in name for part in args.only)
    ]
    passed = 0
    for name in names:
        torch.manual_seed(0)
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            try:
                outcome = (
                    check_export(name, Path(folder))
                    if name in CASES
                    else check_library_model(name)
                    if name in LIBRARY_MODELS
                    else check_annotate(Path(folder))
                )
                passed += 1
            except Exception as error:  # One model's failure is a result.
                outcome = f"FAILED: {type(error).__name__}: {str(error)[:1500]}"
        print(f"{name:36} {time.perf_counter() - start:4.0f} s  {outcome}", flush=True)
    print(f"passed {passed}/{len(names)}")
    raise SystemExit(not names or passed < len(names))


if __name__ == "__main__":
    main()
