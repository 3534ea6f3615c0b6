"""Small models of several kinds, whose exports `mutate_exports.py` puts faults into."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.GroupNorm(2, 8), nn.SiLU())
        self.deep = nn.Sequential(nn.MaxPool2d(3, 2, 1), nn.Conv2d(8, 8, 3, 1, 1), nn.ReLU6())
        self.gate, self.head = nn.Conv2d(8, 8, 1), nn.Conv2d(16, 4, 1)

    def forward(self, image: Tensor) -> Tensor:
        skip = self.down(functional.pad(image, [0, image.size(3) % 2, 0, image.size(2) % 2]))
        deep = self.deep(skip)
        deep = deep * self.gate(deep.mean([2, 3], keepdim=True)).sigmoid()
        up = functional.interpolate(deep, skip.shape[2:], mode="bilinear")
        return self.head(torch.cat([up, skip], 1)).softmax(1)


class TextEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(50, 16), nn.Embedding(512, 16)
        self.attend, self.norm = nn.Linear(16, 48), nn.LayerNorm(16)
        self.feed = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        batch, length = ids.shape
        x = self.words(ids) + self.places(torch.arange(length))
        q, k, v = self.attend(x).view(batch, length, 3, 2, 8).permute(2, 0, 3, 1, 4).unbind(0)
        scores = (q @ k.transpose(2, 3) / 8**0.5).masked_fill(mask[:, None, None] == 0, -1e4)
        x = self.norm(x + (scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, 16))
        x = x + self.feed(x)
        return x, (x * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class Recognizer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.frames, self.head = nn.Conv1d(1, 8, 40, 16), nn.Linear(12, 5)
        self.recurrent = nn.LSTM(8, 6, batch_first=True, bidirectional=True)

    def forward(self, audio: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        audio = audio * (torch.arange(audio.size(1)) < lengths[:, None])
        energy = (self.frames(audio[:, None]).square() + 0.01).log().transpose(1, 2)
        return self.head(self.recurrent(energy)[0]).log_softmax(-1), (lengths + 15) // 16


class BoxHead(nn.Module):
    """Pixels and scores in one tensor."""

    def __init__(self) -> None:
        super().__init__()
        self.cells = nn.Conv2d(3, 7, 4, 4)

    def forward(self, image: Tensor) -> Tensor:
        cells = self.cells(image).permute(0, 2, 3, 1).sigmoid()
        rows, columns = torch.meshgrid(
            torch.arange(cells.size(1)), torch.arange(cells.size(2)), indexing="ij"
        )
        centres = (cells[..., :2] * 2 - 0.5 + torch.stack([columns, rows], -1)) * 32
        sides = (cells[..., 2:4] * 2) ** 2 * 100
        return torch.cat([centres, sides, cells[..., 4:5] * cells[..., 5:]], -1).flatten(1, 2)


class Windows(nn.Module):
    """It branches and loops on its length."""

    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Linear(4, 4)

    def forward(self, x: Tensor) -> Tensor:
        if x.size(1) > 100:
            x = x[:, ::2] * 2
        if x.size(1) % 4 != 0:
            x = functional.pad(x, [0, 0, 0, 4 - x.size(1) % 4], value=0.5)
        windows = x.reshape(x.size(0), -1, 4, 4).roll(1, 2).amax(2)
        state = windows[:, 0]
        for step in range(1, windows.size(1)):
            state = 0.9 * state + self.mix(windows[:, step]).tanh()
        return state


def _scripted(
    kind: type[nn.Module], *specs: str
) -> Callable[[], tuple[torch.jit.ScriptModule, list[str]]]:
    def build() -> tuple[torch.jit.ScriptModule, list[str]]:
        torch.manual_seed(0)
        return torch.jit.script(kind().eval()), list(specs)

    return build


SUBJECTS = {
    "segmenter": _scripted(Segmenter, "f32[B,3,H,W]"),
    "text_encoder": _scripted(TextEncoder, "i64[B,T]", "i64[B,T]"),
    "recognizer": _scripted(Recognizer, "f32[B,N]", "i64[B]"),
    "box_head": _scripted(BoxHead, "f32[B,3,H,W]"),
    "windows": _scripted(Windows, "f32[B,T,4]"),
}
