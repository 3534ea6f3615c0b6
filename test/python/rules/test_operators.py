"""Operators and uses that OpInfo does not reach, each run against the real one at many sizes."""

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch.nn.utils import rnn

import shapeprop
from rules.oracle import judge, trace

aten = torch.ops.aten


def f32(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def mask(*shape):
    return f32(*shape) > 0.5


def i64(*shape):
    return (f32(*shape) * 2).long()


def frozen(module):
    return module.eval().requires_grad_(False)


def sizes(x):
    return torch._shape_as_tensor(x)


def strided_product(x, y):
    scores = (x.transpose(0, 1) @ y).contiguous()
    return scores.as_strided([x.size(1), 3], [4, 1], 1)


def packed_lstm(x, lengths, lstm=frozen(nn.LSTM(3, 4, bidirectional=True))):  # noqa: B008
    packed = rnn.pack_padded_sequence(x, lengths.clamp(1, 1), enforce_sorted=True)
    return rnn.pad_packed_sequence(lstm(packed)[0])


def attention_layer(x, layer=frozen(nn.TransformerEncoderLayer(8, 2, 4, batch_first=True))):  # noqa: B008
    attention = layer.self_attn
    projections = (
        attention.in_proj_weight,
        attention.in_proj_bias,
        *attention.out_proj.parameters(),
    )
    rest = [
        p
        for part in (layer.norm1, layer.norm2, layer.linear1, layer.linear2)
        for p in part.parameters()
    ]
    return (
        aten._transformer_encoder_layer_fwd(x, 8, 2, *projections, False, False, 1e-5, *rest),
        *aten._native_multi_head_attention(x, x, x, 8, 2, *projections, None, True, False),
    )


def boxes(x):
    return x.cumsum(1)


def image(x):
    """The kernels crash on a region of an image that is missing or empty."""
    return F.pad(x[None], [1, 1, 1, 1])


def regions(x):
    return x[:, None] * torch.tensor([0.0, 1, 1, 2, 2])


def recurrent(module):
    module = frozen(module)
    return lambda *inputs: tuple(torch.utils._pytree.tree_leaves(module(*inputs)))


# The claims are exact, and `accepts` agrees with whether the operator runs.
EXACT = {
    "size arithmetic": (
        lambda x: torch.stack([x.size(0) * 3 - 1, 7 - x.size(1), -x.size(0) // 2, x.size(1) % 3]),
        f32(4, 5),
    ),
    "size rounding": (
        lambda x: x.new_zeros(
            (x.size(0) / 2).ceil().long(), torch.div(x.size(1) + 2, 3, rounding_mode="trunc")
        ),
        f32(4, 5),
    ),
    "size choice": (
        lambda x: x.new_ones(
            torch.where(x.size(0) > 3, x.size(1), x.size(0) ** 2), x.size(1).clamp(2, 6)
        ),
        f32(4, 5),
    ),
    "size vector": (
        lambda x: x.new_empty(
            torch.cat([sizes(x), sizes(x).flip(0)])[2], sizes(x).prod(), sizes(x).repeat(2).max()
        ),
        f32(4, 5),
    ),
    "positions": (lambda x, w: F.embedding(torch.arange(x.size(0)) + 2, w), f32(3), f32(6, 2)),
    "reversed positions": (lambda x, w: w[-torch.arange(0, x.size(0), 2)], f32(5), f32(6, 2)),
    "strided product": (strided_product, f32(2, 3), f32(2, 4)),
    "view of a transpose": (lambda x: x.t().view(-1), f32(1, 4)),
    "view of a slice": (lambda x: x[:, :2].view(-1), f32(3, 2)),
    "legacy empty cat": (lambda x, y: torch.cat([y, x, x], 1), f32(2, 3), f32(0)),
    "promoting cat": (lambda x, y: torch.cat([x, y]), i64(2, 3), mask(1, 3)),
    "promoting scalars": (lambda x, y: (x * 2.5, x + y, y / 2), i64(3).int(), f32().double()),
    "in place": (lambda x, y: x.clone().add_(y).unsqueeze_(0).transpose_(0, 2), f32(2, 3), f32(3)),
    "copy": (lambda x, y: x.clone().copy_(y).zero_(), f32(2, 3), i64(1, 3)),
    "two masks apart": (lambda x, m: x[:, m, None, 1:], f32(2, 3, 4), mask(3)),
    "indices apart": (lambda x, i: x[i * 0, :, i * 0], f32(2, 3, 4), i64(5)),
    "chunks": (lambda x: x.chunk(3, 1), f32(2, 8)),
    "ceil pooling": (lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), f32(1, 2, 6, 7)),
    "scales": (lambda x: F.interpolate(x, scale_factor=(1.5, 0.6)), f32(1, 2, 6, 8)),
    "lstm": (recurrent(nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True)), f32(2, 5, 3)),
    "projected lstm": (recurrent(nn.LSTM(3, 4, proj_size=2)), f32(5, 2, 3)),
    "gru": (recurrent(nn.GRU(3, 4, 2)), f32(5, 2, 3)),
    "rnn": (recurrent(nn.RNN(3, 4, nonlinearity="relu")), f32(5, 3)),
    "lstm cell": (recurrent(nn.LSTMCell(3, 4)), f32(2, 3)),
    "gru cell": (recurrent(nn.GRUCell(3, 4)), f32(2, 3), f32(2, 4)),
    "given state": (recurrent(nn.GRU(3, 4)), f32(5, 2, 3), f32(1, 2, 4)),
    "pad sequence": (lambda x, y: rnn.pad_sequence([x, y], True), f32(2, 3), f32(4, 3)),
    "time first conv": (lambda x, w, b: F.conv_tbc(x, w, b, 1), f32(5, 2, 3), f32(4, 3, 6), f32(6)),
    "fold": (lambda x: F.fold(x, (4, 5), 2), f32(2, 8, 12)),
    "nms": (lambda x, s: torch.ops.torchvision.nms(boxes(x), s, 0.5), f32(6, 4), f32(6)),
}

# Here the operator has demands that depend on data, or that no rule states.
SOUND = {
    "fused attention": (attention_layer, f32(2, 5, 8)),
    "packed sequences": (packed_lstm, f32(5, 2, 3), i64(2)),
    "weight norm": (lambda v: torch._weight_norm(v, torch.norm_except_dim(v, 2, 0)), f32(3, 4)),
    "roi align": (
        lambda x, r: torch.ops.torchvision.roi_align(image(x), regions(r), 1.0, 2, 3, 2, False),
        f32(3, 8, 8),
        f32(5),
    ),
    "roi pool": (
        lambda x, r: torch.ops.torchvision.roi_pool(image(x), regions(r), 1.0, 2, 3),
        f32(3, 8, 8),
        f32(5),
    ),
    "position-sensitive roi pool": (
        lambda x, r: torch.ops.torchvision.ps_roi_pool(image(x), regions(r), 1.0, 2, 1),
        f32(4, 8, 8),
        f32(5),
    ),
    "deformable conv": (
        lambda x, offset, w: torchvision.ops.deform_conv2d(x, offset, w, padding=1),
        f32(2, 4, 7, 6),
        f32(2, 18, 7, 6),
        f32(5, 4, 3, 3),
    ),
}


@pytest.fixture(autouse=True)
def native_kernels():
    """oneDNN's LSTM reads outside operands that do not fit, instead of refusing them."""
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        yield


def verdict_of(function, *tensors):
    verdict = judge(trace(function, tensors), tensors, variants=60)
    assert verdict.runs > 1
    return verdict


@pytest.mark.parametrize("name", EXACT)
def test_exact(name):
    verdict = verdict_of(*EXACT[name])
    assert verdict.faults + verdict.inexact + verdict.accepted_in_vain == []


@pytest.mark.parametrize("name", SOUND)
def test_sound(name):
    verdict = verdict_of(*SOUND[name])
    assert verdict.faults + verdict.inexact == []


def test_a_packed_batch_comes_back_whole():
    function = trace(packed_lstm, [f32(5, 2, 3), i64(2)])
    padded, lengths = shapeprop.analyze(function, ["f32[T,B,3]", "i64[B]"]).outputs
    assert padded.shape[1:] == ("B", 8)
    assert lengths.shape == ("B",)
