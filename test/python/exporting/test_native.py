"""Our own back end, with no stock exporter to fall back on."""

import io

import onnx
import pytest
import torch
from exported import assert_matches, exported, output_shapes, reloaded, script
from torch import nn

import shapeprop
from shapeprop import rules
from shapeprop.cli import main


@pytest.fixture(autouse=True)
def only_native(monkeypatch):
    monkeypatch.setenv("SHAPEPROP_BACK_END", "native")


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
    with pytest.raises(shapeprop.ModelError, match="aten::igamma"):
        exported(script("x.igamma(x)"), "f32[N]", dump_stages=str(tmp_path))
    assert max(tmp_path.iterdir()).name.endswith("-flatten.txt")


@pytest.fixture
def register():
    names = []

    def add(name, symbolic):
        torch.onnx.register_custom_op_symbolic(name, symbolic, 18)
        names.append(name)

    yield add
    for name in names:
        torch.onnx.unregister_custom_op_symbolic(name, 18)


def silu(g, x):
    return g.op("Div", x, g.op("Exp", g.op("Softplus", g.op("Neg", x))))


def log_sigmoid(g, x):
    return g.op("Neg", g.op("Softplus", g.op("Neg", x)))


@pytest.mark.parametrize(
    ("symbolic", "operators"),
    [(silu, ["Neg", "Softplus", "Exp", "Div"]), (log_sigmoid, ["Neg", "Softplus", "Neg"])],
)
def test_a_users_symbolic_replaces_our_lowering_or_decomposition(register, symbolic, operators):
    name = symbolic.__name__
    register(f"aten::{name}", symbolic)
    proto = exported(script(f"torch.ops.aten.{name}(x).flatten()"), "f32[B,T]")
    assert [node.op_type for node in computing(proto)][:-1] == operators
    assert output_shapes(proto) == [["B*T"]]


def test_a_custom_operators_symbolic_sees_its_constants_and_types(register):
    library = torch.library.Library("shapeprop_native", "DEF")
    library.define("stack(Tensor x, int times) -> Tensor")
    library.impl("stack", lambda x, times: torch.cat([x] * times), "CPU")
    seen = []

    @torch.onnx.symbolic_helper.parse_args("v", "i")
    def stack(g, x, times):
        seen.append((x.type().dtype(), x.type().varyingSizes(), times))
        return g.op("Concat", *[x] * times, axis_i=0)

    # It has no shape rule, so its shape comes from the nodes that the symbolic makes.
    register("shapeprop_native::stack", stack)
    proto = exported(script("torch.ops.shapeprop_native.stack(x, 3).relu()"), "f32[N,4]")
    assert seen[0] == (torch.float32, [None, 4], 3)
    assert output_shapes(proto) == [["3*N", 4]]


def test_a_node_of_the_users_own_domain_gets_the_shape_of_the_rule(register):
    library = torch.library.Library("shapeprop_native_domain", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    name, file = "shapeprop_native_domain::twice", io.BytesIO()
    shapeprop.register_rule(name)(lambda x: rules.Tensor(x.dtype, (2 * x.shape[0],)))
    register(name, lambda g, x: g.op("my::Twice", x, mode_s="fast"))
    model = script("torch.ops.shapeprop_native_domain.twice(x).relu()")
    shapeprop.export_specs(model, ["f32[N]"], file, opset_version=18, custom_opsets={"my": 3})
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    node = proto.graph.node[0]
    assert (node.domain, node.op_type, node.attribute[0].s) == ("my", "Twice", b"fast")
    assert {entry.domain: entry.version for entry in proto.opset_import} == {"": 18, "my": 3}
    assert output_shapes(proto) == [["2*N"]]


def test_a_symbolic_that_gives_another_shape_is_refused(register):
    register("aten::silu", lambda g, x: g.op("Concat", x, x, axis_i=1))
    with pytest.raises(shapeprop.ModelError, match=r"aten::silu.*\[N,8\].*\[N,4\]"):
        exported(script("F.silu(x)"), "f32[N,4]")
