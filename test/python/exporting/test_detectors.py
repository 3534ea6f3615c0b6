"""torchvision's scripted detectors, from a saved file, on images that do yield detections."""

import io
import json

import onnx
import onnxruntime
import pytest
import torch
from exported import output_shapes, reloaded
from torch import nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator, DefaultBoxGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.mask_rcnn import MaskRCNNHeads, MaskRCNNPredictor
from torchvision.ops import MultiScaleRoIAlign

import shapeprop

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WIDTH, CLASSES = 32, 4
RESIZE = {"min_size": 64, "max_size": 96}


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.out_channels = WIDTH
        self.fine, self.coarse = nn.Conv2d(3, WIDTH, 8, 8), nn.Conv2d(WIDTH, WIDTH, 3, 2, 1)

    def forward(self, x):
        fine = self.fine(x).tanh()
        return {"0": fine, "1": self.coarse(fine).tanh()}


def anchors():
    return AnchorGenerator(((16,), (160,)), ((0.5, 1.0),) * 2)


def two_stage(kind, **parts):
    return kind(
        Backbone(),
        rpn_anchor_generator=anchors(),
        box_roi_pool=MultiScaleRoIAlign(["0", "1"], 3, 2, canonical_scale=40),
        box_head=TwoMLPHead(WIDTH * 9, 16),
        box_predictor=FastRCNNPredictor(16, CLASSES),
        rpn_post_nms_top_n_test=12,
        **RESIZE,
        **parts,
    )


def single_shot():
    backbone = Backbone()
    backbone.out_channels = [WIDTH, WIDTH]
    return detection.ssd.SSD(
        backbone, DefaultBoxGenerator([[2], [2]]), (64, 64), CLASSES, detections_per_img=20
    )


DETECTORS = {
    "faster_rcnn": lambda: two_stage(detection.FasterRCNN),
    "mask_rcnn": lambda: two_stage(
        detection.MaskRCNN,
        mask_roi_pool=MultiScaleRoIAlign(["0", "1"], 4, 2),
        mask_head=MaskRCNNHeads(WIDTH, [8], 1),
        mask_predictor=MaskRCNNPredictor(8, 8, CLASSES),
    ),
    "retinanet": lambda: detection.RetinaNet(
        Backbone(), CLASSES, anchor_generator=anchors(), detections_per_img=20, **RESIZE
    ),
    "fcos": lambda: detection.FCOS(
        Backbone(),
        CLASSES,
        anchor_generator=AnchorGenerator(((8,), (16,)), ((1.0,),) * 2),
        score_thresh=0.05,
        detections_per_img=20,
        **RESIZE,
    ),
    "ssd": single_shot,
}


def detector(name):
    """Its weights are large enough to keep the scores apart, since runtimes break ties at will."""
    torch.manual_seed(0)
    module = DETECTORS[name]()
    for weight in module.parameters():
        if weight.dim() > 1:
            nn.init.kaiming_normal_(weight, nonlinearity="linear")
        elif weight.max() < -1:
            nn.init.constant_(weight, -2)
    return reloaded(module)


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_matches(name):
    model, file = detector(name), io.BytesIO()
    summary = shapeprop.export_specs(
        model, "[f32[3,H,W]]", file, opset_version=18, pick="1.0=found"
    )
    onnx.checker.check_model(file.getvalue(), full_check=True)
    shapes = dict(
        zip(
            summary.output_names, output_shapes(onnx.load_from_string(file.getvalue())), strict=True
        )
    )
    (count,) = shapes["found.scores"]
    assert isinstance(count, str)
    assert (shapes["found.boxes"], shapes["found.labels"]) == ([count, 4], [count])

    session = onnxruntime.InferenceSession(file.getvalue())
    for size in [(50, 70), (90, 61), (64, 64)]:
        image = torch.rand(3, *size)
        with torch.jit.optimized_execution(False):
            want = model([image])[1][0]
        assert len(want["scores"]) >= 3
        got = session.run([f"found.{key}" for key in want], {"images.0": image.numpy()})
        torch.testing.assert_close(
            list(map(torch.tensor, got)), list(want.values()), rtol=1e-3, atol=1e-3
        )


def test_two_images_of_different_sizes_and_none_of_the_boxes():
    model, file = detector("faster_rcnn"), io.BytesIO()
    with pytest.warns(shapeprop.ShapeWarning, match="works them out on every call"):
        summary = shapeprop.export_specs(model, "[f32[3,H,W], f32[3,I,J]]", file, opset_version=18)
    runs = shapeprop.verify(model, file.getvalue(), summary).runs
    assert [run.status for run in runs[:3]] == ["passed"] * 3

    model.rpn.score_thresh = 2.0
    summary = shapeprop.export_specs(model, "[f32[3,H,W]]", file := io.BytesIO(), opset_version=18)
    runs = shapeprop.verify(model, file.getvalue(), summary).runs
    assert {run.detail for run in runs} == {"the outputs are empty or not finite; give an example"}


@pytest.mark.parametrize(("name", "most"), [("faster_rcnn", 100), ("retinanet", 20)])
def test_the_analysis_gives_detections_one_bounded_count(name, most):
    analysis = shapeprop.analyze(detector(name), "[f32[3,H,W]]")
    boxes, *others = analysis.outputs
    count, symbols = boxes.shape[0], json.loads(analysis.to_json())["symbols"]
    assert count.startswith(f"Min({most}, ") or symbols[count]["max"] <= most
    assert boxes.shape[1:] == (4,)
    assert [other.shape for other in others] == [boxes.shape[:1]] * 2


def test_keypoints_are_read_from_heat_maps_of_the_size_of_each_box():
    function, file = torch.jit.script(detection.roi_heads.heatmaps_to_keypoints), io.BytesIO()
    shapeprop.export_specs(function, ["f32[N,3,8,8]", "f32[N,4]"], file, opset_version=18)
    torch.manual_seed(0)
    maps, rois = torch.randn(2, 3, 8, 8), torch.tensor([[1.0, 2, 20, 15], [0, 5, 9, 30]])
    session = onnxruntime.InferenceSession(file.getvalue())
    got = session.run(None, {"maps": maps.numpy(), "rois": rois.numpy()})
    torch.testing.assert_close(
        list(map(torch.tensor, got)), list(function(maps, rois)), rtol=1e-3, atol=1e-3
    )
