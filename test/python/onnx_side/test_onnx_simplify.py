"""The simplifier: what it removes, what it must keep, and random size arithmetic."""

import random

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import shapeprop
from onnx_side.claims import annotated, feed, operators, parse, run

SIZES = [{"B": 1, "T": 1}, {"B": 2, "T": 5}, {"B": 3, "T": 14}]


def vector(name, *values):
    numbers = ", ".join(map(str, values))
    return f"{name} = Constant<value = int64[{len(values)}] {{{numbers}}}>()"


DIMS = f"""s = Shape(x) {vector("zero", 0)} {vector("one", 1)} {vector("two", 2)}
    b = Gather(s, zero) t = Gather(s, one)"""


def simplified(body, outputs="float[] y", sizes=SIZES, **options):
    text = f"(float[B,T,6] x) => ({outputs}) {{ {DIMS} {body} }}"
    model = annotated(text, *sizes, simplify=True, **options)
    onnx.checker.check_model(model, full_check=True)
    return model


def constants(model):
    nodes = (node for node in model.graph.node if node.op_type == "Constant")
    return [numpy_helper.to_array(node.attribute[0].t).tolist() for node in nodes]


@pytest.mark.parametrize("opset", [9, 13, 18])
def test_a_reshape_target_becomes_constant(opset):
    body = f"{vector('three', 3)} m = Mul(t, two) n = Concat<axis = 0>(b, m, three)"
    model = simplified(
        f"{body} y = Reshape(x, n)", opset=opset, ranges={"B": (1, 99), "T": (1, 99)}
    )
    assert (operators(model), constants(model)) == (["Reshape"], [[0, -1, 3]])


def test_no_minus_one_stands_beside_a_size_that_may_be_zero():
    body = f"{vector('six', 6)} n = Concat<axis = 0>(b, six, t) y = Reshape<allowzero = 1>(x, n)"
    simplified(body, sizes=[{"B": 0, "T": 3}, *SIZES], ranges={"B": (0, 9)})


def test_an_expression_is_computed_once():
    body = """r = Relu(x) u = Shape(r) v = Gather(u, one) m = Add(t, t) n = Mul(v, two)
        p = ConstantOfShape(m) q = ConstantOfShape(n) y = Add(p, q)"""
    assert operators(simplified(body)) == ["Shape", "Gather", "Mul", "ConstantOfShape", "Add"]


NO_OPS = [
    "r = Identity(x)",
    "r = Cast<to = 1>(x)",
    "r = Expand(x, s)",
    "r = Slice(x, zero, t, one)",
    "r = Concat<axis = 0>(x)",
    "e = Slice(x, zero, zero, one) r = Concat<axis = 1>(e, x)",
    "f = Flatten(x) r = Reshape(f, s)",
    "f = Unsqueeze(x, one) r = Squeeze(f, one)",
    "f = Transpose<perm = [1, 2, 0]>(x) r = Transpose<perm = [2, 0, 1]>(f)",
    "k = Constant<value_float = 1.0>() r = Mul(k, x)",
    "r = Dropout(x)",
    f"{vector('p', 0, 0, 0, 0, 0, 0)} r = Pad(x, p)",
]
SAME_SHAPE = [
    f"{vector('m', -1)} {vector('e', -(2**62))} r = Slice(x, m, e, one, m)",
    f"{vector('p', 0, 0, 1, 0, 0, -1)} r = Pad(x, p)",
    "f = Cast<to = 7>(x) r = Cast<to = 1>(f)",
    "k = Constant<value_float = 1.0>() r = Div(k, x)",
]


@pytest.mark.parametrize("body", NO_OPS)
def test_a_no_op_goes(body):
    assert operators(simplified(f"{body} y = Sin(r)")) == ["Sin"]


@pytest.mark.parametrize("body", SAME_SHAPE)
def test_what_only_keeps_the_shape_stays(body):
    assert operators(simplified(f"{body} y = Atan(r)")) != ["Atan"]


def test_outputs_keep_their_names():
    body = "y = Identity(x) a = Relu(x) z = Identity(a) w = Relu(x) n = Identity(two)"
    model = simplified(body, "float[] y, float[] z, float[] w, int64[] n")
    assert [output.name for output in model.graph.output] == ["y", "z", "w", "n"]
    assert sorted(operators(model)) == ["Identity", "Identity", "Relu"]


def test_random_numbers_are_not_shared():
    text = """(float[T] x) => (float[] y) {
        a = RandomNormalLike(x) b = RandomNormalLike(x) y = Sub(a, b) }"""
    model = shapeprop.annotate(parse(text), simplify=True)
    assert operators(model).count("RandomNormalLike") == 2


def test_only_dead_initializers_go_and_a_default_is_not_folded():
    model = parse("(float[B,6] x, int64[2] n) => (float[] y) { r = Reshape(x, n) y = Add(r, w) }")
    arrays = {"n": np.array([-1, 3]), "w": np.ones((500, 1, 1), "f"), "dead": np.ones(500, "f")}
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items())
    lean = shapeprop.annotate(model, simplify=True)
    assert list(lean.graph.initializer) == list(model.graph.initializer)[:2]
    assert run(lean, feed(lean, {"B": 2}, n=[6, 2]))["y"].shape == (500, 6, 2)


def test_inlined_branches_may_share_names():
    side = "() => (float[] p) <float[1] w = {2}> { h = Add(x, w) p = Sin(h) }"
    other = side.replace("{2}", "{3}")
    body = f"""c = Greater(t, zero) u = If(c) <then_branch = a {side}, else_branch = b {side}>
        v = If(c) <then_branch = a {other}, else_branch = b {other}> y = Sub(u, v)"""
    assert operators(simplified(body, ranges={"T": (1, 99)})) == ["Add", "Sin", "Add", "Sin", "Sub"]


@pytest.mark.parametrize("opset", [9, 10, 12, 18])
@pytest.mark.parametrize("seed", range(8))
def test_random_size_arithmetic(seed, opset):
    """Every step is an output, so the runtime judges both the algebra and its lowering."""
    chance = random.Random(seed)
    values, lines = ["b", "t"], []
    for step in range(10):
        lines.append(vector(f"k{step}", chance.choice([-7, -2, 2, 3, 4, 9])))
        a, b = chance.choice(values), chance.choice([*values, f"k{step}"])
        op = chance.choice(["Add", "Sub", "Sub", "Mul", "Div", "Div", "Mod", "Where"])
        if op == "Where":
            lines.append(f"c{step} = Less({a}, {b}) v{step} = Where(c{step}, {a}, two)")
        elif op in ("Div", "Mod"):
            divisor = chance.choice(["b", "t", f"k{step}", f"k{step}"])
            lines.append(f"v{step} = {op if opset > 9 else 'Div'}({a}, {divisor})")
        else:
            lines.append(f"v{step} = {op}({a}, {b})")
        values.append(f"v{step}")
    lines.append(f"y = Concat<axis = 0>({', '.join(values)})")
    simplified(" ".join(lines), "int64[] y", opset=opset)
