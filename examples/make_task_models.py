"""Save the models of the manual's task pages in the working folder."""

import warnings

import torch
from torch import Tensor, nn


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Conv2d(3, 8, 5, stride=2)
        self.head = nn.Linear(8, 10)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(image).relu()
        return self.head(features.mean([2, 3])), features


class Covariance(nn.Module):
    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        covariance = x.t() @ x
        return covariance, torch.linalg.ldl_factor(covariance)[0]


class Pooling(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        batch, length = int(x.size(0)), int(x.size(1))
        return x.view(batch, length, 2, 4).sum(1) / length


class RunningSum(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(4))

    def forward(self, x: Tensor) -> Tensor:
        self.total += x.sum(0)
        return self.total * 2

    @torch.jit.export
    def extend(self, x: Tensor, cache: Tensor) -> tuple[Tensor, Tensor]:
        cache = torch.cat([cache, x])
        return cache.sum(0), cache


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.jit.trace(Classifier().eval(), torch.ones(2, 3, 32, 40)).save("classifier.pt")
    torch.jit.script(Covariance()).save("covariance.pt")
    torch.jit.trace(Pooling(), torch.ones(5, 11, 8)).save("baked.pt")
    torch.jit.trace(Pooling(), torch.ones(3, 7, 8)).save("baked_again.pt")
    torch.jit.script(RunningSum()).save("running_sum.pt")
