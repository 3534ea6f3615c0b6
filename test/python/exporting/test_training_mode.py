"""An export for inference is not a training graph, unless the model asks for that."""

import io

import onnx
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.ops import StochasticDepth

import shapeprop

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EXAMPLE = torch.ones(3, 4, 4)
TRAIN_DIFFERENTLY = {
    "dropout": nn.Dropout,
    "in place": lambda: nn.Dropout(inplace=True),
    "feature": nn.Dropout1d,
    "alpha": nn.AlphaDropout,
    "feature alpha": nn.FeatureAlphaDropout,
    "rrelu": nn.RReLU,
    "batch norm": lambda: nn.BatchNorm1d(4),
    "instance norm": lambda: nn.InstanceNorm1d(4, track_running_stats=True),
    "recurrent": lambda: nn.GRU(4, 4, 2, dropout=0.5),
    "attention": lambda: SelfAttention(0.5),
}
TRAIN_ALIKE = {
    "dropout": lambda: nn.Dropout(0.0),
    "batch norm": lambda: nn.BatchNorm1d(4, track_running_stats=False),
    "instance norm": lambda: nn.InstanceNorm1d(4),
    "recurrent": lambda: nn.GRU(4, 4, 2),
    "attention": lambda: SelfAttention(0.0),
}


class SelfAttention(nn.Module):
    def __init__(self, dropout):
        super().__init__()
        self.attention = nn.MultiheadAttention(4, 2, dropout)

    def forward(self, x):
        return self.attention(x, x, x, need_weights=False)[0]


class AlwaysDrops(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5, training=True)


def traced(layer, training):
    model = nn.Sequential(nn.Linear(4, 4), layer).train(training)
    torch.jit.save(torch.jit.trace(model, EXAMPLE, check_trace=False), saved := io.BytesIO())
    return torch.jit.load(io.BytesIO(saved.getvalue()))


def operators(model, **options):
    shapeprop.export(model, (EXAMPLE,), file := io.BytesIO(), opset_version=18, **options)
    return {node.op_type for node in onnx.load_from_string(file.getvalue()).graph.node}


@pytest.mark.parametrize("name", TRAIN_DIFFERENTLY)
def test_a_trace_made_in_training_mode_is_refused(name):
    model = traced(TRAIN_DIFFERENTLY[name](), training=True)
    for flag in (True, False):
        with pytest.raises(shapeprop.ModelError, match=r"traced in training mode.*eval\(\)"):
            operators(model.train(flag))
    assert "Dropout" not in operators(traced(TRAIN_DIFFERENTLY[name](), training=False))


@pytest.mark.parametrize("name", TRAIN_ALIKE)
def test_a_trace_that_the_mode_does_not_change_exports(name):
    model, file = traced(TRAIN_ALIKE[name](), training=True), io.BytesIO()
    summary = shapeprop.export(model, (EXAMPLE,), file, opset_version=18)
    assert shapeprop.verify(model, file.getvalue(), summary, atol=1e-3).status == "passed"


@pytest.mark.parametrize("mode", ["TRAINING", "PRESERVE"])
def test_a_training_graph_can_be_asked_for(mode):
    training = getattr(torch.onnx.TrainingMode, mode)
    assert "Dropout" in operators(traced(nn.Dropout(), training=True), training=training)


@pytest.mark.parametrize(
    "prepare",
    [lambda layer: layer, torch.jit.script, lambda layer: traced(layer, training=False)],
    ids=["plain", "scripted", "traced"],
)
def test_dropout_that_is_meant_for_inference_stays(prepare):
    assert "Dropout" in operators(prepare(AlwaysDrops()))


class DropsInTraining(nn.Module):
    def forward(self, x):
        return F.dropout(x, 0.5, self.training)


@pytest.mark.parametrize(
    "layer", [DropsInTraining(), StochasticDepth(0.5, "row")], ids=["dropout", "depth"]
)
def test_the_models_own_code_is_judged_by_the_mode_of_its_trace(layer):
    with pytest.raises(shapeprop.ModelError, match="traced in training mode"):
        operators(traced(layer, training=True))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda trace: torch.jit.script(nn.Sequential(trace)),
        lambda trace: torch.jit.trace(lambda x: nn.Dropout()(x), EXAMPLE, check_trace=False),
        lambda trace: torch.jit.freeze(trace.eval()),
    ],
    ids=["in a scripted module", "a function", "frozen"],
)
def test_a_training_trace_is_found_wherever_it_is(wrap):
    with pytest.raises(shapeprop.ModelError, match="traced in training mode"):
        operators(wrap(traced(nn.Dropout(), training=True)))


def test_a_module_may_keep_a_dropout_layer_on():
    class Sampling(nn.Module):
        def forward(self, x):
            return nn.Dropout()(x)

    assert "Dropout" in operators(Sampling())
