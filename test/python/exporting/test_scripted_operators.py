"""Scripts held against torch on what OpInfo lacks: NaN, infinity, ties and empty tensors."""

import io

import numpy as np
import onnxruntime
import pytest
import torch

import shapeprop

SIZES = [(2, 3, 4), (3, 7, 9), (1, 1, 1), (2, 13, 5), (0, 3, 4), (2, 0, 4), (2, 3, 0)]
SPECIAL = [0.0, 1.0, -1.0, 2.0, 0.5, np.inf, -np.inf, np.nan]


def normal(sizes):
    return torch.randn(sizes)


def special(sizes):
    return torch.tensor(SPECIAL)[torch.randint(len(SPECIAL), sizes)]


def assert_agrees(source, inputs, spec="f32[A,B,C]", opset=18):
    """At each input that torch accepts."""
    unit = torch.jit.CompilationUnit()
    text = source if "def " in source else f"def f(x):\n  return {source}"
    unit.define(text + "\n", {"torch": torch, "F": torch.nn.functional, "aten": torch.ops.aten}.get)
    model, file = unit.f, io.BytesIO()
    shapeprop.export_specs(model, [spec], file, opset_version=opset)
    session = onnxruntime.InferenceSession(file.getvalue())
    accepted = 0
    for x in inputs:
        try:
            with torch.jit.optimized_execution(False):
                wanted = torch.jit._flatten((model(x),))[0]
        except RuntimeError:
            continue
        accepted += 1
        got = session.run(None, {info.name: x.numpy() for info in session.get_inputs()})
        for place, (array, want) in enumerate(zip(got, wanted, strict=True)):
            note = f"result {place} at sizes {list(x.shape)}"
            if want.is_floating_point():
                np.testing.assert_allclose(array, want.numpy(), 1e-4, 1e-5, True, note, strict=True)
            else:
                np.testing.assert_array_equal(array, want.numpy(), note, strict=True)
    assert accepted


def samples(*kinds):
    torch.manual_seed(0)
    return [kind(sizes) for kind in kinds for sizes in SIZES]


@pytest.mark.parametrize(
    "source",
    [
        "(x.expm1(), x.log1p(), x.exp2(), x.erfc(), x.frac(), x.logit(), x.logit(0.1), x.sinc())",
        "(x.hypot(x.flip([2])), x.logaddexp(x.flip([2])), x.xlogy(x.flip([2])), x.xlogy(2))",
        "(x.atan2(x.flip([2])), x.fmax(x.flip([2])), x.fmin(x.flip([2])), x.isclose(x.flip([2])))",
        "(x.isposinf(), x.isneginf(), F.logsigmoid(x), F.threshold(x, 0.5, 3.0))",
        "(x.cummax(1), x.cummin(-1), x.cumprod(1), x.logcumsumexp(2), x.nansum(1), x.nanmean())",
        "(x.sort(stable=True, dim=1), x.sort(stable=True, descending=True), x.msort())",
        "(x.median(1), x.nanmedian(-1, True), x.kthvalue(1, 1)[0])",
        "(x.median(), x.nanmedian())",
        "x.nan_to_num().mode(1)",
        "(x.quantile(0.3, 1), x.nanquantile(torch.arange(5) / 4, 2, True, interpolation='lower'))",
        "(x.nanquantile(0.5, interpolation='nearest'), x.quantile(0.4, 0, interpolation='higher'))",
        "(torch.bucketize(x, torch.arange(x.size(1)) - 1), torch.bucketize(1, torch.arange(5)))",
        "torch.searchsorted(x.nan_to_num().sort()[0], x, right=True, out_int32=True)",
        "(torch.isin(x, x[:1, :1]), torch.isin(x, 1), torch.isin(2, x, invert=True))",
        "torch.unique_consecutive(x, True, True)",
        "torch.unique_consecutive(x > 0, True, True, 1)",
        "(x.histc(4, -1, 2), x.clamp(-3, 3).nan_to_num().histc(5))",
        "torch.histogram(x, torch.arange(4.0), weight=torch.ones_like(x) / 2)",
        "torch.histogram(x.clamp(-3, 3).nan_to_num(), 4, density=True)",
        "torch.nonzero_static(x > 0, size=9, fill_value=-2)",
        "torch.segment_reduce(x, 'max', offsets=torch.arange(5) * x.size(0) // 4)",
        "torch.segment_reduce(x, 'mean', offsets=torch.arange(5) * x.size(0) // 4, initial=2)",
    ],
)
def test_special_values(source):
    assert_agrees(source, samples(normal, special))


@pytest.mark.parametrize(
    "source",
    [
        "(x.sort(1), x.argsort(2, True), x.topk(min(x.size(2), 2)))",
        "(torch.cat(x.split(2, 1), 1), x.chunk(3, 2)[-1], x.tensor_split(x.size(0) + 1, 1)[0])",
        "(torch.cat(x.split(2, 1)[::-1], 1), torch.cat(x.split(3, 1)[-2:], 1))",
        "x.tensor_split(torch.tensor([1, -1, 9]), 1)",
        "(x.slice_scatter(x[:, 1::2].long(), 1, 1, None, 2), x.select_scatter(x[:, 0], 1, -1))",
        "x.diagonal_scatter(x.diagonal(1, 2, 1) * 2, 1, 2, 1)",
        "x[0].clone().fill_diagonal_(7, True) + x[0].clone().fill_diagonal_(3)",
        "(x.narrow(1, torch.tensor(-2), 2), torch._dim_arange(x, 1))",
        "torch._reshape_from_tensor(x, torch._shape_as_tensor(x).flip([0]))",
        "torch.repeat_interleave(x.abs().long().flatten())",
        "x.scatter_reduce(1, (x > 0).long() * (x.size(1) - 1), x.cos(), 'mean')",
        "x.scatter_reduce(1, (x > 0).long() * (x.size(1) - 1), x * 2, 'amin', include_self=False)",
        "x.index_reduce(2, torch.arange(x.size(2)) // 2, x.cos(), 'prod', include_self=False)",
        "x.put(-(x > 0).long(), x, True)",
        "torch._unsafe_index_put(x, [None, torch.arange(x.size(1)) // 2], x, True)",
        "aten._unsafe_masked_index(x[0], torch.arange(9) < x.size(2), [None, torch.arange(9)], 2)",
        "(torch.tensordot(x, x, ([2, -2], [-1, 1])), torch.tensordot(x, x[:, :1], ([1], [1])))",
        "(torch.cdist(x, x.cos()), torch.cdist(x, x + 1e-3), torch.cdist(x, x.cos(), 1.0))",
        "(torch._add_relu(x, x.cos(), alpha=2), torch._cast_Long(x), torch._cast_Double(x))",
        "F.avg_pool2d(x, [x.size(1), x.size(2)]) + F.max_pool2d(x, [x.size(1), x.size(2)])",
        "F.avg_pool2d(x, [x.size(0) + 1], [2], [1], True)",
        "F.avg_pool2d(x, [3, 2], [x.size(0)], [1], True, False)",
        "F.avg_pool2d(x, [x.size(0)], [2], [0], False, True, 5)",
        "aten.max_pool2d_with_indices(x.round(), [2, 3], [x.size(0)], [1], [3, 1], True)",
        "torch.max_pool1d(x, [x.size(0)])",
        "(F.adaptive_avg_pool2d(x, [3, 5]), aten.adaptive_max_pool2d(x.round(), [4, 2]))",
        "aten.upsample_nearest2d(x[None], [9, 11], 1.3, None)",
        "aten._upsample_nearest_exact1d(x, [x.size(2) * 2], 2.3)",
        "aten.__interpolate(x, None, 1.9, 'linear', False)",
        "aten.__interpolate(x, 5, None, 'area')",
        "aten.__interpolate(x[None], None, [1.7, 2.0], 'nearest', None, False)",
        "(aten.__upsample_bilinear(x[None], None, 2), aten.__upsample_nearest(x, 7))",
        "(torch.blackman_window(x.size(1)), torch.bartlett_window(x.size(1), False))",
        "(torch.hann_window(x.size(1), dtype=7), torch.hamming_window(x.size(1), False, 0.6))",
        "(torch.range(0.5, x.size(1) + 1, 0.25), torch.logspace(x.cos().sum() / 99, 2, x.size(1)))",
        "(torch.arange(0.5, x.size(1) + 1.2, 1.5, dtype=4), torch.arange(x.size(1) / 2, dtype=3))",
    ],
)
def test_open_sizes(source):
    assert_agrees(source, samples(normal))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.int64])
def test_shifts_by_any_count(dtype):
    limits = torch.iinfo(dtype)
    values = torch.tensor([limits.min, limits.max, limits.max // 3, 0, 1, 5, -1, -77]).to(dtype)
    counts = torch.arange(-3, 70).to(dtype)
    pairs = torch.cartesian_prod(values, counts).t().contiguous()
    source = (
        "(x[0] << x[1], x[0] >> x[1], x[0] << 3, x[0] >> 40, torch.bitwise_left_shift(1, x[1]))"
    )
    spec = f"{'i' if limits.min else 'u'}{limits.bits}[2,N]"
    assert_agrees(source, [pairs], spec)


@pytest.mark.parametrize("opset", [13, 18])
@pytest.mark.parametrize("mode", [0, 1, 2])
def test_bags_that_are_empty_or_padded(mode, opset):
    source = f"""def f(x):
  table = x.flatten(0, 1)
  indices = (x.abs() * 9).long().flatten() % table.size(0)
  offsets = torch.tensor([0, 0, 1, 4, 4, 9]) * indices.size(0) // 9
  a = torch.embedding_bag(table, indices, offsets, False, {mode}, False, None, False, -1)
  b = torch.embedding_bag(table, indices, offsets, False, {mode}, False, None, True)
  return a[0], b[0]"""
    assert_agrees(source, samples(normal)[:4], opset=opset)


def test_a_convolution_over_time():
    source = "torch.conv_tbc(x, x[:1, :1].transpose(1, 2).expand(3, -1, 2), torch.ones(2), 1)"
    assert_agrees(source, samples(normal)[:4])
