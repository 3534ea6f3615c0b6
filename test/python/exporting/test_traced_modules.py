"""What export does with a Python module: it checks the trace, and leaves the module as it was."""

import copy
import io
import math
import random
import secrets
import warnings

import claims
import numpy as np
import onnx
import pytest
import torch
from exported import assert_matches
from torch import nn
from torch.nn import functional as F

import shapeprop


class Call(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def export(model, *args, axes=None, **options):
    """Returns the file, and the text of our warnings."""
    file = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        shapeprop.export(
            model if isinstance(model, nn.Module) else Call(model),
            args,
            file,
            **{"input_names": ["x"], "dynamic_axes": {"x": axes} if axes else {}} | options,
        )
    said = [str(entry.message) for entry in caught if entry.category is shapeprop.ShapeWarning]
    return onnx.load_from_string(file.getvalue()), "\n".join(said)


def padded_to_odd(x):
    return F.max_pool1d(F.pad(x, [0, 2 * math.ceil(x.shape[1] / 2) + 1 - x.shape[1]]), 3, 2)


BAKED = {
    "loop": lambda x: torch.stack([x[:, i].exp() for i in range(x.size(1))]),
    "a table of no known pattern": lambda x: x * torch.from_numpy(np.hanning(int(x.size(1)))),
    "a divisor of no known form": lambda x: x / math.cos(int(x.size(1))),
    "branch on a large size": lambda x: x * 2 if x.size(1) > 3000 else x + 1,
    "branch on a derived size": lambda x: x * 2 if x.size(1) // 7 == 40 else x + 1,
    "branch on size 1": lambda x: x * 2 if int(x.size(1)) == 1 else x + 1,
    "limit in Python": lambda x: x * 2 if int(x.size(1)) > 500 else x + 1,
    "in a submodule": nn.Sequential(nn.Sequential(Call(lambda x: x * 2 if x.size(1) > 99 else -x))),
    "random too": lambda x: torch.rand_like(x) * random.random() / math.cos(int(x.size(1))),
    "a cap": lambda x: x / min(int(x.size(1)), 100),
}


@pytest.mark.parametrize("name", BAKED)
def test_a_baked_dim_is_fixed_and_the_others_are_not(name):
    proto, said = export(BAKED[name], torch.zeros(2, 14), axes={0: "B", 1: "T"})
    assert claims.dims(proto.graph.input[0]) == ["B", 14]
    assert "T cannot vary freely" in said
    assert "test_traced_modules.py:" in said


FREED = {
    "divisor": lambda x: x.sum(1) / int(x.size(1)),
    "padding": padded_to_odd,
    "pinned": lambda x: x.reshape(len(x), int(x.size(1)), 1),
    "half": lambda x: x[:, : int(x.size(1)) // 2] * 14,
    "mask": lambda x: x @ torch.from_numpy(np.tri(int(x.size(1)), dtype=np.float32)),
    "assignment": lambda x: (
        x.new_zeros(1, 3).expand(len(x), 3).clone().index_fill(1, torch.tensor(0), 2)
    ),
}


@pytest.mark.parametrize("name", FREED)
def test_a_second_trace_frees_a_baked_dim(name):
    proto, said = export(FREED[name], torch.zeros(2, 14), axes={0: "B", 1: "T"})
    assert (claims.dims(proto.graph.input[0]), said) == (["B", "T"], "")
    for shape in ((1, 9), (5, 40)):
        assert_matches(proto, Call(FREED[name]), torch.randn(shape))


def test_a_baked_dim_is_freed_beside_one_that_cannot_be():
    model = nn.Sequential(Call(lambda x: BAKED["loop"](x).view(-1, len(x))), Call(lambda x: x.t()))
    proto, said = export(model, torch.zeros(2, 14), axes={0: "B", 1: "T"})
    assert claims.dims(proto.graph.input[0]) == ["B", 14]
    assert "T cannot vary freely" in said and "B cannot" not in said
    assert_matches(proto, model, torch.randn(5, 14))


def test_a_saved_trace_is_freed_on_request(tmp_path):
    model = Call(lambda x: x.view(*map(int, x.shape)).sum(1) / int(x.size(1)) + int(x.size(2)))
    path, file = tmp_path / "m.pt", io.BytesIO()
    torch.jit.trace(model, torch.ones(5, 11, 7)).save(path)
    with pytest.warns(shapeprop.ShapeWarning, match="generalize=True"):
        shapeprop.export_specs(path, ["f32[B,T,C]"], io.BytesIO())
    with pytest.warns(shapeprop.ShapeWarning) as said:
        shapeprop.export_specs(path, ["f32[B,T,C]"], file, generalize=True)
    text = "\n".join(str(each.message) for each in said)
    assert "'C' stays 7" in text and "11 -> T" in text
    proto = onnx.load_from_string(file.getvalue())
    assert claims.dims(proto.graph.input[0]) == ["B", "T", 7]
    assert_matches(proto, model, torch.randn(2, 30, 7))


def checked_tokens(x):
    if x.min() < 0 or x.size(1) != 14:
        raise ValueError("no such token")
    return x + 1


FREE = {
    "sizes that flow": lambda x: x.reshape(x.size(1), x.size(0)) / x.size(1),
    "a branch that changes nothing": lambda x: x.t().t() if x.size(1) > 20 else x + 0,
    "random": lambda x: torch.randn(x.shape) + F.dropout(x, 0.5),
    "random in Python": lambda x: x * random.random() * x.size(1),
    "random without a seed": lambda x: x * secrets.randbelow(10**6) * x.size(1),
    "a branch on values": lambda x: x * x.size(1) if x.sum() > 0 else -x,
    "fails on made-up values": checked_tokens,
}


@pytest.mark.parametrize("name", FREE)
def test_a_trace_that_holds_stays_dynamic(name):
    proto, said = export(FREE[name], torch.ones(2, 14), axes={0: "B", 1: "T"})
    assert (claims.dims(proto.graph.input[0]), said) == (["B", "T"], "")


def test_a_promise_keeps_the_dim_dynamic():
    model = Call(lambda x: F.pad(x, [0, 1]) if x.size(1) % 2 else x + 1)
    proto, said = export(model, torch.ones(2, 14), axes={1: "T"}, assume=["T % 2 == 0"])
    assert (claims.dims(proto.graph.input[0]), said) == ([2, "T"], "")
    assert_matches(proto, model, torch.randn(2, 30))


@pytest.mark.parametrize(
    ("model", "refused"),
    [
        (lambda x: x.new_ones(4) if len(x) == 0 else x.sum(0), 0),
        (lambda x: x * 2 if x.size(0) > 2**24 - 9 else x.sin().cos().sin().cos(), 2**24),
    ],
)
def test_a_size_at_which_the_trace_may_not_hold_fails_at_run_time(model, refused):
    proto, _ = export(model, torch.ones(3, 4), axes={0: "N"})
    assert_matches(proto, model, torch.randn(7, 4))
    with pytest.raises(Exception, match="input_sizes_must_be_in_range"):
        claims.run(proto, {"x": torch.ones(refused, 4).numpy()})


def test_a_quantized_module_is_checked_too():
    class Mean(nn.Linear):
        def forward(self, x):
            return self.inner(x).sum(0) / len(x)

    model = Mean(4, 4)
    model.inner = nn.Linear(4, 4)
    quantized = torch.ao.quantization.quantize_dynamic(model, {"inner"})
    proto, _ = export(quantized, torch.ones(3, 4), axes={0: "N"})
    assert claims.dims(proto.graph.input[0]) == [3, 4]


class Merging(nn.Linear):
    """Merges an update into its weight for evaluation, as a LoRA layer does."""

    merged = False

    def train(self, mode=True):
        if self.merged == mode:
            self.weight.data += -0.1 if mode else 0.1
            self.weight.requires_grad_(mode)
            self.merged = not mode
        return super().train(mode)


def test_a_module_that_overrides_train_is_exported_merged_and_left_alone():
    model = nn.Sequential(Merging(4, 4), nn.Dropout().eval())
    before = copy.deepcopy(model)
    proto, _ = export(model, torch.ones(2, 4), axes={0: "B"})
    assert torch.equal(model[0].weight, before[0].weight) and model[0].weight.requires_grad
    assert [module.training for module in model.modules()] == [True, True, False]
    assert not model[0].merged
    assert_matches(proto, before.eval(), torch.randn(3, 4))


TRAINING = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}


def test_a_training_export_leaves_the_statistics_alone():
    model = nn.BatchNorm1d(4)
    export(model, torch.randn(5, 4), axes={0: "B"}, **TRAINING)
    assert model.num_batches_tracked == 0 and not model.running_mean.any()


@pytest.mark.parametrize("compile", [lambda model: model, torch.jit.script])
def test_equal_parameters_stay_apart_in_training(compile):
    model = compile(nn.Sequential(nn.LayerNorm(4), nn.ReLU(), nn.LayerNorm(4)))
    proto, _ = export(model, torch.ones(2, 4), **TRAINING)
    assert {entry.name for entry in proto.graph.initializer} >= set(model.state_dict())


class Stepped(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("steps", torch.tensor([1, 2, 3, 4]))
        self.register_buffer("same", torch.tensor([1, 2, 3, 4]))
        self.register_buffer("gain", torch.tensor(1.0))

    def forward(self, x):
        return x * (self.steps + 1) * self.gain + self.same[1]


@pytest.mark.parametrize("compile", [lambda model: model, torch.jit.script])
def test_buffers_are_inputs_without_export_params(compile):
    proto, _ = export(compile(Stepped()), torch.ones(2, 4), export_params=False)
    other = Stepped()
    other.steps += 3
    other.same *= 5
    other.gain += 1
    feed = {name: value.numpy() for name, value in other.state_dict().items()}
    x = torch.randn(2, 4)
    (result,) = claims.run(proto, feed | {"x": x.numpy()}).values()
    torch.testing.assert_close(torch.tensor(result), other(x))


def test_a_default_name_gives_way_to_the_users():
    proto, _ = export(nn.ReLU(), torch.ones(2), input_names=["output"])
    assert [port.name for port in (*proto.graph.input, *proto.graph.output)] == [
        "output",
        "output_",
    ]


def doubling(module, inputs: tuple[torch.Tensor], output: torch.Tensor):
    return output * 2


def test_a_hook_is_exported_or_refused():
    hooked = nn.ReLU()
    hooked.register_forward_hook(doubling)
    for model in (hooked, torch.jit.script(nn.Sequential(hooked))):
        assert_matches(export(model, torch.ones(2), axes={0: "N"})[0], hooked, torch.randn(5))
    with pytest.raises(shapeprop.ModelError, match="forward hooks"):
        export(torch.jit.script(hooked), torch.ones(2))


def test_a_freed_trace_has_only_the_outputs_of_the_module():
    def model(x):
        assert x.size(0) > 0
        return x.sum(1) / int(x.size(1))

    proto, said = export(model, torch.randn(3, 5), axes={0: "B", 1: "T"})
    assert not said
    assert_matches(proto, model, torch.randn(2, 9))


@pytest.mark.parametrize(
    "alias", [lambda y: y.type_as(y), lambda y: F.dropout(y, 0.5, False), torch.atleast_1d]
)
def test_a_write_through_an_operator_that_returns_its_operand(alias):
    def model(x):
        y = x * 2
        alias(y[0]).fill_(3)
        return y

    assert_matches(export(model, torch.randn(3, 5), axes={1: "T"})[0], model, torch.randn(3, 2))


@pytest.mark.parametrize(
    ("model", "warns"),
    [
        (lambda x: x if x.sum() > 0 else -x, True),
        (lambda x: x / len(x[x > 0]), True),
        (lambda x: x if x.size(0) > 0 else -x, False),
    ],
)
def test_the_tracer_warns_of_a_number_that_python_reads_from_the_data(model, warns):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        shapeprop.export(nn.Sequential(Call(model)), (torch.ones(3, 5),), io.BytesIO())
    assert any(entry.category is torch.jit.TracerWarning for entry in caught) == warns
