"""The back end's names and stages, and its way in from the custom op."""

import io

import onnx
import pytest
import torch
from exported import assert_matches, exported, output_shapes, reloaded, script
from torch import nn

import shapeprop
from shapeprop.cli import main


class Stack(nn.Module):
    """It uses its layers in another order than that of its state dict."""

    def __init__(self):
        super().__init__()
        self.head = nn.Conv1d(4, 2, 1)
        self.blocks = nn.Sequential(nn.Conv1d(3, 4, 3), nn.Sequential(nn.ReLU(), nn.Tanh()))
        self.register_buffer("shift", torch.rand(3, 1))
        self.gain = nn.Parameter(torch.rand(2, 1))

    def forward(self, x):
        return self.head(self.blocks(x + self.shift)) * self.gain


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Conv1d(3, 3, 1, bias=False), nn.Conv1d(3, 3, 1, bias=False)
        self.second.weight = self.first.weight

    def forward(self, x):
        return self.second(self.first(x).relu())


def as_traced(model):
    return torch.jit.trace(model, torch.rand(2, 3, 7))


@pytest.fixture(params=[reloaded, as_traced, lambda model: model], ids=["script", "trace", "eager"])
def export(request):
    def run(model):
        file, axes = io.BytesIO(), {"x": {0: "B", 2: "T"}}
        subject = request.param(model.eval())
        shapeprop.export(
            subject, (torch.rand(2, 3, 7),), file, input_names=["x"], dynamic_axes=axes
        )
        proto = onnx.load_from_string(file.getvalue())
        assert_matches(proto, model, torch.randn(3, 3, 5))
        return proto

    return run


def computing(proto):
    return [node for node in proto.graph.node if node.op_type != "Constant"]


def test_nodes_are_named_by_module_and_weights_as_the_state_dict_lists_them(export):
    model = Stack()
    proto = export(model)
    assert [weight.name for weight in proto.graph.initializer] == list(model.state_dict())
    assert [node.name for node in computing(proto)] == [
        "/Add",
        "/blocks.0/Conv",
        "/blocks.1.0/Relu",
        "/blocks.1.1/Tanh",
        "/head/Conv",
        "/Mul",
    ]


def test_a_tied_weight_is_written_once(export):
    proto = export(Tied())
    (weight,) = proto.graph.initializer
    assert weight.name in {"first.weight", "second.weight"}
    assert [node.input[1] for node in proto.graph.node if node.op_type == "Conv"] == [
        weight.name
    ] * 2


def test_the_op_writes_the_same_graph_as_python(tmp_path):
    model, path = reloaded(Stack()), tmp_path / "m.onnx"
    names = torch.ops.shapeprop.export_onnx(
        model, ["f32[B,3,T]"], str(path), opset=13, input_names=["audio"], output_names=["scores"]
    )
    assert names == (["audio"], ["scores"])
    proto = onnx.load(path)
    assert output_shapes(proto) == [["B", 2, "T - 2"]]
    wanted = exported(model, "f32[B,3,T]", opset=13, input_names=["audio"], output_names=["scores"])
    assert proto.graph == wanted.graph
    assert proto.opset_import == wanted.opset_import


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("f32[B,3", {}),
        ("f32[B,5,T]", {}),
        ("f32[B,3,T]", {"method": "encode"}),
        ("f32[B,3,T]", {"pick": ["logits"]}),
        ("f32[B,3,T]", {"assume": ["Q > 1"]}),
        ("f32[B,3,T]", {"lift_state": True, "freeze_state": True}),
    ],
)
def test_the_op_raises_what_python_does_and_leaves_no_file(tmp_path, spec, options):
    model, path = reloaded(Stack()), str(tmp_path / "m.onnx")
    with pytest.raises(shapeprop.Error) as from_python:
        shapeprop.export_specs(model, [spec], path, **options)
    with pytest.raises(RuntimeError) as from_op:
        torch.ops.shapeprop.export_onnx(model, [spec], path, **options)
    assert str(from_op.value) == str(from_python.value)
    assert list(tmp_path.iterdir()) == []


def test_the_command_dumps_the_graph_after_each_stage(tmp_path):
    source, folder = tmp_path / "m.pt", tmp_path / "new" / "stages"
    reloaded(Stack()).save(source)
    command = ["export", source, tmp_path / "m.onnx", "--input=f32[B,3,T]", "--dump-stages", folder]
    assert main(list(map(str, command))) == 0
    files = sorted(folder.iterdir())
    assert [int(file.name[:2]) for file in files] == list(range(1, len(files) + 1))
    dumps = {file.stem[3:]: file.read_text() for file in files}
    landmarks = ["inline", "functionalize", "flatten", "lower", "simplify", "name"]
    assert [stage for stage in dumps if stage in landmarks] == landmarks
    assert "prim::GetAttr" in dumps["inline"]
    assert "f32[B,4,T - 2] = aten::relu(" in dumps["flatten"]
    assert "f32[B,4,T - 2] = Relu(" in dumps["lower"]


def test_a_refused_export_keeps_the_dumps_that_lead_up_to_it(tmp_path):
    with pytest.raises(shapeprop.ModelError, match="aten::hash_tensor"):
        exported(script("torch.hash_tensor(x)"), "f32[N]", dump_stages=str(tmp_path))
    assert max(tmp_path.iterdir()).name.endswith("-flatten.txt")


def test_export_needs_no_stock_exporter(monkeypatch, export):
    def broken(*_):
        raise AssertionError("the stock exporter ran")

    monkeypatch.setattr(torch._C, "_jit_pass_onnx", broken)
    assert "Conv" in [node.op_type for node in export(Stack()).graph.node]


def test_large_equal_weights_are_written_once():
    layers = [torch.nn.Embedding(200, 100) for _ in range(3)]
    layers[1].load_state_dict(layers[0].state_dict())

    class Sum(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.ModuleList(layers)

        def forward(self, ids):
            return self.layers[0](ids) + self.layers[1](ids + 1) * self.layers[2](ids)

    def weights(**options):
        file = io.BytesIO()
        summary = shapeprop.export_specs(model, ["i64[T]"], file, **options)
        assert shapeprop.verify(model, file.getvalue(), summary).status == "passed"
        return [weight.name for weight in onnx.load_from_string(file.getvalue()).graph.initializer]

    model = torch.jit.script(Sum())
    assert weights() == ["layers.0.weight", "layers.2.weight"]
    assert len(weights(keep_initializers_as_inputs=True)) == 3
