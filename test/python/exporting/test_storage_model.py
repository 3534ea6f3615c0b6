"""Aliases that only a run can tell apart, and the layouts that decide them."""

import io
import itertools
import warnings

import onnx
import pytest
from differential import compiled, judge
from programs import Program

import shapeprop


def program(text, y="f32[A,B,2]"):
    """The last of the statements is what it returns."""
    *statements, results = text.split("; ")
    return Program(("f32[A,B]", y, "i64[A,4]"), tuple(statements), (results,), 18)


def export(text):
    """The file, and the warnings."""
    own, file = program(text), io.BytesIO()
    with warnings.catch_warnings(record=True, action="always") as caught:
        shapeprop.export_specs(compiled(own.source), own.specs, file)
    said = [str(each.message) for each in caught if each.category is shapeprop.ShapeWarning]
    return onnx.load_from_string(file.getvalue()), said


@pytest.mark.parametrize(
    "text",
    [
        # Two names from a branch, a loop or a list.
        "t = x + 1; u = t if bool(x.sum() > 0) else x * 2; u.add_(1); t, u",
        "t = x + 1; u = t; for i in range(x.size(0) - 1):\n  u = u[1:]\n  u[0] += 1; t, u",
        "t = x + 1; u = t; for i in range(x.size(1) - 1):\n  u = u + t; u.neg_(); t, u",
        "t = z + 1; l = [t]; for row in z:\n  l.append(t * row)\n  l[-2].sub_(1); t, torch.cat(l)",
        "t = x + 1; l = t.split(2); if x.size(1) > 2:\n  l.append(x); t.mul_(2); l",
        "t = x + 1; for i in range(x.size(0)):\n  u = x * i\n  v = u if i > 1 else -u\n"
        "  v[i] = 5\n  t = t + u; t",
        # Repeated elements.
        "t = x + 1; t.expand(3, -1, -1)[0].add_(1); t",
        "t = x.broadcast_to([2, x.size(0), x.size(1)]); t[0] = 1; t",
        "t = x.expand(2, -1, -1) if x.size(0) > 2 else x[None]; t[0] = 1; t",
        "t = x + 1; t.unfold(1, 2, 1).clamp_(min=0); t",
        "t = x + 1; a, b = torch.broadcast_tensors([t, t[0]]); b[-1].add_(1); a, b",
        "t = x[0] + 1; a, b = torch.meshgrid([t, x[:, 0]], indexing='ij'); a[:, 0].neg_(); t, a",
        "t = x + 1; u = torch.einsum('ab->ba', [t]); u[0] = 3; t, u",
        # A view or a copy, by a layout that is only known at run time.
        "t = x + 1; t.diagonal().contiguous().mul_(2); t",
        "t = y + 1; t.chunk(3, 1)[-1].reshape(-1, 2).zero_(); t",
        "t = x if x.size(1) > 2 else x.t(); u = t * 2; u.flatten().add_(1); u",
        "t = y.movedim(0, 2).unsqueeze(0).clone(); t.flatten(1, 2).neg_(); t.flatten(2).add_(1); t",
        "t = x.split(3, 1)[0]; t + 1 if t.is_contiguous() else t",
    ],
)
def test_aliases_are_followed_at_run_time(text):
    assert judge(program(text)) == ("matched", "")


@pytest.mark.parametrize(
    "text",
    [
        "t = x + 1; t.as_strided([x.size(0)], [x.size(1)]).zero_(); t",
        "t = x + 1; v = t[-1].as_strided([x.size(1)], [1]); t.mul_(2); v",
        "t = x + 1; t.as_strided([2, x.size(1)], [0, 1]).fill_(2); t",
        "t = x[0] + 1; torch.atleast_2d(t).add_(1); torch.atleast_3d(t)[0, 0] = 7; t",
        "t = x + 1; t.mH[0] = 1; t.conj().add_(1); torch.real(t).mul_(2); t.data.sub_(3); t",
        "t = y + 1; torch.view_as_complex(t).mul_(2); t",
        "t = torch.complex(x, x + 1); torch.imag(t).neg_(); torch.real(t)[0] = 3; "
        "torch.view_as_real(t)[..., 0] += 1; torch.view_as_real(t)",
        "t = x.t() * 2; t.t().reshape(-1).add_(1); t.flatten().neg_(); t",
        "t = x[:, 1:].clone(); t.contiguous().add_(1); t",
    ],
)
def test_views_that_are_known_need_no_buffer(text):
    assert judge(program(text)) == ("matched", "")
    assert export(text)[1] == []


def test_a_total_that_a_loop_reads_and_then_updates_costs_nothing():
    text = (
        "w = torch.zeros_like(x); total = torch.zeros_like(x); steps = [x]; "
        "for i in range(20):\n  w = x - torch.stack([w, total]).sum(0)\n  {}\n  steps.append(w)\n"
        "  if bool(total.max() > 3.0):\n    break; torch.cat(steps)"
    )
    in_place, said = export(text.format("total += w"))
    assigned, _ = export(text.format("total = total + w"))
    assert said == []
    assert operators_of(in_place.graph) == operators_of(assigned.graph)


def operators_of(graph):
    inner = [each.g for node in graph.node for each in node.attribute if each.HasField("g")]
    return sorted(node.op_type for node in graph.node), [operators_of(each) for each in inner]


def test_the_storage_model_is_reported_with_its_cure():
    _, said = export("t = x + 1; u = t if bool(x.sum() > 0) else x * 2; u.add_(1); t, u")
    assert len(said) == 1
    assert all(part in said[0] for part in ("aten::add_", "slow", ".clone()"))


# fmt: off
NEW_TENSORS = [
    *(f"t.{name}()" for name in ("neg", "abs", "relu", "sign", "sigmoid", "tanh", "exp", "log",
                                 "sqrt", "sin", "cos", "logical_not", "clone", "long", "tril",
                                 "triu")),
    *(f"t.{name}(u)" for name in ("add", "sub", "mul", "div", "floor_divide", "remainder",
                                  "maximum", "minimum", "eq", "ne", "lt", "le", "gt", "ge")),
    *(f"t.{name}(1, True)" for name in ("sum", "mean", "amax", "amin", "argmax", "argmin", "all",
                                        "any")),
    "t * 2", "t // 2", "t % 2", "t > 0", "t.clamp(0, 1)", "t.clamp(u)", "torch.ops.aten.silu(t)",
    "t.sum() - t", "t + u.double()", "(t > 0).bitwise_not()", "(t > 0) & (u > 0)",
    "(t > 0) | (u > 0)", "torch.where(t > 0, u, u)", "torch.where(t > 0, 1.0, u)",
    "torch.zeros_like(t)", "torch.ones_like(t)", "torch.full_like(t, 2)", "t.flip(1)",
    "t.sort(1)[0]", "t.sort(0)[1]", "t.max(1, True)[0]", "t.min(0, True)[1]", "t.cumsum(1)",
    "t.masked_fill(t > 0, 1)", "t.gather(0, (t > 9).long())", "t.index_select(1, z[0] * 0)",
    "torch.cat([t, t], 1)", "torch.stack([t[0], t[0]], 1)", "t.roll(1, 1)", "t.roll(0, 0)",
    "torch.bmm(t, t.mT)", "torch.ops.aten.linear(t, t[0])", "torch.mm(t[0], t[0].t())[None]",
    "(t[0].t() @ t[0])[None]", "t[t > 0][None, None]", "t.masked_select(t > 0)[None, None]",
]
# fmt: on


@pytest.mark.parametrize("new", NEW_TENSORS)
def test_the_layout_of_a_new_tensor_is_that_of_torch(new):
    """The first operand's layout is proved, and the second's is only known at run time."""
    operands = ["y.permute(2, 0, 1)", "y.movedim(0, 2)[:, :, ::2]"]
    orders = list(itertools.permutations(range(3)))
    statements, results = [], []
    for at, operand in enumerate(operands):
        statements += [f"t = {operand}", "u = torch.ones(t.size())", f"r{at} = {new}"]
        results += [f"r{at}.permute({order}).is_contiguous()" for order in orders]
    assert judge(program("; ".join([*statements, ", ".join(results)]))) == ("matched", "")
