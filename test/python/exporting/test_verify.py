"""`verify` fails wrong files and no right ones. A wrong file is the export of an impostor."""

import inspect
import io
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from exported import reloaded, script
from test_detectors import DETECTORS
from torch import nn

import shapeprop


def export(model, specs, **options):
    file = io.BytesIO()
    summary = shapeprop.export_specs(model, specs, file, opset_version=18, **options)
    return file.getvalue(), summary


def verified(model, specs, impostor=None, example=None, **options):
    model, impostor = (script(m) if isinstance(m, str) else m for m in (model, impostor))
    file, summary = export(model, specs, **options)
    if impostor:
        file, _ = export(impostor, specs, **options)
    return shapeprop.verify(model, file, summary, example=example)


def branch(condition, then="x * 2"):
    return f"def f(x):\n  if {condition}:\n    return {then}\n  return x + 1"


def function(parameters, result):
    return f"def f({parameters}):\n  return {result}"


LOOKUP = "torch.embedding(torch.arange(3000.)[:, None].sin(), {})"
MASKED = "(x * {}).sum(1)"
ROWS, TOKENS = ["f32[B,T]"], ["i64[B,T]"]

IMPOSTORS = {
    "large floats": ("x * 2", "x.clamp(-400, 400) * 2", ROWS),
    "small floats": ("x / (x * x + 1e-6).sqrt()", "x / (x * x + 1e-8).sqrt()", ["f32[3]"]),
    "an offset": ("x.var(1, False)", "(x * x).mean(1) - x.mean(1) ** 2", ["f32[B,50]"]),
    "flat input": (
        "x / (x.amax() - x.amin()).clamp(min=1e-9)",
        "x / (x.amax() - x.amin())",
        ["f32[B,9]"],
    ),
    "positive input": ("x.log().sum()", "x.log().mean()", ["f32[B,99]"]),
    "a small column": (
        "torch.cat([x * 1e4, x[:, :1].sigmoid() / 100], 1)",
        "torch.cat([x * 1e4, x[:, :1].sigmoid() / 101], 1)",
        ["f32[B,64]"],
    ),
    "logits beside a mask": (
        "x.masked_fill(x < 0.5, -1e9)",
        "(x * 1.01).masked_fill(x < 0.5, -1e9)",
        ROWS,
    ),
    "the last token": (LOOKUP.format("x"), LOOKUP.format("x.clamp(max=2998)"), TOKENS),
    "negative integers": ("x // 3", "torch.div(x, 3, rounding_mode='trunc')", TOKENS),
    "bright pixels": ("x.float()", "x.clamp(max=200).float()", ["u8[B,T]"]),
    "padding": (
        function("x, mask", MASKED.format("mask")),
        function("x, mask", MASKED.format("mask.clamp(min=1)")),
        ["f32[B,T]", "i64[B,T]"],
    ),
    "lengths": (
        function("x, n", MASKED.format("(torch.arange(n.max()) < n[:, None])")),
        function("x, n", MASKED.format("(torch.arange(n.max()) < n.max())")),
        ["f32[B,T]", "i64[B]"],
    ),
    "a far branch": (branch("x.size(1) > 5000"), "x + 1", ROWS),
    "a boundary": (branch("x.size(1) >= 300"), branch("x.size(1) > 300"), ROWS),
    "one size": (branch("x.size(1) == 77"), "x + 1", ROWS),
    "a multiple": (branch("x.size(1) % 29 == 0"), "x + 1", ROWS),
    "equal sizes": (branch("x.size(0) == x.size(1) + 1"), "x + 1", ROWS),
    "two conditions": (branch("x.size(0) > 90 and x.size(1) > 2000"), "x + 1", ROWS),
    "no rows": (branch("x.size(0) < 1", "torch.ones(1, 4)"), "x + 1", ["f32[N,4]"]),
    "a cut in the model": ("x[:, :3000].sum(1)", "x.sum(1)", ROWS),
    "a cut in the file": ("x * 2", "x[:, :3000] * 2", ROWS),
    "a long stride": ("x[:, ::5000].sum(1)", "x[:, 0]", ROWS),
    "a flag": (
        function("x, up: bool", "x + int(up)"),
        function("x, up: bool", "x + 1"),
        [*ROWS, "bool"],
    ),
    "chance in the file": ("x + 0.5", "x + torch.rand_like(x)", ROWS),
    "a wrong ranking": ("x.topk(3)[1]", "x.topk(3, largest=False)[1]", ["f32[B,9]"]),
}


@pytest.mark.parametrize("name", IMPOSTORS)
def test_a_wrong_file_fails(name):
    model, impostor, specs = IMPOSTORS[name]
    checked = verified(model, specs, impostor)
    assert checked.status == "failed", checked
    assert "ONNX Runtime" not in checked.failure.detail
    if name != "no rows":
        assert verified(model, specs).status == "passed"


@pytest.mark.parametrize(
    ("model", "other_form"),
    [
        ("(x + 1000) - 1000", "x * 1"),
        ("x - x.mean(1, True)", "x - (x / x.size(1)).sum(1, True)"),
        ("(x * 3 * 7 / 21).floor()", "x.floor()"),
        ("(x * 0.1).round().topk(5)", None),
        ("x.relu().sort(1, True)", None),
        ("(x * 30).sigmoid(), (x * 30).softmax(1), F.gelu(x * 5)", None),
    ],
)
def test_rounding_and_ties_fail_no_file(model, other_form):
    assert verified(model, ["f32[B,500]"], other_form).status == "passed"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["ssd", "fcos", "retinanet"])
def test_tied_scores_do_not_fail_an_untrained_detector(name):
    torch.manual_seed(0)
    module = DETECTORS[name]()
    module.score_thresh = 0.001
    checked = verified(reloaded(module), ["[f32[3,H,W]]"])
    assert {run.status for run in checked.runs} == {"passed"}
    # RetinaNet's scores are so close that rounding alone decides which boxes it keeps.
    assert all("boxes" in gap and name == "retinanet" for gap in checked.gaps)


def test_an_output_that_is_all_noise_is_not_called_right():
    checked = verified("x * 2, (x * 0.1 * 10 - x * 0.3 / 0.3) * 1e9 + 1e-3", ROWS, "x * 2, x * 0")
    assert checked.status == "inconclusive"
    assert checked.gaps == [
        "the values of 'output.1' were not compared, since it is lost in rounding noise"
    ]


def test_a_dim_that_was_compared_at_one_size_is_a_gap():
    checked = verified("(x * 0 + 1.5 - x.size(1)).sqrt()", ROWS)
    assert (checked.status, checked.gaps[-1]) == ("inconclusive", "T was only compared at 1")
    assert verified("x * 2", ROWS, ranges={"T": (4, 4)}).status == "passed"


def test_a_random_output_is_held_to_its_shape_and_the_others_to_their_values():
    model, state = "x * 2, torch.rand_like(x)", torch.get_rng_state()
    assert verified(model, ROWS).gaps == [
        "the values of 'output.1' were not compared, since it is random"
    ]
    assert verified(model, ROWS, "x * 3, torch.rand_like(x)").status == "failed"
    assert verified(model, ROWS, "x * 2, torch.rand_like(x[:1])").status == "failed"
    assert torch.equal(state, torch.get_rng_state())


def test_a_runtime_may_refuse_an_empty_input_that_is_out_of_range():
    model = branch("x.size(0) == 0", "torch.ones(1, 4)")
    assert verified(model, ["f32[N,4]"], "x + 1 + 0 * x[0]").status == "passed"
    assert verified(model, ["f32[N,4]"], "x + 1", ranges={"N": (1, 99)}).status == "passed"


@pytest.mark.parametrize(
    ("result", "other", "calls"),
    [
        ("x + y.sum(1, True), torch.cat([y, x], 1)", "f32[B,P]", 5),
        ("x * 2, y + x.mean(1, True)", "f32[B,8]", 5),
        ("x + y, x * y", "f32[B,T]", 1),
        ("x * 2, x + y.sum(1, True)", "f32[B,S]", 1),
        ("x * 2, y // 2", "i64[B]", 1),
    ],
)
def test_only_caches_are_fed_back(result, other, calls):
    checked = verified(function("x, y", result), ["f32[B,T]", other])
    assert checked.status == "passed"
    assert ("5 calls in a row" in checked.runs[0].detail) == (calls == 5)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3, eps=0.5)

    def forward(self, x):
        y = self.norm(self.conv(x)).relu_()
        y = y.tanh()
        return torch.cat([x, y]).view(2, -1, 3, x.size(2), x.size(3)).sum(0)


@pytest.mark.parametrize("route", ["script", "trace", "plain"])
def test_the_first_value_that_differs_is_named(route):
    module, image, file = (
        nn.Sequential(Block(), Block(), Block()).eval(),
        torch.ones(2, 3, 5, 7),
        io.BytesIO(),
    )
    compiled = {"script": reloaded, "trace": lambda module: torch.jit.trace(module, image)}
    model = compiled[route](module) if route in compiled else module
    axes = {"x": {0: "B", 2: "H", 3: "W"}}
    summary = shapeprop.export(model, image, file, input_names=["x"], dynamic_axes=axes)
    assert shapeprop.verify(model, file.getvalue(), summary).status == "passed"
    proto = onnx.load_from_string(file.getvalue())
    [node for node in proto.graph.node if node.op_type == "Tanh"][1].op_type = "Sigmoid"
    failure = shapeprop.verify(model, proto.SerializeToString(), summary).failure
    lines, first = inspect.getsourcelines(Block.forward)
    assert "tanh" in lines[failure.origin.line - first]
    assert (failure.origin.op, failure.origin.module) == ("aten::tanh", "1")
    assert failure.origin.file == __file__
    again = shapeprop.verify(model, proto.SerializeToString(), summary, example=failure.inputs)
    assert [(run.values, run.detail) for run in again.runs] == [("example", failure.detail)]


class Keywords(nn.Module):
    def forward(self, pair, unused=None, mask=None, mode="plain", times=2):
        return {"a": pair[0] * mask * times, "b": [pair[1] + len(mode)], "c": None}


def test_a_plain_module_gets_its_arguments_as_export_gave_them():
    model, x, file = Keywords(), torch.ones(2, 3), io.BytesIO()
    summary = shapeprop.export(model, ([x, x + 1], {"mask": x > 0, "mode": "odd"}), file)
    assert shapeprop.verify(model, file.getvalue(), summary).status == "passed"


def test_a_model_in_training_keeps_its_statistics():
    model, file = nn.BatchNorm1d(4), io.BytesIO()
    training = {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
    summary = shapeprop.export(model, torch.randn(5, 4), file, **training)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    assert shapeprop.verify(model, file.getvalue(), summary).status == "passed"
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)


SUM = function("x, y", "x.sum() + y.sum()")


def test_an_example_gives_sizes_that_only_occur_in_arithmetic():
    example = {"x": torch.ones(2, 3), "arr_1": np.ones((2, 1003), "float64")}
    checked = verified(SUM, ["f32[B,T]", "f32[B,2*P+T]"], example=example)
    assert (checked.status, checked.runs[0].sizes) == ("passed", {"B": 2, "T": 3, "P": 500})


@pytest.mark.parametrize(
    ("example", "message"),
    [
        ({"x": np.ones((2, 4))}, r"'x' has the shape \[2, 4\], but the input's is \[B, 3\]"),
        ({"x": np.ones(3)}, r"'x' has the shape \[3\]"),
        ({"x": np.ones((2, 3)), "y": np.ones((5, 4))}, "with B=5"),
        ({"y": np.ones((2, 5))}, r"'y' has the shape \[2, 5\]"),
        ({"y": np.full((2, 4), 0.5)}, "float64 values that are not int64"),
        ({"x": np.full((2, 3), "a")}, "values that are not float32"),
        ({"x": np.ones((99, 3))}, "outside the ranges"),
        ({"z": np.ones(1)}, "has 'z', but the inputs are"),
        ({"x": np.ones((1, 3)), "arr_0": np.ones((1, 3))}, "twice"),
    ],
)
def test_an_example_that_does_not_fit_is_refused(example, message):
    with pytest.raises(shapeprop.UsageError, match=message):
        verified(SUM, ["f32[B,3]", "i64[B,2*T]"], example=example, ranges={"B": (1, 9)})


def test_the_page_on_verifying():
    page = (Path(__file__).parents[3] / "docs/verifying.md").read_text()
    (example,), names = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    exec(example, names)
    assert max(run.sizes["N"] for run in names["checked"].runs) >= 560


def test_the_arguments_of_a_call_are_an_example():
    model = torch.jit.script(torch.nn.Bilinear(2, 3, 4))
    specs = ["f32[B,2]", "f32[B,3]"]
    checked = verified(model, specs, example=(torch.ones(7, 2), torch.ones(7, 3)))
    assert (checked.status, checked.runs[0].sizes) == ("passed", {"B": 7})
    with pytest.raises(shapeprop.UsageError, match="has 3 tensors"):
        verified(model, specs, example=[torch.ones(1, 2)] * 3)
