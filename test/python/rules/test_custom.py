"""Custom operators: rules written in Python, and fake kernels."""

import onnx
import pytest
import torch

import shapeprop
from rules.oracle import judge, trace
from shapeprop import rules


def define(name, function, fake=None):
    operator = torch.library.custom_op(f"shapeprop_test::{name}", function, mutates_args=())
    if fake is not None:
        operator.register_fake(fake)
    return operator


def _fold(x: torch.Tensor, factor: int) -> torch.Tensor:
    return x.unflatten(-1, (-1, factor)).sum(-1)


def _positives(x: torch.Tensor) -> torch.Tensor:
    return x[x > 0]


def _halves(x: torch.Tensor, scales: list[float]) -> tuple[torch.Tensor, torch.Tensor]:
    return x[::2] * scales[0], x[1::2].long()


def _fake_positives(x):
    return x.new_empty(torch.library.get_ctx().new_dynamic_size())


fold = define("fold", _fold)
scratch = define("scratch", _positives)
positives = define("positives", _positives, _fake_positives)
halves = define("halves", _halves, _halves)


@shapeprop.register_rule("shapeprop_test::fold")
def fold_rule(x, factor):
    rules.require(x.shape[-1] % factor == 0, "the last dim does not divide")
    return rules.Tensor(x.dtype, (*x.shape[:-1], x.shape[-1] // factor))


def analyze_with(rule, spec="f32[B,T]"):
    shapeprop.register_rule("shapeprop_test::scratch")(rule)
    return shapeprop.analyze(trace(lambda x: scratch(x), [torch.ones(2, 3)]), [spec])


def test_a_python_rule_agrees_with_its_operator():
    example = [torch.ones(2, 8)]
    verdict = judge(trace(lambda x: fold(x, 4).t(), example), example, variants=40)
    assert verdict.runs > 10
    assert verdict.faults + verdict.inexact + verdict.accepted_in_vain == []


def test_a_failed_requirement_is_a_located_error():
    function = trace(lambda x: fold(x, 4), [torch.ones(2, 8)])
    with pytest.raises(shapeprop.ModelError, match=r"shapeprop_test::fold.*does not divide"):
        shapeprop.analyze(function, ["f32[B,7]"])


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (lambda b, t: 2 * b + t - 1, lambda b, t: 2 * b + t - 1),
        (lambda b, t: abs(10 - t) * b, lambda b, t: abs(10 - t) * b),
        (lambda b, t: -(-t // b) + 7 % b, lambda b, t: -(-t // b) + 7 % b),
        (rules.minimum, min),
        (lambda b, t: rules.maximum(4, t), lambda b, t: max(4, t)),
        (
            lambda b, t: rules.select((b > 2) & (t != 5) | (t == 1), b, t),
            lambda b, t: b if (b > 2 and t != 5) or t == 1 else t,
        ),
        (lambda b, t: rules.broadcast([b, 1], [t])[1], lambda b, t: t),
    ],
)
def test_sizes_compute_as_integers_do(size, expected):
    analysis = analyze_with(lambda x: rules.Tensor(x.dtype, [size(*x.shape)]))
    (dim,) = analysis.outputs[0].shape
    dim = analysis.definitions.get(dim, dim)
    for b, t in [(1, 1), (3, 5), (4, 17), (9, 2)]:
        assert eval(dim, {"Min": min, "Max": max, "B": b, "T": t}) == expected(b, t)


def test_a_fresh_size_is_no_input_size():
    analysis = analyze_with(lambda x: rules.Tensor(x.dtype, [rules.fresh_size(x.shape[0])]))
    assert analysis.outputs[0].shape == ("u0",)


@pytest.mark.parametrize("question", [lambda t: t > 4, lambda t: t - 1, lambda t: range(t)])
def test_a_rule_that_branches_on_a_size_gives_up(question):
    analysis = analyze_with(lambda x: x if question(x.shape[1]) else rules.Tensor(x.dtype, []))
    assert analysis.outputs[0].shape is None
    assert analysis.accepts(B=1, T=1) is None


def test_a_size_cannot_outlive_its_rule():
    kept = []
    analyze_with(lambda x: kept.append(x.shape[0]) or x)
    with pytest.raises(shapeprop.UsageError, match="only while their rule runs"):
        kept[0] + 1


def test_a_faulty_rule_is_reported():
    with pytest.raises(ZeroDivisionError):
        analyze_with(lambda x: 1 // 0)
    with pytest.raises(shapeprop.UsageError, match="cannot return"):
        analyze_with(lambda x: "shape")
    with pytest.raises(shapeprop.UsageError, match="must be integers"):
        analyze_with(lambda x: rules.Tensor(x.dtype, [1.5]))
    with pytest.raises(shapeprop.UsageError, match="namespace::op"):
        shapeprop.register_rule("fold")


def test_a_fake_kernel_serves_static_sizes_only():
    function = trace(lambda x: halves(x, [2.0]), [torch.ones(4, 3)])
    static = shapeprop.analyze(function, ["f32[7,2]"])
    real = function(torch.ones(7, 2))
    assert [(out.dtype, out.shape) for out in static.outputs] == [(t.dtype, t.shape) for t in real]
    assert static.missing_rules == []
    symbolic = shapeprop.analyze(function, ["f32[B,2]"])
    assert symbolic.outputs[0].shape is None
    assert [missing.op for missing in symbolic.missing_rules] == ["shapeprop_test::halves"]


def test_a_fake_kernel_gives_no_size_that_depends_on_data():
    analysis = shapeprop.analyze(trace(lambda x: positives(x), [torch.ones(4)]), ["f32[4]"])
    assert analysis.outputs[0].shape is None
    assert [missing.op for missing in analysis.missing_rules] == ["shapeprop_test::positives"]


def test_a_rule_reaches_the_exported_file(tmp_path):
    class Folding(torch.nn.Module):
        def forward(self, x):
            return fold(x, 4).relu()

    def lower(graph, x, factor):
        return graph.op("mylib::Fold", x, factor)

    path = tmp_path / "fold.onnx"
    torch.onnx.register_custom_op_symbolic("shapeprop_test::fold", lower, 17)
    try:
        axes = {"x": {0: "B", 1: "T"}}
        shapeprop.export(
            Folding(),
            (torch.ones(2, 8),),
            path,
            input_names=["x"],
            dynamic_axes=axes,
            opset_version=17,
        )
    finally:
        torch.onnx.unregister_custom_op_symbolic("shapeprop_test::fold", 17)
    dims = onnx.load(path).graph.output[0].type.tensor_type.shape.dim
    assert [dim.dim_param for dim in dims] == ["B", "T//4"]
