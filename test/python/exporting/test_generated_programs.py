"""A slice of scripts/checks/prove_exported_programs.py, and programs like those it found."""

import io
import os
import re
import signal

import pytest
from differential import FAULTS, compare, compiled, judge, judge_seeds
from layer_programs import generate_layers
from programs import Program, generate, generate_gradient

import shapeprop

SEEDS = [f"0/{number}" for number in range(200)]


def program(text, y="i64[A,B]", opset=18):
    """The last of the statements is what it returns."""
    *statements, results = text.split("; ")
    return Program(("f32[A,B]", y, "f32[A,4]"), tuple(statements), (results,), opset)


@pytest.mark.parametrize(
    ("draw", "share"), [(generate, 0.9), (generate_gradient, 0.7), (generate_layers, 0.9)]
)
def test_generated_programs_export_to_what_they_compute(draw, share):
    outcomes = dict(zip(SEEDS, judge_seeds(draw, SEEDS), strict=True))
    assert not {seed: outcome for seed, outcome in outcomes.items() if outcome.kind in FAULTS}
    assert sum(outcome.kind == "matched" for outcome in outcomes.values()) > share * len(SEEDS)


@pytest.mark.parametrize(
    ("feature", "share"),
    [
        (r"\b(reshape|flatten|contiguous|ravel|unfold|chunk)\(", 0.6),
        (r"\w_\(|\] [+*]?= ", 0.8),
        (r"\n +if ", 0.4),
        (r"\n +(for|while) ", 0.4),
        (r"return .*, ", 0.8),
        (r"i32|i64|f64|bool\[", 0.7),
    ],
)
def test_the_programs_have(feature, share):
    programs = [generate(seed) for seed in SEEDS[:50]]
    having = [each for each in programs if re.search(feature, f"{each.specs}{each.source}")]
    assert len(having) >= share * len(programs)


@pytest.mark.parametrize(
    ("other", "kind"),
    [
        ("x + 1.001, y", "wrong"),
        ("x + 1, y.int()", "wrong"),
        ("(x + 1)[:, :6], y", "wrong"),
        ("x + 1 if x.size(0) > 0 else x[:, :1], y", "wrong"),
        ("x + 1, y, y + 1", "wrong"),
        ("x[y.flatten().abs() + 9], y", "unrunnable"),
    ],
)
def test_the_file_of_another_program_is_a_fault(other, kind):
    own, file = program("x + 1, y"), io.BytesIO()
    shapeprop.export_specs(compiled(program(other).source), own.specs, file)
    assert compare(own, compiled(own.source), file.getvalue()).kind == kind
    assert compare(own, compiled(own.source), file.getvalue()[:-9]).kind == "unloadable"


def test_a_crash_costs_one_program():
    def dying(seed):
        if seed == "fatal":
            os.kill(os.getpid(), signal.SIGKILL)
        return program("x + 1")

    outcomes = judge_seeds(dying, ["fatal", "sound"])
    assert [outcome.kind for outcome in outcomes] == ["crashed", "matched"]


@pytest.mark.parametrize(
    "text",
    [
        # A view at some sizes and a copy at others, written from either side.
        "t = x + 1; t[:, :1].flatten().mul_(2); t",
        "t = x + 1; t[:, :2].reshape(-1).mul_(2); t",
        "t = x + 1; c = t.t().contiguous(); c.add_(1); t, c",
        "t = x + 1; c = t.t().contiguous(); d = t.t().ravel(); c[0] = 7; t.neg_(); c, d",
        "t = x + 1; c = t.t().reshape_as(x); for i in range(x.size(0)):\n  c[i] += t[0].sum(); t",
        "t = z[:, 0] + 1; c = t.unsqueeze(1).expand(-1, x.size(1)).contiguous(); c.add_(1); t, c",
        "t = x[None, :, None] + 1; t.contiguous(memory_format=torch.channels_last).zero_(); t",
        "t = x + 1; t.t_(); t.contiguous().add_(1); t",
        # Always a view, or never.
        "t = x.cumsum(0); t.contiguous().zero_(); t",
        "t = x[0] + 1; t.flatten().unsqueeze_(0); t",
        "t = x + 1; t[:, ::2].reshape(x.size(0), 1, -1).zero_(); t",
        "t = x + 1; t.to(torch.float32, copy=True).zero_(); t.type_as(y).add_(1); t",
        "t = x + 1; t.type_as(z).mul_(3); t",
        "t = x + 1; t.unfold(1, 2, 2)[:, 0].add_(1); t",
        "t = x + 1; t.unfold(1, 2, 1).fill_(3); t",
        "t = x + 1; t.chunk(3, 1)[-1].zero_(); t.tensor_split(2)[0].add_(1); t",
        "t = x + 1; u = x * 2; l = [t]; if x.size(0) > 2:\n  l.append(u); s = torch.cat(l); "
        "t.zero_(); s, t, u",
        "t = x + 1; t.t()[0] = 2; t.view_as(x).view(-1)",
        "t = x.t(); t + 1 if t.is_contiguous() else t",
        # The number of pieces.
        "l = x.chunk(3, 1); l[-1], len(l), l",
        "x.chunk(y.size(0) + 1, 1)",
        "x.squeeze().unsafe_chunk(3)",
        "x.tensor_split([3, 1], 1), x.tensor_split(y.size(0) + 1, 1)",
        "l = y.unbind(0); l[:0], l[1:], l[-2::-2]",
        "l = torch.jit.annotate(List[Tensor], []); if x.size(0) > 2:\n  l = y.unbind(0); l",
        # A list that changes at several depths.
        "l = [x]; if x.size(1) > 2:\n  l.append(x)\n  for row in x:\n    l.append(x + row); l",
        "l = [x]; for row in x:\n  l.append(x)\n  if bool(row.sum() > 0):\n    l.insert(0, -x)\n"
        "  l.append(l[0] + 1); l",
        "l = [x]; if x.size(1) > 2:\n  l.append(x)\n  l += [-x]\n  l.append(x + 1); l",
        "l = [x]; if x.size(1) > 2:\n  l.append(x)\nelse:\n  for row in x:\n    l.append(-x); l",
        # A loop of no trips, and a rank that it leaves open.
        "t = z; for i in range(x.size(1)):\n  t = x.reshape(x.size(1), -1).t()[:, :1]"
        ".expand(-1, 2); t.chunk(2, 1)[1]",
        "t = x.tril(); for i in range(x.size(1)):\n  t = t.squeeze(0); t.sum(-1, keepdim=True)",
        # Tensors of no dims, and of no one rank.
        "t = x.sum(); t.cumsum(0), t.amax(-1), t.argmax(0), t.transpose(0, -1), t.flip(0)",
        "x.sum().nonzero()",
        "t = x.sum().double() + 1e-10; t > x.sum(), t == x.sum()",
        "x.squeeze(0).squeeze(0).max(0)[0], x.squeeze(1).split(2, -1)",
        "t = x[:, :1]; for i in range(x.size(1)):\n  t = t.squeeze(0); t.max(0), t.sum(-1, True)",
        "t = x; if x.size(1) < 3:\n  t = x.squeeze(0); t.split(2, -1)",
        "t = x * 1; for i in range(x.size(1)):\n  t = t.chunk(2, 1)[0]; t",
        # Dtypes.
        "-((x > 0) * 1), (y / 1).sqrt().isnan(), y * 1.0",
        "y.relu(), y.int().relu().clamp(-1, 2), y.int().tril(), (x > 0).sort(-1)[0]",
        "t = x.double(); if x.size(0) > 2:\n  t = x + 1; t.fill_(1.5); t.long()",
        "x.double().relu().clamp(min=-1)",
        # A side that yields what was made before it.
        "t = z[:, 0] / 1; if bool(x.sum() > 0):\n  t = x[:, 0].transpose(0, -1); t",
    ],
)
def test_a_program_exports_to_what_it_computes(text):
    assert judge(program(text)) == ("matched", "")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("t = x + 1; t.unfold(1, 2, 1)[:, 0].add_(1); t", "may share memory"),
        ("t = x + 1; t.unfold(1, 2, 1).add_(1); t", "may share memory"),
        ("t = x + 1; e = t.expand(3, -1, -1); e.masked_fill_(e > 1, 0); t", "may share memory"),
        ("t = x + 1; t.as_strided([2, 2], [1, 1]).add_(1); t", "may share memory"),
        ("t = x.nonzero(); t.contiguous().zero_(); t", "whether aten::contiguous.*view or a copy"),
        ("t = x + 1; u = torch.einsum('aa->a', [t]).zero_(); t, u", "under another name"),
        ("t = x + 1; u = t if x.size(0) > 2 else -x; u.t_(); t, u", "under another name"),
        ("x if x.nonzero().is_contiguous() else -x", "layout of its operand"),
        ("t = x; for i in range(x.size(0)):\n  t = y; t", "another dtype"),
        ("t = x.sum(); t[t > 0]", "mask of no dims"),
        ("x if x.size(0) > 2 else y", "another dtype"),
    ],
)
def test_a_program_is_refused(text, reason):
    kind, detail = judge(program(text))
    assert kind == "refused" and re.search(reason, detail), detail
