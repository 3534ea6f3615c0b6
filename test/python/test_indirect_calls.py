"""Calls through an interface, which only Python's compiler can write."""

import io

import pytest
import torch
from torch import Tensor, nn

import shapeprop


@torch.jit.interface
class Layer(nn.Module):
    def forward(self, input: Tensor) -> Tensor:
        pass


class Chain(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(2, 3), nn.Linear(3, 5), nn.Linear(5, 7)])

    def forward(self, x: Tensor, start: int, stop: int):
        for i in range(start, stop):
            layer: Layer = self.layers[i]
            x = layer.forward(x)
        return x


class Heads(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleDict({"tag": nn.Linear(2, 3), "score": nn.Linear(2, 1)})

    def forward(self, x: Tensor, name: str):
        head: Layer = self.heads[name]
        return head.forward(x)


class Plugged(nn.Module):
    layer: Layer

    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 3)

    def forward(self, x: Tensor):
        return self.layer.forward(x)


class Swapped(Plugged):
    layer: Layer
    spare: Layer

    def __init__(self):
        super().__init__()
        self.spare = nn.Linear(2, 5)

    @torch.jit.export
    def swap(self):
        self.layer = self.spare


def reloaded(model):
    return torch.jit.load(io.BytesIO(torch.jit.script(model).save_to_buffer()))


@pytest.mark.parametrize("prepare", [torch.jit.script, reloaded])
@pytest.mark.parametrize(
    ("model", "arguments"),
    [(Chain, (0, 3)), (Chain, (0, 2)), (Heads, ("score",)), (Plugged, ())],
)
def test_the_callee_is_followed(prepare, model, arguments):
    model = prepare(model())
    analysis = shapeprop.analyze(model, ["f32[B,2]", *map(repr, arguments)])
    assert analysis.outputs[0].shape == ("B", model(torch.ones(4, 2), *arguments).size(1))
    assert analysis.accepts(B=4) is True


def test_an_index_that_is_an_input_must_name_a_layer_that_fits():
    analysis = shapeprop.analyze(torch.jit.script(Chain()), ["f32[B,3]", "I", "I + 1"])
    assert analysis.outputs[0].shape == ("B", 5)
    assert [analysis.accepts(B=1, I=index) for index in (1, 2, 3)] == [True, False, False]


def test_a_module_that_a_method_replaces_is_not_assumed():
    model = torch.jit.script(Swapped())
    analysis = shapeprop.analyze(model, ["f32[B,2]"])
    model.swap()
    assert model(torch.ones(4, 2)).shape == (4, 5)
    assert analysis.outputs[0].shape is None
