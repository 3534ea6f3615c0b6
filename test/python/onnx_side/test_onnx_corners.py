"""Where ONNX Runtime runs what the specification leaves out, and parts that few files have."""

import contextlib
import itertools
import keyword

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from onnx_side.claims import annotated, evaluate, parse, run, shapes
from shapeprop import ModelError, annotate

PADDINGS = ["pads = [0, 0]", "pads = [1, 0]", 'auto_pad = "VALID"', 'auto_pad = "SAME_UPPER"']


def along_one_axis(body, size="N"):
    model = parse(f"(float[1,1,{size}] x) => (float[] y) {{ {body} }}", opset=19)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return model


def claimed_and_real(body):
    """For each length at which the runtime runs it."""
    model = along_one_axis(body)
    claim = shapes(annotate(model))["y"][2]
    for size in range(1, 12):
        try:
            real = run(model, {"x": np.ones((1, 1, size), "f")})["y"].shape[2]
        except (Fail, InvalidArgument, RuntimeException):
            continue
        yield evaluate(claim, {"N": size}), real
        yield shapes(annotate(along_one_axis(body, size)))["y"][2], real


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("padding", PADDINGS)
def test_pooling_windows_that_may_not_fit(op, padding):
    for kernel, stride, dilation, ceil in itertools.product((2, 5), (1, 2, 3), (1, 2), (0, 1)):
        body = f"""y = {op}<kernel_shape = [{kernel}], strides = [{stride}], {padding},
            dilations = [{dilation}], ceil_mode = {ceil}>(x)"""
        pairs = list(claimed_and_real(body))
        may_be_open = ("VALID" in padding and ceil) or ("SAME" in padding and dilation > 1)
        assert pairs
        for claim, real in pairs:
            assert claim == real or (may_be_open and claim in (None, "u0")), body


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("padding", PADDINGS)
def test_convolution_windows_that_may_not_fit(op, padding):
    for stride in (1, 2, 3):
        body = f"""w = Constant<value = float[1,1,5] {{1, 1, 1, 1, 1}}>()
            y = {op}<strides = [{stride}], {padding}>(x, w)"""
        claims, real = zip(*claimed_and_real(body), strict=True)
        assert claims == real, body


@pytest.mark.parametrize("kernels", [(2, 2, 2, 2, 2), (3, 3, 3, 3, 3), (3, 2, 4, 2, 3)])
def test_a_stack_of_pooling_layers_stays_exact_and_short(kernels):
    names = ["x", "a", "b", "c", "d", "y"]
    layers = zip(names, names[1:], kernels, strict=False)
    model = along_one_axis(
        " ".join(f"{y} = MaxPool<kernel_shape = [{k}], strides = [2]>({x})" for x, y, k in layers)
    )
    claim, compared = shapes(annotate(model))["y"][2], 0
    assert len(claim) < 80
    for size in range(1, 130):
        with contextlib.suppress(Fail, InvalidArgument, RuntimeException):
            real = run(model, {"x": np.ones((1, 1, size), "f")})["y"].shape[2]
            assert evaluate(claim, {"N": size}) == real
            compared += 1
    assert compared > 64


def test_a_deformable_window_that_does_not_fit():
    text = """(float[1,1,N,1] x, float[1,10,K,1] o) => (float[?,?,?,?] y) {
        w = Constant<value = float[1,1,5,1] {1, 1, 1, 1, 1}>()
        y = DeformConv<strides = [3, 1]>(x, w, o) }"""
    runs = [{"N": 1, "K": 0}, {"N": 3, "K": 1}, {"N": 8, "K": 2}]
    claim = shapes(annotated(text, *runs, opset=19, ranges={"K": (0, 9)}))["y"][2]
    assert [evaluate(claim, sizes) for sizes in runs] == [0, 1, 2]


def test_a_window_that_is_far_too_large():
    with pytest.raises(ModelError, match="a window of 7 does not fit in size 3"):
        annotate(along_one_axis("y = MaxPool<kernel_shape = [7], strides = [2]>(x)", 3))


@pytest.mark.parametrize("length", ["", ", n"])
def test_an_inverse_one_sided_transform(length):
    text = f"""(float[B,N,2] x) => (float[] y) {{
        n = Constant<value_int = 6>() y = DFT<inverse = 1, onesided = 1>(x{length}) }}"""
    model = annotated(text, {"B": 2, "N": 5}, {"B": 1, "N": 8})
    assert shapes(model)["y"] == ["B", "u0", "u1"]


def sparse(name, size):
    values = numpy_helper.from_array(np.array([size], "f"), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.array([1])), [size])


@pytest.mark.parametrize("simplify", [False, True])
@pytest.mark.parametrize("condition", ["Identity(c)", "Constant<value = bool {0}>()"])
@pytest.mark.parametrize("other", ["w", "w_1"])
def test_sparse_initializers_of_one_name_in_two_branches(simplify, condition, other):
    model = parse(f"""(bool c, float[N] x) => (float[] y) {{ d = {condition} y = If(d) <
        then_branch = t () => (float[?] a) {{ a = Concat<axis = 0>(w, x, {other}) }},
        else_branch = e () => (float[?] b) {{ b = Concat<axis = 0>(w, x, {other}) }}> }}""")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(7, "f"), other))
    for side, size in zip(model.graph.node[1].attribute, (3, 5), strict=True):
        side.g.sparse_initializer.append(sparse("w", size))
    result = annotate(model, simplify=simplify)
    for taken in (False, True):
        inputs = {"c": np.array(taken), "x": np.ones(2, "f")}
        wanted = run(model, inputs)["y"]
        np.testing.assert_array_equal(run(result, inputs)["y"], wanted)
        assert evaluate(shapes(result)["y"][0], {"N": 2}) in (None, len(wanted))


@pytest.mark.parametrize("simplify", [False, True])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_an_initializer_that_hides_a_value_which_the_other_branch_reads(simplify, is_sparse):
    model = parse("""(bool c, float[N] x) => (float[?] y) { w = Concat<axis = 0>(x, x) y = If(c) <
        then_branch = t () => (float[?] a) { a = Concat<axis = 0>(w, x) },
        else_branch = e () => (float[?] b) { b = Relu(w) }> }""")
    side = model.graph.node[1].attribute[0].g
    if is_sparse:
        side.sparse_initializer.append(sparse("w", 3))
    else:
        side.initializer.append(numpy_helper.from_array(np.ones(3, "f"), "w"))
    result, inputs = annotate(model, simplify=simplify), {"c": np.array(True), "x": np.ones(2, "f")}
    wanted = run(model, inputs)["y"]
    np.testing.assert_array_equal(run(result, inputs)["y"], wanted)
    assert evaluate(shapes(result)["a"][0], {"N": 2}) in (None, len(wanted))


def test_a_value_that_is_declared_sparse_stays_so():
    model = parse("(float[3] x) => (float[] y) { y = Add(x, w) }")
    model.graph.sparse_initializer.append(sparse("w", 3))
    declared = helper.make_sparse_tensor_value_info("w", onnx.TensorProto.FLOAT, [3])
    model.graph.value_info.append(declared)
    assert declared in annotate(model).graph.value_info


def test_simplify_keeps_what_a_quantization_annotation_names():
    model = parse("""(float[B] x) => (float[] y) <float scale = {0.5}, float half = {0.5}> {
        r = Mul(x, half) q = Identity(r) y = Relu(q) }""")
    entry = model.graph.quantization_annotation.add(tensor_name="q")
    entry.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="scale")
    graph = annotate(model, simplify=True).graph
    assert (graph.initializer, graph.node) == (model.graph.initializer, model.graph.node)


def test_no_shape_rests_on_an_initializer_that_training_assigns_to():
    model = parse("(float[B] x) => (float[] y) <int64[1] n = {3}> { y = Tile(x, n) }")
    assert shapes(annotate(model))["y"] == ["3*B"]
    model.training_info.add().update_binding.add(key="n", value="next")
    assert evaluate(shapes(annotate(model))["y"][0], {"B": 2}) is None


@pytest.mark.parametrize("name", [*keyword.kwlist, "Min", "Max"])
def test_a_dim_that_is_named_as_a_keyword(name):
    model = parse("(float[N] x) => (float[] y) { y = Concat<axis = 0>(x, x) }")
    found = shapes(annotate(annotate(model, [f'f32["{name}"]'])))
    assert evaluate(found["y"][0], {f"_{name}": 3, "S0": 3}) == 6


def test_a_keyword_in_specs_ranges_and_assumptions():
    model = parse("(float[N] x, float[M] z) => (float[] y) { y = Concat<axis = 0>(x, z) }")
    options = {"ranges": {"in": (0, 9)}, "assume": "in % 2 == 0"}
    found = shapes(annotate(model, ["f32[in]", "f32[2*in]"], **options))
    assert (found["x"], found["y"]) == (["in"], ["3*_in"])
