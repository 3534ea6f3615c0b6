"""Scripted models of real libraries, with random weights but for silero-vad's.

They need the packages torchaudio, torch_geometric and silero-vad, and no download.
"""

import io
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import distribution
from typing import Any

import torch
from torch import Tensor, nn

import shapeprop


@dataclass
class Subject:
    model: Any
    specs: list[str]
    options: dict[str, Any] = field(default_factory=dict)
    #: For inputs whose values must fit each other.
    example: tuple[Any, ...] | None = None


def emformer() -> Subject:
    from torchaudio.models import Emformer

    model = Emformer(
        16, 2, 32, 2, 4, left_context_length=6, right_context_length=2, max_memory_size=2
    )
    state = "[f32[2,B,16],f32[6,B,16],f32[6,B,16],i32[1,B]]"
    chunk, lengths = torch.randn(3, 6, 16), torch.full([3], 6)
    example = chunk, lengths, model.eval().infer(chunk, lengths)[2]
    specs = ["f32[B,6,16]", "i64[B]", f"[{state},{state}]"]
    return Subject(torch.jit.script(model), specs, {"method": "infer"}, example)


def tacotron(dropout: bool) -> Subject:
    from torchaudio.models import Tacotron2

    widths = dict.fromkeys(
        ["symbol_embedding_dim", "encoder_embedding_dim", "decoder_rnn_dim", "attention_rnn_dim",
         "attention_hidden_dim", "prenet_dim", "postnet_embedding_dim"], 16)  # fmt: skip
    model = Tacotron2(n_mels=8, decoder_max_step=300, **widths).eval()
    if not dropout:
        # Its own dropout is always on. Without it, all the steps can be compared.
        model.decoder.prenet = nn.Sequential(*model.decoder.prenet.layers)
        nn.init.constant_(model.decoder.gate_layer.bias, -9)
    return Subject(torch.jit.script(model), ["i64[B,T]"], {"method": "infer"})


def deltas() -> Subject:
    from torchaudio.transforms import ComputeDeltas

    return Subject(torch.jit.script(ComputeDeltas()), ["f32[B,F,T]"])


def demucs() -> Subject:
    from torchaudio.models import HDemucs

    model = HDemucs(["voice", "rest"], channels=4, nfft=1024, depth=5, norm_groups=2).eval()
    return Subject(torch.jit.trace(model, torch.randn(2, 2, 4096)), ["f32[B,2,4096]"])


def sage() -> Subject:
    from torch_geometric.nn import SAGEConv, global_mean_pool

    class Classifier(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.first, self.second = SAGEConv(4, 8), SAGEConv(8, 3)

        def forward(self, x: Tensor, edges: Tensor, graph: Tensor) -> Tensor:
            return global_mean_pool(self.second(self.first(x, edges).relu(), edges), graph)

    return Subject(torch.jit.script(Classifier().eval()), ["f32[N,4]", "i64[2,E]", "i64[N]"])


def silero() -> Subject:
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad.jit")
    example = torch.randn(2, 1500) / 10, 16000
    return Subject(
        torch.jit.load(str(path)), ["f32[B,N]", "16000"], {"method": "audio_forward"}, example
    )


def optimized_mobilenet() -> Subject:
    import torchvision

    model = torch.jit.script(torchvision.models.mobilenet_v3_small().eval())
    return Subject(torch.jit.optimize_for_inference(model), ["f32[B,3,H,W]"])


LIBRARY_MODELS: dict[str, Callable[[], Subject]] = {
    "torchaudio Emformer.infer": emformer,
    "torchaudio Tacotron2.infer": partial(tacotron, dropout=True),
    "torchaudio Tacotron2, no dropout": partial(tacotron, dropout=False),
    "torchaudio ComputeDeltas": deltas,
    "torchaudio HDemucs": demucs,
    "torch_geometric SAGEConv": sage,
    "silero-vad audio_forward": silero,
    "optimize_for_inference": optimized_mobilenet,
}


def check_library_model(name: str) -> str:
    subject, file = LIBRARY_MODELS[name](), io.BytesIO()
    summary = shapeprop.export_specs(subject.model, subject.specs, file, **subject.options)
    checked = shapeprop.verify(
        subject.model, file.getvalue(), summary, example=subject.example, **subject.options
    )
    details = {run.detail for run in checked.runs}
    # A model that draws random numbers can only be held to its dtypes and shapes.
    is_random = checked.status == "inconclusive" and "Dropout" in summary.operators
    assert checked.status == "passed" or is_random, (checked.failure, checked.gaps, details)
    return f"{sum(summary.operators.values())} nodes, verification {checked.status}"
