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
        "((x * 99).long() >> 2, (x * 99).int() >> x.abs().int() % 8)",
        "(x.long().softmax(1, torch.float32), x.half().log_softmax(0, torch.float32))",
        "torch.logaddexp(x * 99, x.relu().log())",
        "((x / x.relu()).isneginf(), (1 / x.relu()).isposinf())",
        "(x.fliplr(), x.flipud(), x.relu().argwhere(), x.relu().count_nonzero(1))",
        "(x.diff(2, 1, x[:, :1], x[:, :1]), (x > 0).diff())",
        "x.repeat_interleave((x[0, :, 0] > 0).long() * 2, 1)",
        "x.repeat_interleave(x.abs().long().flatten())",
        "(torch.atan2(x.relu(), x.round()), torch.atan2(-x.relu(), x.round()))",
        "(x.round().signbit(), x.sum(None, True), x.mean(None, True))",
        "(x.copysign(x.round()), x.erfc(), x.relu().sinc(), x.sgn(), x.hypot(x * 1e30))",
        "(x.fmax(x.log()), x.log().fmin(x), x.relu().xlogy(x.relu()), x.dist(x.cos(), 3))",
        "(x.log().nansum(1), x.log().nanmean([0, 2], True), x.isclose(x.round(), 0.1, 0.2))",
        "(x.var(1, correction=2.5), torch.std_mean(x, correction=0, keepdim=True), x)",
        "(x.rot90(1, [1, 2]), x.rot90(-1), x.rot90(2), torch.dstack([x[0], x[0]]))",
        "(x.narrow(1, -1, 1), torch.addmv(x[0, :, 0], x[0], x[0, 0], beta=2, alpha=3))",
        "(x[:, : divmod(x.size(1), 3)[1]], x[:, divmod(-x.size(1), 3)[0] :])",
        "(torch.atan2(x / 0, x.cos() / 0), torch.atan2(x * 0, x.log()))",
        "((x.abs() * 2).erfc().log(), (x * 1e-7).log1p(), (x.round() / x.long().abs()).log1p())",
        "((x > 1).byte().isclose((x > 0).byte(), 0.0, 1.0), (x > 1).isclose(x > 0))",
        "((x > 0).cumsum(1), (x > -2).prod(2), (x.abs() * 40).to(0).cumsum(2), (x > 0) + (x < -1))",
        "((x > 0).max(1), (x > 0).amin([0]), (x > 0).maximum(x < -1), (x > 0) >= (x > 1))",
        "((x > 0).sort(dim=1, stable=True), (x > 0).sgn(), (x > 0).fmax(x > 1), (x > 0).expm1())",
        "((x * 9).long() & 12 | 1, ~x.long() ^ (x > 0), x + (x.size(1) | 2))",
        "(F.logsigmoid(x * 50), x.norm(), torch.norm(x, 1))",
        "F.binary_cross_entropy_with_logits(x * 50, x.sigmoid(), x[0].abs(), pos_weight=x.exp())",
        "(x.long().clamp(0.5, 1.5), x.long().clamp_min(0.5), x.int().clamp_max(x[0]))",
        "(torch.where(x > 0, x > 1, x[0] < -1), (x > 0).masked_fill(x[0] > 1, 0))",
        "((x > 0).masked_fill(x < -1, 2.5), (x > 0).masked_fill(x < -1, x.max() > 1))",
        "((x.gt(0).sum().double() + 0.1) * 1e9 - x.gt(0).sum() * 1000000000) / 7 % 5",
        "(x.max(1), x.aminmax(dim=1))",
        "torch.cross(x[:, :1, :1] * torch.arange(3), x[:, :1, :1].cos().expand(-1, 1, 3))",
        "(F.one_hot(x.argmax(1)), F.bilinear(x, x.cos(), x[:1, :1].expand(2, x.size(2), -1)))",
        "F.interpolate(x[None], [7, 9], mode='nearest-exact')",
        "F.interpolate(x, scale_factor=1.7, mode='nearest-exact')",
        "F.conv1d(x[:, :1], torch.arange(8.0).view(2, 1, 4), padding='same', dilation=3)",
        "F.conv2d(x[:, None], x[:1, None, ::2, ::2], stride=2, padding=1)",
        "F.pad(x.repeat(1, 3, 3), [-1, 2, 2, -2], 'reflect')",
        "F.pad(x.repeat(1, 1, 2), [3, -2], 'replicate')",
        "torch.einsum('...j, j... -> ...', [x, x[0].t()])",
        "torch.einsum('...j,...j', [x[0, 0], x])",
        "(torch.einsum('...j,...j->', [x, x[0]]), torch.einsum('...j->j', [x[0, 0]]))",
        "(torch.einsum('bij,bKj', [x[:1], x]), torch.einsum('...j,...j', [x[:1, :, :1], x]))",
        "torch.einsum('bi,bi->ib', [x[:1, :1, 0], x[0]])",
        "torch.einsum('bi,bi->b', [x[:1, 0], x[0]])",
        "F.embedding(x.argmax(1), x[0] * 1, max_norm=0.5)",
        "(F.cross_entropy(x, x.cos().softmax(1), x[0, :, 0].abs(), label_smoothing=0.1), x)",
        "(F.cross_entropy(x[0, 0], x[0, 0].argmin()), F.nll_loss(x[0, 0], x[0, 0].argmin()))",
    ],
)
def test_the_export_computes_the_same(source):
    exported(script(source), "f32[B,H,W]", exact=False)


@pytest.mark.parametrize(
    "source",
    [
        "(x.cumprod(1), x.round().cummax(-1), x.log().cummin(1), x.logcumsumexp(2))",
        "(x.median(1), x.log().median(2)[0], x.median(), x.kthvalue(x.size(1), 1), x.msort())",
        "(x.round().sort(stable=True, dim=1), x.round().argsort(stable=True, descending=True))",
        "torch.searchsorted(x.round().sort()[0], x.cos().round(), right=True)",
        "torch.searchsorted(x[0, 0], x.round(), sorter=x[0, 0].argsort(), out_int32=True)",
        "(torch.isin(x.long(), x[0, 0].long()), x.take_along_dim(x[:1].argsort(1), 1))",
        "torch.unique_consecutive(x > 0, return_inverse=True, return_counts=True)",
        "[x.scatter_reduce(1, (x > 0).long() % x.size(1), x.cos(), how, include_self=False)"
        " for how in ('sum', 'mean', 'prod', 'amax', 'amin')]",
        "(x.abs().long().flatten().bincount(None, 2), x[0, 0].abs().long().bincount(x[0, 0]))",
        "x.index_add(-1, x[0].argmax(0) % x.size(2), x.cos(), alpha=-2)",
        "(x.diag_embed(-1, 0, 2), x[0, 0].diag(2), x[0].diag(), x.masked_scatter(x[0] > 0, -x))",
        "(torch.tril_indices(x.size(1), x.size(2), -1), torch.triu_indices(x.size(1), 3, 1))",
        "F.fold(F.unfold(x[None], 3, 1, 1, 2), x.size()[1:], 3, 1, 1, 2)",
        "F.max_unpool2d(x, x.flatten(1).argsort().view_as(x), [1, 1])",
        "F.affine_grid(x[:, :1, :1] * torch.arange(6).view(2, 3), x[:, None].size(), True)",
        "torch._C._nn.pad_sequence([row[row[:, 0] > 0] for row in x.unbind()], True, 7.0)",
        "[piece.cumsum(1) for piece in x.chunk(5, 1)]",
    ],
)
def test_orderings_and_placements(source):
    exported(script(source), "f32[B,H,W]", exact=False)


@pytest.mark.parametrize("opset", [11, 15, 16])
def test_every_value_that_is_added_at_one_position_counts(opset):
    model = script("x.scatter_add(1, (x > 0).long() % x.size(1), x.cos())")
    exported(model, "f32[B,T]", opset=opset)


@pytest.mark.parametrize(
    "options",
    [{}, {"num_layers": 2, "bidirectional": True, "batch_first": True}, {"bias": False}],
)
def test_an_lstm_with_a_projection(options):
    model = torch.jit.trace(nn.LSTM(3, 5, proj_size=2, **options).eval(), torch.randn(4, 2, 3))
    exported(model, "f32[T,B,3]")


def test_a_loop_that_the_exporter_makes_up_can_run():
    exported(reloaded(nn.EmbeddingBag(5, 3)), "i64[B,T]", exact=False)


def test_a_split_at_positions_that_are_given_at_run_time():
    model, file = script("torch.tensor_split(x[0], x[1, :2].long())[1]"), io.BytesIO()
    x = torch.tensor([[1.0, 2, 3, 4], [1, 3, 0, 0]])
    shapeprop.export(model, x, file)
    assert_matches(onnx.load_from_string(file.getvalue()), model, x)


def test_a_bag_leaves_out_its_padding_index():
    exported(reloaded(nn.EmbeddingBag(5, 3, padding_idx=1)), "i64[B,T]")


@pytest.mark.filterwarnings("error::UserWarning")
def test_the_exporter_does_not_warn_of_its_own_slices():
    assert len(exported(script("F.pad(x, [1, 2])"), "f32[B,T]").graph.output) == 1


def test_the_indices_of_an_uneven_adaptive_pool():
    exported(script("torch.adaptive_max_pool1d(x, [5])[1]"), "f32[B,C,T]")
