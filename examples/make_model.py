"""Save a small scripted model: python examples/make_model.py OUT.pt

It holds what troubles the stock exporter: sizes from run-time arithmetic, an assert, a dict result,
slice assignment, and adaptive pooling of a dynamic size.
"""

import sys

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PatchEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 2, 1), nn.GroupNorm(4, 16), nn.ReLU())
        self.project = nn.Linear(16 * 4, 32)

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        assert image.size(2) % 4 == 0 and image.size(3) % 4 == 0, "sizes must be multiples of 4"
        features = self.stem(image)
        batch, channels, height, width = features.shape
        patches = features.view(batch, channels, height // 2, 2, width // 2, 2)
        tokens = self.project(patches.permute(0, 2, 4, 1, 3, 5).reshape(batch, -1, channels * 4))
        tokens[:, 0] = tokens.mean(1)
        return {"tokens": tokens, "summary": F.adaptive_avg_pool2d(features, (3, 3))}


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.jit.script(PatchEncoder().eval()).save(sys.argv[1])
