import claims
import pytest
import torch
from exported import assert_matches, exported, output_shapes, reloaded, script
from torch import nn

import shapeprop

IMAGE, ROWS = "f32[B,4,H,W]", "f32[B,T]"


@pytest.mark.parametrize(
    ("source", "spec"),
    [
        ("x.unfold(1, 8, 3)", ROWS),
        ("x.unfold(-2, 2, 2).unfold(3, x.size(3) // 2, 1)", IMAGE),
        ("x.tile([2, 1, x.size(0)])", ROWS),
        ("x.tile([x.size(0)])", IMAGE),
        ("x.repeat([2, x.size(0), 3])", ROWS),
        ("x.squeeze(1)", IMAGE),
        ("x[:, :1].squeeze([1])", IMAGE),
        ("x.unflatten(1, [2, -1])", IMAGE),
        ("x.roll([x.size(0), -3], [2, 3])", IMAGE),
        ("x.roll([5])", ROWS),
        ("F.adaptive_avg_pool2d(x, [3, 7])", IMAGE),
        ("F.adaptive_avg_pool2d(x, [3, 4])", "f32[B,2,7,10]"),
        ("torch.adaptive_avg_pool1d(x, [x.size(1) // 2 + 1])", ROWS),
        ("F.adaptive_max_pool2d(x, [2, 5])", IMAGE),
        ("F.avg_pool2d(x, x.size()[2:])", IMAGE),
        ("torch.max_pool2d(x, [x.size(2), 2], [1, 2])", IMAGE),
        ("torch.layer_norm(x, x.size()[1:])", IMAGE),
        ("torch.instance_norm(x, None, None, None, None, True, 0.1, 1e-5, False)", "f32[B,C,7]"),
        ("torch.rms_norm(x, [x.size(1)])", ROWS),
        ("torch.channel_shuffle(x, 2)", IMAGE),
        ("F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], enable_gqa=True)", IMAGE),
        ("x.as_strided([x.size(0), x.size(1) - 3, 3], [x.stride(0), 1, 1], 1)", ROWS),
        ("x.t().as_strided([x.size(1), 2], [1, 0])", ROWS),
        ("x[:, 1:].as_strided([x.size(1) - 1], [1])", ROWS),
        ("x * x.t().stride(1)", ROWS),
        ("x.diagonal(-1, 3, 1)", IMAGE),
        ("x.split([1, x.size(1) - 1], 1)", ROWS),
        ("x.chunk(3, 1)", "f32[B,7]"),
        ("x / float(x.size(1)) ** 0.5 + x.size(0) / 3", ROWS),
        ("x * ((x.size(0) - 40) // 7) + (x.size(0) - 40) % 7", ROWS),
        ("x[torch.tensor([0, -1]), torch.tensor([-1, -1])]", ROWS),
        ("x[:, torch.arange(3) - 2, :, -1 - (x[0, :3, 0, 0] > 9).long()]", IMAGE),
        ("F.interpolate(x, [5, 70], mode='bicubic', antialias=True)", IMAGE),
        ("F.interpolate(x, [x.size(3), 7], mode='bilinear', antialias=True)", IMAGE),
        ("torch.gru_cell(x, x[:, :1], x[:1].repeat([3, 1]).cos() / 9, torch.ones([3, 1]))", ROWS),
        ("x.trunc() + int(x[0, 0] * 9)", ROWS),
        ("torch.floor_divide((x * 9).long(), 4)", ROWS),
    ],
)
def test_operator_exports_for_dynamic_sizes(source, spec):
    assert "If" not in claims.operators(exported(script(source), spec))


@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize("dims", ["B,12", "B,12,T", "B,12,H,W", "2,12,H,5", "B,12,2,H,W"])
def test_group_norm(dims, affine):
    layer = nn.GroupNorm(3, 12, affine=affine)
    for parameter in layer.parameters():
        nn.init.normal_(parameter)
    exported(reloaded(layer), f"f32[{dims}]", rtol=1e-3)


@pytest.mark.parametrize("opset", [11, 13, 17, 20])
def test_decompositions_at_other_opsets(opset):
    source = "torch.group_norm(F.adaptive_avg_pool2d(x, [5, 3]), 2).unfold(2, 2, 1) * x.size(2)"
    exported(script(source), IMAGE, opset=opset, rtol=1e-3)


class Fused(nn.Module):
    def __init__(self, norm_first):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(8, 2, 6, batch_first=True, norm_first=norm_first)
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, x, keep):
        x = self.layer(x, src_key_padding_mask=~keep)
        return self.attention(x, x, x, key_padding_mask=~keep)


@pytest.mark.parametrize("norm_first", [True, False])
def test_fused_transformer_operators(norm_first):
    model = reloaded(Fused(norm_first).requires_grad_(False))
    fused = shapeprop.specialize(model, ["f32[B,T,8]", "bool[B,T]"]).graph
    assert "_transformer_encoder_layer_fwd" in str(fused)
    proto = exported(model, "f32[B,T,8]", "bool[B,T]")
    assert output_shapes(proto) == [["B", "T", 8], ["B", "T", "T"]]


def test_a_size_of_zero_is_not_taken_for_a_copy():
    model = script("x.reshape([x.size(1), x.size(0)])")
    assert_matches(exported(model, "f32[B,P]", ranges={"P": (0, 9)}), model, torch.ones(3, 0))


def test_a_size_from_inexact_floats_rounds_as_the_model_does():
    model = script("x[:int(x.size(0) * 0.7)]")
    proto = exported(model, "f32[N]", exact=False)
    for size in (10, 30, 90, 170):
        assert_matches(proto, model, torch.randn(size))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("(x.t() + 1).as_strided([2], [1])", "aten::as_strided.*layout.*contiguous"),
        ("torch.hash_tensor(x)", "aten::hash_tensor.*register_custom_op_symbolic"),
    ],
)
def test_refusals_name_the_operator_and_a_cure(source, message):
    with pytest.raises(shapeprop.ModelError, match=message) as error:
        exported(script(source), ROWS)
    assert "%" not in str(error.value)
