"""One model means the same at every opset."""

import pytest
import torch
from exported import assert_matches, exported, script

OLD = [
    "F.scaled_dot_product_attention(x, x, x, is_causal=True)",
    "torch.einsum('...ij,...kj,...kl->...li', x, x, x)",
    "x.cumsum(1).tril()",
    "(x * 4).round()",
    "x.gather(2, x.argsort(2))",
    "x[torch.tensor([0, -1]), :, torch.tensor([1, 2])]",
    "x.flip([1])[:, 1::2]",
    "x.topk(2, 2, largest=False)[0]",
    "torch.fake_quantize_per_channel_affine(x, torch.ones(4) / 9, torch.zeros(4).int(), 2, 0, 7)",
    "torch.fft.rfft(x, dim=1).abs()",
]


def operators_of(proto):
    return [node.op_type for node in proto.graph.node if node.op_type != "Constant"]


@pytest.mark.parametrize("opset", [9, 12, 24])
@pytest.mark.parametrize("code", OLD)
def test_an_operator_is_spelled_out_where_the_opset_lacks_it(code, opset):
    torch.manual_seed(0)
    model = script(code)
    proto = exported(model, "f32[B,T,4]", opset=opset)
    for shape in [(2, 5, 4), (3, 2, 4)]:
        assert_matches(proto, model, torch.randn(shape))


@pytest.mark.parametrize(("opset", "version"), [(9, 4), (17, 8), (21, 10), (23, 11), (24, 12)])
def test_the_ir_version_is_the_least_that_has_the_opset(opset, version):
    assert exported(script("x.relu()"), "f32[N]", opset=opset).ir_version == version


@torch.jit.script
def rotate(x, angles):
    both = torch.cat([angles, angles], -1)[None, None]
    return x * both.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * both.sin()


@torch.jit.script
def rotate_unevenly(x, angles):
    both = torch.cat([angles, -angles], -1)[None, None]
    return x * both.cos() + torch.cat([-x[..., 4:], x[..., :4]], -1) * both.sin()


@pytest.mark.parametrize(("model", "is_fused"), [(rotate, True), (rotate_unevenly, False)])
def test_a_rotation_is_fused_only_if_it_is_proved(model, is_fused):
    proto = exported(model, "f32[B,2,T,8]", "f32[T,4]", opset=23)
    assert ("RotaryEmbedding" in operators_of(proto)) == is_fused
    assert_matches(proto, model, torch.randn(3, 2, 5, 8), torch.randn(5, 4))


@pytest.mark.parametrize(("axis", "is_fused"), [(-1, True), (1, False)])
def test_a_norm_is_fused_only_along_the_last_axis(axis, is_fused):
    model = script(f"x[0, 0] * (x * torch.rsqrt(x.pow(2).mean({axis}, keepdim=True) + 1e-6))")
    proto = exported(model, "f32[B,T,4]", opset=23)
    assert ("RMSNormalization" in operators_of(proto)) == is_fused
    assert_matches(proto, model, torch.randn(2, 3, 4))


@pytest.mark.parametrize(
    "options", ["is_causal=True", "attn_mask=x[:, :1, None, :, 0] > 0.5", "scale=0.3"]
)
def test_attention_is_one_node(options):
    model = script(
        f"F.scaled_dot_product_attention(x, x[:, :2], x[:, 2:], enable_gqa=True, {options})"
    )
    proto = exported(model, "f32[B,4,T,8]", opset=23)
    assert "Attention" in operators_of(proto)
    for length in (1, 5):
        assert_matches(proto, model, torch.randn(3, 4, length, 8))
