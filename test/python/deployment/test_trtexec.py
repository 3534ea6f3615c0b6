"""The three shapes of a profile are valid, and the command says them."""

import shlex
import warnings

import onnx
import pytest

from shapeprop import ModelError, ShapeWarning, UsageError, check, trtexec_profile

RANGES = {"B": (1, 8), "H": (1, 250), "W": (1, 250)}


def test_the_command(run, strided):
    ranges = [f"--range={name}={low}..{high}" for name, (low, high) in RANGES.items()]
    status, out, err = run("deploy", strided, "--for=trtexec", *ranges, "--typical", "B=2,H=225")
    assert status == 0
    assert shlex.split(out)[3:] == [
        "--minShapes=image:1x3x12x12",
        "--optShapes=image:2x3x224x132",
        "--maxShapes=image:8x3x248x248",
    ]
    assert err == "warning: H=225 is not valid, so the typical H is 224\n"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"ranges": {"B": (1, 8)}}, UsageError, "greatest value of H, W"),
        ({"ranges": RANGES | {"X": (1, 2)}}, UsageError, "no symbol 'X'"),
        ({"ranges": RANGES, "typical": {"X": 1}}, UsageError, "no size 'X'"),
        ({"ranges": RANGES, "typical": {"B": 9}}, UsageError, "outside its range"),
        ({"ranges": RANGES | {"H": (13, 15)}}, ModelError, "H % 4 == 0"),
    ],
)
def test_refusals(strided, options, error, message):
    with pytest.raises(error, match=message):
        trtexec_profile(strided, **options)


def budgeted(x):
    assert x.size(0) * x.size(1) <= 1000
    return x + 1


def test_sizes_that_a_constraint_ties_together(exported):
    path = exported(budgeted, "f32[B,T]", ranges={"B": (1, 16), "T": (8, 512)})
    profile = trtexec_profile(path, typical={"B": 2, "T": 300})
    assert (profile.min["x"], profile.opt["x"]) == ((1, 8), (2, 300))
    assert profile.max["x"] == (3, 333) and check(path, profile.max)
    with pytest.warns(ShapeWarning, match=r"T is in 8\.\.64"):
        assert trtexec_profile(path, ranges={"T": (1, 64)}).min["x"] == (1, 8)


def test_static_inputs_get_no_shapes(written):
    path = written("(float[2] x, float[N] y) => (float[] z) { z = Concat<axis = 0>(x, y) }")
    assert trtexec_profile(path, ranges={"N": (0, 4)}).command[3] == "--minShapes=y:0"
    path = written("(float[2] x) => (float[] z) { z = Relu(x) }")
    assert trtexec_profile(path).command == ["trtexec", f"--onnx={path}", "--saveEngine=model.plan"]


@pytest.mark.parametrize(
    ("name", "status"), [("a:0 $(b) `c`;", 0), ("a,b", 1), ("a'", 1), ("a\x1b[2J", 1)]
)
def test_names_stay_text(run, written, name, status):
    model = onnx.load(written("(float[N] x) => (float[] z) { z = Relu(x) }"))
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    onnx.save(model, "it's $x.onnx")
    found, out, err = run("deploy", "it's $x.onnx", "--for=trtexec", "--range=N=1..2")
    assert found == status and "\x1b" not in out + err
    if not status:
        assert shlex.split(out)[1::2] == [
            "--onnx=it's $x.onnx",
            f"--minShapes={name}:1",
            f"--maxShapes={name}:2",
        ]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(x)", None),
        ("y = Det(x)", r"Det \(1 node\)"),
        ("y = local.Mine(x)", "local::Mine without a plugin"),
        ("y = Cast<to = 11>(x)", "float64 as float32"),
        ("y = Cast<to = 5>(x)", "int16"),
        ("y = MaxPool<kernel_shape = [2, 2], dilations = [2, 2]>(x)", "MaxPool with dilations"),
        ('s = Constant<value_ints = [1, 1, 8, 8]>() y = Resize<mode = "cubic">(x, , , s)', "cubic"),
        ("a = Constant<value_ints = [0, 1, 2, 3, 4]>() y = Unsqueeze(x, a)", "at most 8 dims"),
        (
            "s = Constant<value = float {1}>() z = Constant<value = uint8 {3}>() "
            "y = QuantizeLinear(x, s, z)",
            "zero point",
        ),
    ],
)
def test_what_tensorrt_cannot_take(written, body, message):
    model = onnx.load(written(f"(float[1,1,4,4] x) => (float[] y) {{ {body} }}"))
    model.graph.output[0].ClearField("type")
    onnx.save(model, "model.onnx")
    with (
        pytest.warns(ShapeWarning, match=message)
        if message
        else warnings.catch_warnings(action="error")
    ):
        trtexec_profile("model.onnx")
