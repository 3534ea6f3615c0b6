"""A file states its shapes for the default domain. Outside it, it computes the same or fails."""

import io

import claims
import numpy as np
import onnx
import pytest
import torch
from exported import assert_matches, output_shapes, script
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

import shapeprop

RUNTIME_ERRORS = (runtime_errors.Fail, runtime_errors.InvalidArgument)


def export(model, *specs, **options):
    file = io.BytesIO()
    shapeprop.export_specs(model, specs, file, opset_version=18, **options)
    return onnx.load_from_string(file.getvalue())


def export_labelled(model, args, axes, **options):
    file, names = io.BytesIO(), list(axes)
    shapeprop.export(model, args, file, input_names=names, dynamic_axes=axes, **options)
    return onnx.load_from_string(file.getvalue())


def operators(proto):
    return [node.op_type for node in proto.graph.node]


NO_BOXES = """
def f(boxes):
  if boxes.size(0) == 0:
    return torch.ones(4)
  return boxes.sum(0) / boxes.size(0)
"""


def test_a_branch_for_size_zero_stays():
    model = script(NO_BOXES)
    proto = export(model, "f32[N,4]")
    for count in (0, 1, 5):
        assert_matches(proto, model, torch.randn(count, 4))


def test_a_promised_range_removes_it():
    assert "If" not in operators(export(script(NO_BOXES), "f32[N,4]", ranges={"N": (1, 100)}))


def test_specialize_keeps_it():
    model = shapeprop.specialize(script(NO_BOXES), ["f32[N,4]"])
    assert model(torch.ones(0, 4)).tolist() == [1, 1, 1, 1]


def test_an_empty_cache():
    model = script("""
def f(x, past):
  keys = x * 2 if past.size(1) == 0 else torch.cat([past, x], 1)
  return keys, keys[:, -1]
""")
    proto = export(model, "f32[B,T,4]", "f32[B,P,4]")
    assert output_shapes(proto)[0] == ["B", "P + T", 4]
    for past in (0, 3):
        assert_matches(proto, model, torch.randn(2, 5, 4), torch.randn(2, past, 4))


def test_a_slice_past_the_default_range_stays():
    model = script("x[:17000000].flip([0])[:3]")
    assert_matches(export(model, "f32[N]"), model, torch.randn(17_000_010))


def test_a_negative_integer():
    model = script("def f(x, shift: int):\n  return x + 1 if shift < 0 else x * max(shift, 0)")
    proto = export(model, "f32[N]", "shift:int")
    feed = {"x": np.ones(2, np.float32), "shift": np.array(-3)}
    assert claims.run(proto, feed, optimize=True)["output"].tolist() == [2, 2]


def test_shapes_are_stated_for_the_defaults():
    assert output_shapes(export(script("x[:, :1].relu()"), "f32[B,T]")) == [["B", 1]]


FIRST_ROW_COUNT = """<ir_version: 9, opset_import: ["" : 18]>
g (float[N] x) => (int64[1] y) {
  zero = Constant<value_ints = [0]>()
  one = Constant<value_ints = [1]>()
  first = Slice(x, zero, one)
  y = Shape(first)
}"""


@pytest.mark.parametrize("simplify", [False, True])
def test_a_runtime_cannot_fold_a_size_that_only_a_default_fixes(simplify):
    proto = shapeprop.annotate(onnx.parser.parse_model(FIRST_ROW_COUNT), simplify=simplify)
    for count in (0, 3):
        result = claims.run(proto, {"x": np.ones(count, np.float32)}, optimize=True)
        assert result["y"].tolist() == [min(count, 1)]


def test_simplify_takes_no_label_for_a_fact():
    text = """<ir_version: 9, opset_import: ["" : 18]>
    g (float[any,any] x) => (int64[1] y) { y = Shape<start = 1>(x) }"""
    proto = shapeprop.annotate(onnx.parser.parse_model(text), simplify=True)
    assert claims.run(proto, {"x": np.ones((2, 5), np.float32)})["y"].tolist() == [5]


def test_an_input_whose_default_initializer_is_empty():
    text = """<ir_version: 9, opset_import: ["" : 18]>
    g (float[P] past) => (float[] y) <float[0] past = {}> {
      zero = Constant<value_ints = [0]>()
      one = Constant<value_ints = [1]>()
      y = Slice(past, zero, one)
    }"""
    assert output_shapes(shapeprop.annotate(onnx.parser.parse_model(text))) == [["Min(1, P)"]]


def test_one_label_on_unrelated_axes():
    model = script("x / x.size(1)")
    proto = export_labelled(model, (torch.ones(8, 8),), {"x": {0: "dynamic", 1: "dynamic"}})
    assert claims.dims(proto.graph.input[0]) == ["dynamic", "dynamic"] == output_shapes(proto)[0]
    assert_matches(proto, model, torch.randn(3, 5))


def test_an_assumption_holds_for_each_axis_of_a_label():
    model = script("x[: x.size(0) // 2 * 2, : x.size(1) // 2 * 2] / x.size(1)")
    axes = {"x": {0: "side", 1: "side"}}
    proto = export_labelled(model, (torch.ones(8, 8),), axes, assume=["side % 2 == 0"])
    assert "Slice" not in operators(proto)
    assert_matches(proto, model, torch.randn(4, 6))


def test_a_label_is_no_arithmetic():
    model = script("def f(past, mask):\n  return mask[:, past.size(1):] + past.sum()")
    axes = {"past": {1: "past"}, "mask": {1: "past + 1"}}
    proto = export_labelled(model, (torch.ones(1, 4), torch.ones(1, 5)), axes)
    assert_matches(proto, model, torch.randn(1, 3), torch.randn(1, 7))


@pytest.mark.parametrize("opset", [9, 18])
def test_what_needs_the_defaults_checks_them(opset):
    model = script("""
def f(x, y):
  if x.size(0) == 0 or x.size(0) != y.size(0):
    return torch.hash_tensor(y).float().expand(2, 2)
  return x + y.sum()
""")
    args, axes = (torch.ones(3, 2), torch.ones(3)), {"x": {0: "N"}, "y": {0: "N"}}
    proto = export_labelled(model, args, axes, opset_version=opset)
    onnx.checker.check_model(proto, full_check=True)
    assert output_shapes(proto) == [["N", 2]]
    assert_matches(proto, model, torch.randn(5, 2), torch.randn(5))
    for rows, count in ((0, 0), (2, 3)):
        feed = {"x": np.ones((rows, 2), np.float32), "y": np.ones(count, np.float32)}
        with pytest.raises(RUNTIME_ERRORS, match="input_sizes_must_be_in_range"):
            claims.run(proto, feed, optimize=True)
