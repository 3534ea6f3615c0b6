"""Norms and variances stay accurate when the mean dwarfs the spread, and on flat inputs."""

import copy
import io

import onnx
import onnxruntime
import pytest
import torch
from exported import script
from torch import nn

import shapeprop

pytestmark = pytest.mark.filterwarnings("error:ONNX export mode is set to")

IMAGE, SIZES = "[B,4,H,64]", [(2, 4, 30, 64), (1, 4, 7, 64)]


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.project, self.second = (
            nn.LayerNorm(64),
            nn.Linear(64, 64),
            nn.LayerNorm(64),
        )

    def forward(self, x):
        return self.second(x + self.project(self.first(x)))


LAYERS = {
    "group": lambda: nn.GroupNorm(2, 4),
    "group, plain": lambda: nn.GroupNorm(4, 4, affine=False),
    "instance": lambda: nn.InstanceNorm2d(4, affine=True),
    "instance, running": lambda: nn.InstanceNorm2d(4, track_running_stats=True),
    "batch": lambda: nn.BatchNorm2d(4, track_running_stats=False),
    "layer": lambda: nn.LayerNorm(64),
    "layer, residual": Residual,
    "rms": lambda: nn.RMSNorm(64),
    "local response": lambda: nn.LocalResponseNorm(3),
}
FUNCTIONS = [
    "torch.layer_norm(x, x.size()[1:])",
    "torch.layer_norm(x, x.size()[2:], x[0, 0].cos(), x[0, 1].sin())",
    "F.instance_norm(x.transpose(1, 2))",
    "F.group_norm(x.transpose(1, 2), 1, x[0, 0, :, 0].cos())",
    "x.var([2, 3])",
    "x.std(0, correction=0)",
    "torch.var_mean(x, [0, 2], correction=2)[0]",
    "torch.std_mean(x)[0]",
    "torch.stack(torch.std_mean(x, [-1, 1], True, True))",
]


def layer(name):
    torch.manual_seed(0)
    module = LAYERS[name]().eval()
    for parameter in module.parameters():
        nn.init.uniform_(parameter, -1, 1)
    return module


def file_of(model, spec, opset=18, **options):
    shapeprop.export_specs(model, [spec], file := io.BytesIO(), opset_version=opset, **options)
    return file.getvalue()


def assert_accurate(file, in_float64, inputs, tolerance=2e-3):
    session = onnxruntime.InferenceSession(file)
    for x in inputs:
        (got,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
        wanted = in_float64(x.double()).detach()
        torch.testing.assert_close(
            torch.tensor(got).double(), wanted, rtol=tolerance, atol=tolerance
        )


def hard_inputs(sizes):
    torch.manual_seed(0)
    for size in sizes:
        yield from (torch.randn(size), 300 + torch.randn(size), torch.full(size, 200.1))


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer(name, opset):
    module = layer(name)
    file = file_of(torch.jit.script(module), f"f32{IMAGE}", opset)
    assert_accurate(file, copy.deepcopy(module).double(), hard_inputs(SIZES))


@pytest.mark.parametrize("opset", [9, 13, 14, 17, 20])
@pytest.mark.parametrize("name", ["group", "instance", "batch", "layer"])
def test_fixed_sizes(name, opset):
    module = layer(name)
    file = file_of(torch.jit.script(module), "f32[2,4,30,64]", opset)
    assert_accurate(file, copy.deepcopy(module).double(), hard_inputs(SIZES[:1]))


@pytest.mark.parametrize("source", FUNCTIONS)
def test_a_function(source):
    function = script(source)
    assert_accurate(file_of(function, f"f32{IMAGE}"), function, hard_inputs(SIZES))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 1e-2), (torch.float64, 1e-6)])
@pytest.mark.parametrize("name", ["group", "instance", "batch", "layer"])
def test_other_dtypes(name, dtype, tolerance):
    module = layer(name).to(dtype)
    file = file_of(torch.jit.script(module), f"{dtype}{IMAGE}")
    inputs = (x.to(dtype) for x in hard_inputs(SIZES))
    assert_accurate(file, copy.deepcopy(module).double(), inputs, tolerance)


@pytest.mark.parametrize("name", ["group", "instance", "layer"])
def test_an_empty_batch(name):
    module = layer(name)
    file = file_of(torch.jit.script(module), f"f32{IMAGE}", ranges={"B": (0, 8)})
    (got,) = onnxruntime.InferenceSession(file).run(
        None, {"input": torch.ones(0, 4, 3, 64).numpy()}
    )
    assert got.shape == (0, 4, 3, 64)


def test_the_variance_of_nothing_is_nan():
    function = script("x.var(0), x.std(correction=0), torch.var_mean(x, 0, False)")
    file = file_of(function, "f32[B,3]", ranges={"B": (0, 8)})
    got = onnxruntime.InferenceSession(file).run(None, {"x": torch.ones(0, 3).numpy()})
    assert [torch.tensor(each).isnan().all() for each in got] == [True] * 4


def test_a_layer_norm_between_learned_layers_stays_one_node():
    model = torch.jit.script(nn.Sequential(nn.Linear(64, 64), Residual()))
    nodes = onnx.load_from_string(file_of(model, "f32[B,64]")).graph.node
    operators = [node.op_type for node in nodes]
    assert operators.count("LayerNormalization") == 2
    assert "Sub" not in operators
