"""`check` says which shapes an ONNX file takes."""

import itertools
import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

from shapeprop import UsageError, check


def test_it_agrees_with_the_runtime(written):
    path = written("""(float[B,T] x, float[B,U] y) => (float[] z) {
        s = Constant<value_ints = [0, 3, -1]>() r = Reshape(x, s)
        j = Concat<axis = 1>(y, y) k = Transpose(j) z = MatMul(x, k) }""")
    session = onnxruntime.InferenceSession(path)

    def runs(shapes):
        try:
            return bool(session.run(None, {n: np.ones(s, "f") for n, s in shapes.items()}))
        except Exception:
            return False

    for t, u in itertools.product(range(1, 14), range(1, 8)):
        shapes = {"x": (2, t), "y": (2, u)}
        result = check(path, shapes)
        assert result.valid == runs(shapes)
        assert result.valid or runs(result.nearest_shapes)


def test_the_command(run, strided):
    assert run("check", strided, "-i", "f32[1,3,32,32]") == (0, "Valid: B=1 H=32 W=32\n", "")
    status, out, _ = run("check", strided, "-i", "image:1x3x29x8")
    assert status == 1
    assert "H % 4 == 0 does not hold for H=29" in out and "W >= 12" in out
    assert "B=1 H=28 W=12" in out and "[1, 3, 28, 12]" in out
    status, out, _ = run("check", strided, "-i", "(0, 3, 32, 32)", "--json")
    assert (status, json.loads(out)["broken"]) == (1, ["1 <= B <= 16777216"])


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ("f16[1,3,32,32]", "must be float32, not float16"),
        (np.ones((1, 3, 32, 32)), "must be float32, not float64"),
        (torch.ones(3, 32, 32), "must have 4 dims, not 3"),
        ((1, 4, 32, 32), "dim 1 of 'image' is 4, but must be 3"),
        ([[1, 3, 2**70, 32]], "H <= 16777216 does not hold"),
    ],
)
def test_each_kind_of_problem(strided, given, problem):
    result = check(onnx.load(strided), given)
    assert not result and problem in result.problems[0]
    assert check(strided, result.nearest_shapes)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], "'image' is not given"),
        (["f32[B,3,32,32]"], "as a number"),
        ({"other": (1, 2)}, "no input 'other'"),
        (["1x3x32x32"] * 2, "too many"),
        (["image:1x3x32x32"] * 2, "given twice"),
        ([object()], "an array, a shape"),
        (["f32[1,3"], "expected"),
    ],
)
def test_bad_usage(strided, inputs, message):
    with pytest.raises(UsageError, match=message):
        check(strided, inputs)


def windowed(x, mask, offset: int):
    assert x.size(1) + offset <= 100
    return x * mask + offset


def test_asserts_numbers_and_shared_sizes(exported):
    path = exported(windowed, "f32[B,T]", "f32[B,T]", "offset:int")
    assert check(path, ["2x60", "2x60", "offset=40"]).sizes == {"B": 2, "T": 60, "offset": 40}
    assert check(path, [(2, 60), (2, 60), np.array(41)]).broken
    assert "for want of offset" in check(path, ["2x60", "2x60"]).gaps[0]
    [problem] = check(path, [(2, 60), (2, 61), 0]).problems
    assert problem == "dim 1 of 'mask' is 61, but must be T, which is 60"


def scaled(x, mask):
    return x.sum() * mask


def test_a_size_that_never_stands_alone(exported):
    path = exported(scaled, "f32[T]", "f32[T+2*P]", ranges={"P": (0, 8)})
    assert check(path, [(5,), (11,)]).sizes == {"T": 5, "P": 3}
    for length in (4, 12, 23):
        result = check(path, [(5,), (length,)])
        assert not result and check(path, result.nearest_shapes)


def test_what_is_not_known_is_said(written):
    path = written("(float[N] x) => (float[] y) { y = local.Mystery(x) }")
    result = check(path, [(3,)])
    assert result.valid and "may demand more" in result.gaps[0]


@pytest.mark.parametrize("key", ["ranges", "constraints", "state"])
@pytest.mark.parametrize("text", ["{", "[1]"])
def test_malformed_metadata(written, key, text):
    path = written("(float[N] x) => (float[] y) { y = Relu(x) }", **{key: text})
    with pytest.raises(UsageError, match="malformed"):
        check(path, [(3,)])
