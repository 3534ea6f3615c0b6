"""`export` and `enabled` in the place of `torch.onnx.export`."""

import io
import threading

import claims
import onnx
import pytest
import torch
from exported import assert_matches, output_shapes, reloaded, script
from torch import nn
from torch.onnx._internal.torchscript_exporter import utils

import shapeprop
from shapeprop import rules

IMAGE = {"input_names": ["image"], "dynamic_axes": {"image": {0: "B", 2: "H", 3: "W"}}}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.ReLU(True), nn.Dropout()
        )

    def forward(self, x):
        y = self.body(x)
        return y.view(y.size(0), 4, -1).transpose(1, 2)


def export(model, args, function=shapeprop.export, **options):
    file = io.BytesIO()
    function(model, args, file, **options)
    return onnx.load_from_string(file.getvalue())


def example():
    return torch.randn(2, 3, 8, 6)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda net: net,
        torch.jit.script,
        reloaded,
        lambda net: torch.jit.trace(net, example()),
        lambda net: torch.jit.freeze(torch.jit.script(net)),
    ],
    ids=["plain", "scripted", "reloaded", "traced", "frozen"],
)
def test_every_kind_of_model(prepare):
    net = Net().eval()
    proto = export(prepare(net), example(), **IMAGE)
    onnx.checker.check_model(proto, full_check=True)
    assert output_shapes(proto) == [["B", "((H + 1)//2)*((W + 1)//2)", 4]]
    assert not claims.check(proto, {"B": 3, "H": 5, "W": 12})
    assert_matches(proto, net, torch.randn(1, 3, 11, 7))


@pytest.mark.parametrize("prepare", [lambda net: net, torch.jit.script], ids=["plain", "scripted"])
def test_the_model_is_left_as_it_was(prepare):
    model = prepare(Net())
    frozen = list(model.modules())[3].eval()
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    export(model, example())
    assert (model.training, frozen.training) == (True, False)
    torch.testing.assert_close(model.state_dict(), before)


@pytest.mark.parametrize(
    "options",
    [
        {"opset_version": 9},
        {"opset_version": 11},
        {"do_constant_folding": False},
        {"training": torch.onnx.TrainingMode.PRESERVE},
        {"export_modules_as_functions": True},
        {"operator_export_type": torch.onnx.OperatorExportTypes.ONNX_FALLTHROUGH},
        {"simplify": False, "dynamo": False, "output_names": ["y"]},
    ],
    ids=str,
)
def test_the_exporters_options(options):
    net = Net().eval()
    assert_matches(export(net, (example(),), **IMAGE, **options), net, torch.randn(1, 3, 11, 7))


@pytest.mark.parametrize(
    "options", [{"keep_initializers_as_inputs": True}, {"export_params": False}]
)
def test_weights_as_inputs(options):
    proto = export(torch.jit.script(nn.Conv1d(3, 4, 1)), torch.ones(1, 3, 5), **options)
    assert [port.name for port in proto.graph.input] == ["input", "weight", "bias"]


def test_a_traced_cell_writes_to_the_pieces_of_its_gates():
    cell = nn.LSTMCell(3, 2)
    proto = export(cell, torch.ones(2, 3), input_names=["x"], dynamic_axes={"x": {0: "B"}})
    assert "ScatterElements" not in claims.operators(proto)
    assert_matches(proto, cell, torch.randn(5, 3))


def test_keywords_none_and_numbers():
    model = script("def f(x, y: Optional[Tensor], n: int = 1, flip: bool = False):\n  return x[:n]")
    proto = export(model, (torch.ones(5), None), kwargs={"n": 2}, dynamic_axes={"x": [0]})
    assert claims.shapes(proto)["x"] == ["x_dynamic_axes_1"]
    for count in (2, -1, 99):
        feed = {"x": torch.ones(7).numpy(), "n": torch.tensor(count).numpy()}
        assert len(claims.run(proto, feed)["output"]) == len(range(7)[:count])


def test_dim_names_are_text_and_output_names_are_checked():
    axes = {"x": {0: "batch-size", 1: "T"}, "y": {0: "batch-size", 1: "T"}, "z": {1: "kept"}}
    with pytest.warns(shapeprop.ShapeWarning, match="'T'"):
        proto = export(
            script("x[:, ::2], x[:, 1:]"),
            torch.ones(2, 6),
            output_names=["y", "z"],
            dynamic_axes=axes,
        )
    assert output_shapes(proto) == [["batch-size", "(T + 1)//2"], ["batch-size", "kept"]]


def test_one_name_for_two_sizes_is_no_promise():
    model, axes = script("def f(x, y):\n  return torch.cat([x, y])"), {"x": {0: "n"}, "y": {0: "n"}}
    with pytest.warns(shapeprop.ShapeWarning, match="sizes 2 and 3"):
        assert output_shapes(export(model, (torch.ones(2), torch.ones(3)), dynamic_axes=axes)) == [
            ["n + n_2"]
        ]


def test_a_clash_of_names_is_an_error():
    with pytest.raises(shapeprop.UsageError, match="named 'x'"):
        export(script("x + 1"), torch.ones(2), output_names=["x"])


def test_a_custom_operators_rule_reaches_the_file():
    library = torch.library.Library("shapeprop_drop_in", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    shapeprop.register_rule("shapeprop_drop_in::twice")(
        lambda x: rules.Tensor(x.dtype, (2 * x.shape[0],))
    )
    torch.onnx.register_custom_op_symbolic(
        "shapeprop_drop_in::twice", lambda g, x: g.op("my::Twice", x), 18
    )
    model = script("torch.ops.shapeprop_drop_in.twice(x).relu()")
    proto = export(model, torch.ones(3), dynamic_axes={"x": {0: "N"}}, opset_version=18)
    assert output_shapes(proto) == [["2*N"]]


def test_a_lowering_that_bakes_a_size_is_caught():
    def baked(g, x):
        return g.op("Reshape", x, g.op("Constant", value_t=torch.tensor([3])))

    torch.onnx.register_custom_op_symbolic("aten::erfc", baked, 18)
    try:
        with pytest.raises(shapeprop.ModelError, match="aten::erfc"):
            export(
                script("x.erfc() + 1"),
                torch.ones(3),
                dynamic_axes={"x": {0: "N"}},
                opset_version=18,
            )
    finally:
        torch.onnx.unregister_custom_op_symbolic("aten::erfc", 18)


def test_enabled_acts_on_its_own_thread_and_leaves_torch_as_it_was():
    before, public, results = dict(vars(utils)), torch.onnx.export, []

    def stock():
        results.append(export(Net().eval(), example(), public, dynamo=False, **IMAGE))

    stock()
    with pytest.raises(KeyError), shapeprop.enabled():
        other = threading.Thread(target=stock)
        other.start()
        other.join()
        stock()
        raise KeyError
    stock()
    assert [bool(proto.metadata_props) for proto in results] == [False, False, True, False]
    assert output_shapes(results[0]) == output_shapes(results[1])
    own = {"__warningregistry__": None}  # Python adds it when a module first warns.
    assert vars(utils) | own == before | own
    assert torch.onnx.export is public


def test_the_same_model_gives_the_same_bytes():
    model = reloaded(Net())
    assert export(model, example(), **IMAGE) == export(model, example(), **IMAGE)


def test_a_failed_export_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    with pytest.raises(shapeprop.ModelError):
        shapeprop.export(script("torch.hash_tensor(x)"), torch.ones(3), path)
    assert [(entry, entry.read_bytes()) for entry in tmp_path.iterdir()] == [(path, b"old")]


def test_a_trace_that_gives_two_parameters_one_name():
    def cosine(x):
        return x.cos()

    model = torch.jit.trace(
        lambda *xs: cosine(xs[0]) - cosine(xs[1]), (torch.ones(2), torch.ones(1))
    )
    first, second = (argument.name for argument in model.schema.arguments)
    assert first == second
    summary = shapeprop.export(model, (torch.ones(2), torch.ones(1)), file := io.BytesIO())
    assert shapeprop.verify(model, file.getvalue(), summary).status == "passed"
    assert summary.input_names == [first, f"{first}_1"]
