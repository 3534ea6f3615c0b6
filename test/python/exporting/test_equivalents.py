"""Operators that the stock exporter lowers wrongly at any size, or not at all."""

import io

import onnx
import pytest
import torch
from exported import assert_matches, exported, reloaded, script
from torch import nn

import shapeprop


@pytest.mark.parametrize(
    "source",
    [
        "x.permute([-1, 0, -2])",
        "x.movedim(-1, 0) + x.movedim([0, -1], [-2, 0]) * x.moveaxis([1, 0], [2, 1])",
        "x[:, :1].masked_select(x[0] > 0)",
        "torch.div(x * 1e30, x.cos(), rounding_mode='trunc')",
        "(x.long().any(), x.long().all(1), x.all(), x.relu().byte().any(-1, True))",
        "(x.long().any([0, -1], True), x.relu().all([0, 1]))",
        "F.softplus(x, 3.0, 0.2) + F.threshold(x, 0.5, -7.0)",
        "F.cosine_similarity(x[:1, :1], x * 1e-6)",
        "F.pairwise_distance(x, x.cos(), 3.0)",
        "(torch.cdist(x, x[:, :2].cos(), 1.0), torch.cdist(x, x.relu(), 0.0))",
        "F.avg_pool2d(x, [4], [2], [2], True)",
        "(torch.avg_pool1d(x, [2], [3], [1], True), torch.avg_pool1d(x, [2], [3], [0], True))",
        "torch.max_pool2d(x, [3], [2], [1], [1])",
        "(x.sinh(), x.cosh(), x.asinh(), (x.abs() + 1).acosh(), (x.tanh() / 2).atanh())",
        "(x.exp2(), x.expm1(), (x * 1e-7).expm1(), x.frac(), x.deg2rad(), x.rad2deg())",
        "(x.long().sin(), (x > 0).exp(), x.long().exp2(), x.long().expm1())",
        "(x.long().floor(), x.int().ceil(), x.long().isnan(), x.long().isfinite())",
        "(torch.atan2(x.long(), x.long() + 9), x.long().logsumexp(1))",
        "((x * 99).long() >> 2, (x * 99).int() >> x.abs().int())",
        "(x.long().softmax(1, torch.float32), x.half().log_softmax(0, torch.float32))",
        "torch.logaddexp(x * 99, x.relu().log())",
        "((x / x.relu()).isneginf(), (1 / x.relu()).isposinf())",
        "(x.fliplr(), x.flipud(), x.relu().argwhere(), x.relu().count_nonzero(1))",
        "(x.diff(2, 1, x[:, :1], x[:, :1]), (x > 0).diff())",
        "x.repeat_interleave((x[0, :, 0] > 0).long() * 2, 1)",
        "x.repeat_interleave(x.abs().long().flatten())",
    ],
)
def test_the_export_computes_the_same(source):
    exported(script(source), "f32[B,H,W]", exact=False)


def test_a_loop_that_the_exporter_makes_up_can_run():
    exported(reloaded(nn.EmbeddingBag(5, 3)), "i64[B,T]", exact=False)


def test_a_split_at_positions_that_are_given_at_run_time():
    model, file = script("torch.tensor_split(x[0], x[1, :2].long())[1]"), io.BytesIO()
    x = torch.tensor([[1.0, 2, 3, 4], [1, 3, 0, 0]])
    shapeprop.export(model, x, file)
    assert_matches(onnx.load_from_string(file.getvalue()), model, x)


def test_a_bag_with_a_padding_index_is_refused():
    with pytest.raises(shapeprop.ModelError, match="padding_idx"):
        exported(reloaded(nn.EmbeddingBag(5, 3, padding_idx=1)), "i64[B,T]")
