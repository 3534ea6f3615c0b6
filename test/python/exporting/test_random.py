"""Random operators draw from the distributions that torch does."""

import io

import claims
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from exported import script

import shapeprop

ROWS = 20000


def draws(source, x, spec="f32[N,C]"):
    """What the file gives, and what torch does."""
    model, file = script(source), io.BytesIO()
    shapeprop.export_specs(model, [spec], file, opset_version=18)
    proto = onnx.load_from_string(file.getvalue())
    # Nodes get consecutive seeds, whose streams are visibly related if those are small.
    onnxruntime.set_seed(987654321)
    torch.manual_seed(1)
    (got,) = claims.run(proto, {proto.graph.input[0].name: x.numpy()}, optimize=True).values()
    want = model(x).numpy()
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    return got, want


def assert_same_distribution(got, want):
    """By the Kolmogorov-Smirnov distance, which chance puts above the limit once in 10**5."""
    got, want = (np.sort(each.astype(np.float64).round(5), None) for each in (got, want))
    points = np.concatenate([got, want])
    distance = np.abs(got.searchsorted(points, "right") - want.searchsorted(points, "right")).max()
    assert distance < 3.5 * got.size**0.5


@pytest.mark.parametrize(
    "source",
    [
        "torch.feature_dropout(x.unsqueeze(2).repeat(1, 1, 2), 0.3, True).sum(2)",
        "torch.feature_dropout(x, 1.0, True)",
        "torch.alpha_dropout(x, 0.3, True)",
        "torch.feature_alpha_dropout(x.unsqueeze(2).repeat(1, 1, 2), 0.3, True).sum(2)",
        "torch.native_dropout(x, 0.3, True)[0]",
        "torch.native_dropout(x, 0.3, True)[1]",
        "torch.rrelu(x - 2, 0.1, 0.4, True)",
        "torch.rrelu(x - 2, 0.1, 0.4, False)",
        "torch.normal(x, 2.0)",
        "torch.normal(1.0, x)",
        "torch.normal(x[:1], x)",
        "torch.normal(1.0, 2.0, x.size())",
        "torch.empty_like(x).normal_(2.0, 3.0)",
        "torch.empty_like(x).uniform_(-1.0, 3.0)",
        "torch.empty_like(x).uniform_() - torch.empty_like(x).uniform_()",
        "torch.empty_like(x).double().exponential_(2.0)",
        "torch.empty_like(x).exponential_(2.0)",
        "torch.empty_like(x).cauchy_(1.0, 2.0)",
        "torch.empty_like(x).geometric_(0.2)",
        "torch.empty_like(x).log_normal_(0.5, 0.7)",
        "torch.empty_like(x).random_()",
        "torch.empty_like(x).random_(7)",
        "torch.empty_like(x).random_(-3, 4)",
        "torch.zeros_like(x).long().random_()",
        "torch.zeros_like(x).long().random_() % 4",
        "torch.zeros_like(x).to(torch.uint8).random_()",
        "torch.randint(5, x.size())",
        "torch.randint(-4, x.size(1), x.size())",
        "torch.randint_like(x, 2, 9)",
        "torch.randperm(x.size(0)) - torch.arange(x.size(0))",
        "torch.multinomial(x, 2)[:, 0]",
        "torch.multinomial(x, 3)[:, 2]",
        "torch.multinomial(x, 6, True)",
        "torch.multinomial(x[0], x.size(0), True)",
        "F.gumbel_softmax(x)",
        "torch.rand(x.size(), dtype=torch.cfloat).angle()",
        "torch.randn(x.size(), dtype=torch.cfloat).abs()",
    ],
)
def test_the_distribution_is_that_of_torch(source):
    assert_same_distribution(*draws(source, torch.tensor([1.0, 0, 3, 0.5]).repeat(ROWS, 1)))


def test_a_permutation_holds_each_index_once():
    got, _ = draws("torch.randperm(x.size(0))", torch.zeros(100, 1))
    assert sorted(got) == list(range(100))


@pytest.mark.parametrize("replacement", [False, True])
def test_a_class_without_weight_is_never_drawn(replacement):
    weights = torch.tensor([0, 1e-20, 0, 3e-20, 0]).repeat(ROWS, 1)
    got, _ = draws(f"torch.multinomial(x, 2, {replacement})", weights)
    assert set(got.flat) == {1, 3}
