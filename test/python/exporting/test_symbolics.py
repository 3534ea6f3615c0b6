"""Users' own symbolic functions."""

import io

import onnx
import pytest
import torch
import torch.utils.checkpoint
from exported import assert_matches, exported, output_shapes, script
from torch import nn

import shapeprop
from shapeprop import rules


def computing(proto):
    return [node for node in proto.graph.node if node.op_type != "Constant"]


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


def unverified(code):
    shapeprop.export_specs(script(code), ["f32[N]"], file := io.BytesIO(), opset_version=18)
    return onnx.load_from_string(file.getvalue())


class Calling(nn.Module):
    def __init__(self, function, layer=None):
        super().__init__()
        self.function, self.layer = function, layer

    def forward(self, x):
        return self.function(x)


def traced_by_export(model, **options):
    file = io.BytesIO()
    shapeprop.export(
        model, (torch.rand(2, 4),), file, input_names=["x"], dynamic_axes={"x": {0: "N"}}, **options
    )
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    return proto


class Pair(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.save_for_backward(x)
        return x * factor, x.sum(1)


class VendorPair(Pair):
    @staticmethod
    def symbolic(g, x, factor):
        scaled, sums = g.op("vendor::Pair", x, factor_f=factor, outputs=2)
        return scaled.setType(x.type()), sums


@pytest.mark.parametrize("prepare", [lambda m: m, lambda m: torch.jit.trace(m, torch.rand(2, 4))])
def test_a_function_without_a_symbolic_is_exported_as_its_forward(prepare):
    model = Calling(lambda x: Pair.apply(x, 3.0)).eval()
    assert_matches(traced_by_export(prepare(model)), model, torch.randn(5, 4))


def test_a_function_keeps_the_type_that_its_symbolic_sets():
    proto = traced_by_export(Calling(lambda x: [y.relu() for y in VendorPair.apply(x, 3.0)]))
    assert [node.op_type for node in computing(proto)] == ["Pair", "Relu", "Relu"]
    scaled, sums = output_shapes(proto)
    assert scaled == ["N", 4]
    assert len(sums) == 1 and sums != [2]


def test_a_checkpointed_block_uses_its_weights():
    layer = nn.Linear(4, 3)
    model = Calling(
        lambda x: torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=True), layer
    )
    assert_matches(traced_by_export(model.eval()), model, torch.randn(5, 4))


def test_a_symbolic_wins_over_an_operator_that_would_be_dropped(register):
    register("aten::dropout", lambda g, x, *_: g.op("Neg", x))
    assert [node.op_type for node in computing(unverified("torch.dropout(x, 0.5, False)"))] == [
        "Neg"
    ]


def test_a_symbolic_may_make_a_branch(register):
    from torch.onnx._internal.torchscript_exporter import jit_utils

    def flip_if_negative(g, x):
        total = g.op("ReduceSum", x, keepdims_i=0)
        is_negative = g.op("Less", total, g.op("Constant", value_t=torch.tensor(0.0)))
        result, sides, _ = jit_utils.add_op_with_blocks(g, "If", is_negative, n_blocks=2)
        for side, operator in zip(sides, ("Neg", "Identity"), strict=True):
            side.block.registerOutput(side.op(operator, x))
        return result

    register("aten::silu", flip_if_negative)
    proto = unverified("F.silu(x)")
    for sign in (1, -1):
        assert_matches(proto, torch.abs, sign * torch.rand(3))


def test_a_symbolic_gives_a_complex_result_as_pairs(register):
    def spectrum(g, x, *_):
        return g.op(
            "DFT",
            g.op("Unsqueeze", x, g.op("Constant", value_t=torch.tensor([2]))),
            axis_i=1,
            onesided_i=1,
        )

    register("aten::fft_rfft", spectrum)
    model = script("torch.fft.rfft(x).abs()")
    proto = exported(model, "f32[N,8]")
    assert "DFT" in [node.op_type for node in proto.graph.node]
    assert_matches(proto, model, torch.randn(3, 8))


def test_modules_as_functions_are_left_to_stock_and_annotated():
    model = nn.Sequential(nn.Linear(4, 6), nn.ReLU()).eval()
    proto = traced_by_export(model, export_modules_as_functions={nn.Linear}, opset_version=17)
    assert [function.name for function in proto.functions] == ["Linear"]
    assert output_shapes(proto) == [["N", 6]]
