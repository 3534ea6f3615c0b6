"""If, Loop, Scan, sequences, optionals and functions, with the claims inside subgraphs."""

import numpy as np
import onnx
import pytest

import shapeprop
from onnx_side.claims import annotated, check, feed, operators, parse, run, shapes

SIZES = [{"B": 1, "T": 1}, {"B": 2, "T": 5}, {"B": 3, "T": 2}]
LENGTH = "s = Shape<start = 1>(x) t = Squeeze(s)"

both_ways = pytest.mark.parametrize("simplify", [False, True])


def branch(condition, when_true, when_false, inputs=""):
    return f"""(float[B,T] x {inputs}) => (float[] y) {{ {condition}
        y = If(c) <then_branch = a () => (float[] p) {{ {when_true} }},
                   else_branch = b () => (float[] q) {{ {when_false} }}> }}"""


def loop(trips, body, before="", inputs="", results="", outputs="", first="true"):
    start = "" if first == "" else "c"
    return f"""(float[B,T] x {inputs}) => (float[] y {outputs}) {{ {LENGTH} {before}
        {"c = Constant<value = bool {1}>()" if first == "true" else ""}
        y {outputs.replace("float[]", "")} = Loop({trips}, {start}, x) <body = b
            (int64 i, bool go, float[] old) => (bool on, float[] new {results}) {{ {body} }}> }}"""


LONG = f"{LENGTH} k = Constant<value_int = 3>() c = Greater(t, k)"
DOUBLE = "p = Concat<axis = 1>(x, x)"
GROW = "on = Identity(go) new = Concat<axis = 0>(old, x)"


@both_ways
def test_a_branch_on_sizes_has_an_exact_result(simplify):
    model = annotated(branch(LONG, DOUBLE, "q = Relu(x)"), *SIZES, simplify=simplify)
    assert check(model, SIZES[1]) == set()
    assert (shapes(model)["p"], shapes(model)["q"]) == (["B", "2*T"], ["B", "T"])


@both_ways
def test_a_branch_on_data_has_a_fresh_result(simplify):
    runs = [{**sizes, "c": taken} for sizes in SIZES for taken in (False, True)]
    model = annotated(branch("", DOUBLE, "q = Relu(x)", ", bool c"), *runs, simplify=simplify)
    assert shapes(model)["y"] == ["B", "u0"]


@both_ways
def test_what_one_side_demands_stays_in_it(simplify):
    five = "n = Constant<value_ints = [0, 5]>() p = Reshape(x, n)"
    runs = [{"B": 2, "T": 5, "c": True}, {"B": 2, "T": 3, "c": False}]
    model = annotated(branch("", five, "q = Relu(x)", ", bool c"), *runs, simplify=simplify)
    assert shapes(model)["q"] == ["B", "T"]


def test_a_decided_branch_is_inlined_only_when_simplifying():
    text, options = branch(LONG, DOUBLE, "q = Relu(x)"), {"assume": "T > 3"}
    assert operators(annotated(text, SIZES[1], simplify=True, **options)) == ["Concat"]
    kept = annotated(text, SIZES[1], **options)
    assert "If" in operators(kept)
    assert shapes(kept)["y"] == ["B", "2*T"]


def test_a_side_that_no_runtime_would_load_is_dropped():
    text = branch(
        f"{LENGTH} k = Constant<value_int = 1>() c = Equal(t, k)",
        "n = Constant<value_ints = [1]>() p = Squeeze(x, n)",
        "q = Identity(x)",
    )
    with pytest.warns(shapeprop.ShapeWarning, match="cannot run"):
        model = annotated(text, {"B": 2, "T": 3}, inputs=["f32[B,3]"])
    onnx.checker.check_model(model, full_check=True)


@both_ways
def test_a_growing_loop_has_a_closed_form_and_no_names_inside(simplify):
    model = annotated(loop("t", GROW), *SIZES, simplify=simplify)
    assert check(model, SIZES[1]) == {"old", "new"}
    assert shapes(model)["new"] == ["", "T"]


@both_ways
def test_a_loop_that_doubles_is_not_guessed(simplify):
    body = "on = Identity(go) n = Shape(old) z = ConstantOfShape(n) new = Concat<axis = 0>(old, z)"
    assert shapes(annotated(loop("t", body), *SIZES, simplify=simplify))["y"] == ["u0", "T"]


@both_ways
def test_a_while_loop_is_counted(simplify):
    body = "on = Less(i, t) new = Concat<axis = 1>(old, x)"
    assert "y" not in check(annotated(loop("", body), *SIZES, simplify=simplify), SIZES[1])


@both_ways
def test_scan_outputs_of_a_loop_that_may_not_run(simplify):
    text = loop("n", GROW + " e = Relu(x)", "", ", int64 n", ", float[] e", ", float[] all")
    model = shapeprop.annotate(parse(text), simplify=simplify)
    for trips in (0, 3):
        check(model, SIZES[1], n=trips)
        result = run(model, feed(model, SIZES[1], n=trips))["all"]
        assert result.shape[0] == trips
    assert "B" not in shapes(model)["all"]


@both_ways
def test_scan_outputs_of_a_loop_that_runs(simplify):
    text = loop("t", GROW + " e = Relu(x)", "", "", ", float[] e", ", float[] all")
    assert shapes(annotated(text, *SIZES, simplify=simplify))["all"] == ["T", "B", "T"]


def test_a_loop_without_a_first_condition_may_stop_early():
    text = loop("t", "on = Not(go) new = Concat<axis = 0>(old, x)", first="")
    assert "y" in check(annotated(text, *SIZES), SIZES[1])


@both_ways
def test_a_branch_on_the_index_is_not_decided_by_the_first_trip(simplify):
    body = """on = Identity(go) n = Shape<end = 1>(old) m = Shape<end = 1>(x) first = Equal(n, m)
        new = If(first) <then_branch = a () => (float[] p) { p = Concat<axis = 0>(old, x) },
                         else_branch = b () => (float[] q) { q = Concat<axis = 0>(old, old) }>"""
    assert "If" in operators(annotated(loop("t", body), *SIZES, simplify=simplify))


@both_ways
def test_a_sequence_that_grows_in_a_loop(simplify):
    text = f"""(float[B,T] x) => (float[] y) {{ {LENGTH} e = SequenceEmpty()
        c = Constant<value = bool {{1}}>()
        l = Loop(t, c, e) <body = b (int64 i, bool go, seq(float[]) old)
            => (bool on, seq(float[]) new) {{ on = Identity(go) g = Gather<axis = 1>(x, i)
                                             new = SequenceInsert(old, g) }}>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(l) }}"""
    assert shapes(annotated(text, *SIZES, simplify=simplify))["y"] == ["T", "B"]


@both_ways
def test_scan(simplify):
    text = """(float[B,T] x, float[B] h) => (float[] y, float[] all) {
        y, all = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1], body = b
            (float[] old, float[] item) => (float[] new, float[] twice) {
                new = Add(old, item) twice = Concat<axis = 0>(new, item) }>(h, x) }"""
    found = shapes(annotated(text, *SIZES, simplify=simplify))
    assert (found["y"], found["twice"], found["all"]) == (["B"], ["2*B"], ["2*B", "T"])


def test_the_elements_of_a_sequence_need_not_agree():
    text = """(seq(float[N,3]) s) => (float[] y, float[] z) { i = Constant<value_int = 0>()
        j = Constant<value_int = 1>() y = SequenceAt(s, i) z = SequenceAt(s, j) }"""
    found = shapes(shapeprop.annotate(parse(text)))
    assert (found["y"], found["z"]) == (["u0", 3], ["u1", 3])


def test_an_optional_keeps_its_type():
    text = """(float[B,T] x) => (float[] y, bool has) {
        o = Optional(x) p = Identity(o) y = OptionalGetElement(p) has = OptionalHasElement(p) }"""
    model = shapeprop.annotate(parse(text))
    onnx.checker.check_model(model, full_check=True)
    assert run(model, {"x": np.zeros((2, 3), "f")})["has"]
    assert shapes(model)["y"] == ["B", "T"]
    assert all(info.type.HasField("optional_type") for info in model.graph.value_info)


@both_ways
def test_each_call_of_a_function_has_its_own_shapes(simplify):
    function = """<domain: "local", opset_import: ["" : 18]>
        Twice <along : int = 0> (a) => (b) { b = Concat<axis : int = @along>(a, a) }"""
    text = "(float[B,T] x) => (float[] y) { m = local.Twice<along = 1>(x) y = local.Twice(m) }"
    found = shapes(shapeprop.annotate(parse(text, functions=function), simplify=simplify))
    assert (found["m"], found["y"]) == (["B", "2*T"], ["2*B", "2*T"])
