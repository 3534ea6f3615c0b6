"""Operators on images and regions that are computed from gathered pixels."""

import io

import onnx
import pytest
import torch
import torchvision  # noqa: F401
from exported import assert_matches, script

import shapeprop


def converted(model, *specs, opset=18):
    torch.manual_seed(0)
    file = io.BytesIO()
    shapeprop.export_specs(model, specs, file, opset_version=opset)
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    return proto


def regions(count, images):
    """Some leave the image, and some have corners at halves of a pixel."""
    corners = torch.rand(count, 2) * 30 - 6
    boxes = torch.cat([corners, corners + 1 + torch.rand(count, 2) * 20], 1)
    boxes[::2] = boxes[::2].round()
    return torch.cat([torch.randint(images, (count, 1)), boxes], 1)


@pytest.mark.parametrize(
    "call",
    [
        "roi_align(x, rois, 0.5, 3, 2, 2, False)",
        "roi_align(x, rois, 0.5, 3, 2, -1, True)",
        "roi_align(x, rois, 0.5, 3, 2, 0, False)",
        "roi_pool(x, rois, 0.5, 3, 2)[0]",
        "ps_roi_align(x, rois, 0.5, 3, 2, 2)[0]",
        "ps_roi_align(x, rois, 0.5, 3, 2, -1)[0]",
        "ps_roi_pool(x, rois, 0.5, 3, 2)[0]",
    ],
)
def test_regions(call):
    model = script(f"def f(x, rois):\n  return torch.ops.torchvision.{call}")
    proto = converted(model, "f32[B,12,H,W]", "f32[K,5]", opset=15)
    for batch, height, width, count in [(2, 9, 12, 40), (1, 1, 3, 5), (1, 4, 4, 0)]:
        assert_matches(proto, model, torch.randn(batch, 12, height, width), regions(count, batch))


@pytest.mark.parametrize("opset", [15, 18])
@pytest.mark.parametrize(("groups", "fields", "masked"), [(1, 1, False), (2, 3, True)])
def test_deformable_convolution(groups, fields, masked, opset):
    settings = f"2, 1, 1, 0, 1, 2, {groups}, {fields}, {masked}"
    model = script(
        "def f(x, weight, offset, mask, bias):\n"
        f"  y = torch.ops.torchvision.deform_conv2d(x, weight, offset, mask, bias, {settings})\n"
        "  return y, mask.sum()"
    )
    specs = [f"f32[4,{6 // groups},3,2]", f"f32[B,{12 * fields},P,Q]", f"f32[B,{6 * fields},P,Q]"]
    proto = converted(model, "f32[B,6,H,W]", *specs, "f32[4]", opset=opset)
    for batch, height, width in [(2, 7, 9), (1, 1, 3)]:
        size = (height + 1) // 2, width - 2
        x, weight = torch.randn(batch, 6, height, width), torch.randn(4, 6 // groups, 3, 2)
        offset, mask = torch.randn(batch, 12 * fields, *size), torch.rand(batch, 6 * fields, *size)
        assert_matches(proto, model, x, weight, offset * 2, mask, torch.randn(4))


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("padding", [0, 1, 2])
@pytest.mark.parametrize(("mode", "axes"), [(0, 2), (1, 2), (2, 2), (0, 3), (1, 3)])
def test_grid_sampler(mode, axes, padding, align):
    model = script(f"def f(x, g):\n  return torch.grid_sampler(x, g, {mode}, {padding}, {align})")
    specs = ("f32[B,C,H,W]", "f32[B,P,Q,2]") if axes == 2 else ("f32[B,C,D,H,W]", "f32[B,O,P,Q,3]")
    proto = converted(model, *specs, opset=15)
    for size in [(4, 5, 7), (2, 1, 3)]:
        grid = torch.randn(2, *(3, 6, 5)[-axes:], axes) * 2
        assert_matches(proto, model, torch.randn(2, 3, *size[-axes:]), grid)


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    "goal", ["[1, 5], {}, None", "None, {}, [0.37, 1.1]", "None, {}, [1.05, 2.5]"]
)
def test_antialiasing(goal, mode, align):
    model = script(f"torch.ops.aten._upsample_{mode}2d_aa(x, {goal.format(align)})")
    proto = converted(model, "f32[B,C,H,W]", opset=17)
    for size in [(23, 31), (5, 4), (3, 1)]:
        assert_matches(proto, model, torch.randn(2, 3, *size))


def test_convolution_with_settings_from_sizes():
    model = script(
        "def f(x, w, b):\n"
        "  n = x.size(0)\n"
        "  return torch.conv2d(x, w, b, [n, 2], [1, 2], [1, n], x.size(1) // 2)"
    )
    proto = converted(model, "f32[B,C,H,W]", "f32[O,2,3,2]", "f32[O]")
    for batch, groups in [(1, 1), (2, 3), (3, 2)]:
        x, weight = torch.randn(batch, 2 * groups, 7, 8), torch.randn(6, 2, 3, 2)
        assert_matches(proto, model, x, weight, torch.randn(6))


@pytest.mark.parametrize(
    ("call", "spec", "size"),
    [
        ("2d(x, [2, 3], [4, 3], s)", "f32[B,C,H,W]", (2, 3, 9, 11)),
        ("2d(x, [2, 3], [1, 3], s[:1])", "f32[C,H,W]", (3, 9, 11)),
        ("3d(x, [2, 3, 2], [4, 3, 2], s)", "f32[B,C,D,H,W]", (2, 3, 9, 11, 6)),
    ],
)
def test_fractional_max_pool(call, spec, size):
    model = script(f"def f(x, s):\n  return torch.ops.aten.fractional_max_pool{call}")
    proto = converted(model, spec, f"f32[B,C,{call[0]}]")
    assert_matches(proto, model, torch.randn(size), torch.rand(2, 3, int(call[0])))


def test_a_box_with_swapped_corners_suppresses_nothing():
    model = script("def f(boxes, scores):\n  return torch.ops.torchvision.nms(boxes, scores, 0.3)")
    file = io.BytesIO()
    shapeprop.export_specs(model, ["f32[N,4]", "f32[N]"], file)
    boxes = torch.tensor([[4.0, 0, 0, 4], [0, 0, 4, 4], [4, 4, 0, 0], [0, 0, 4, 3]])
    assert_matches(onnx.load_from_string(file.getvalue()), model, boxes, -torch.arange(4.0))
