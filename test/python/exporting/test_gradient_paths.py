"""Which operators a gradient passes: through branches and loops, and not where autograd is off."""

import re

import pytest
from differential import judge
from programs import Program

LEAF = "x = x.detach().requires_grad_(True)"
GRADIENT = "g = torch.autograd.grad([e], [x], create_graph=True)[0]; assert g is not None"
AGAIN = "g = torch.autograd.grad([(g * g).sum()], [x])[0]; assert g is not None"
BRANCH = "t = x.sin(); if x.size(0) > 2:\n  t = t * x\n  if bool(x.sum() > 0):\n    t = t.cos()"


def outcome(*parts):
    statements = "; ".join(parts).split("; ")
    specs = ("f32[A,B]", "f32[A,B]", "f32[A,4]")
    return judge(Program(specs, tuple(statements), ("g.detach()",), 18, 1e-4, takes_empty=False))


@pytest.mark.parametrize(
    "text",
    [
        f"{BRANCH}; e = t.sum()",
        "t = (x.sin(), x.cos()) if x.size(0) > 2 else (x, x * x); e = (t[0] * t[1]).sum()",
        "t = x.sin(); for i in range(x.size(0)):\n  t = (t * x + i).cos(); e = t.sum()",
        "t = y; for i in range(x.size(0) - 1):\n  t = t.cos() * x[i]; e = (t + x).sum()",
        "t = x; s = 1.0; while bool(t.abs().max() > 0.3):\n  t = t.sin() * s\n  s = s / 2; "
        "e = t.sum()",
        "t = x[:1]; for row in x:\n  for i in range(x.size(1)):\n    if i % 2 == 0:\n"
        "      t = (t + row).sin()\n  t = torch.cat([t, t[-1:] * row]); e = t.sum()",
        # The root has an infinite derivative where the branch leaves it out.
        "r = x.abs().sqrt(); t = r if bool(r.min() > 0) else x * 2; e = t.sum()",
        "with torch.no_grad():\n  a = x.sin()\n  b = x.chunk(2, 1); e = (a * x * b[0].sum()).sum()",
        "with torch.no_grad():\n  a = x.float(); e = (a * x).sum()",
        "with torch.no_grad():\n  a = x.flatten(1)\n  b = x.t().contiguous(); "
        "e = (a * x * b.t()).sum()",
        "e = (x.data * x).sum()",
        # The list is only given a dependent member after the read.
        "l = [y]; if x.size(0) > 2:\n  l.append(-y); e = (x * l[-1]).sum(); l.append(x * 2); "
        "e = e * len(l)",
        "t = (x * 2).detach(); t.add_(x); e = t.sin().sum()",
    ],
)
def test_the_gradient_is_that_of_autograd(text):
    assert outcome(LEAF, text, GRADIENT) == ("matched", "")


@pytest.mark.parametrize(
    "text",
    [
        f"{LEAF}; {BRANCH}; e = t.sum(); {GRADIENT}; {AGAIN}",
        # What is computed before the switch is a constant.
        f"c = x.mean(0); x.requires_grad_(True); e = (x - c).sin().sum(); {GRADIENT}",
        f"{LEAF}; t = x * 2; c = t.sin(); t.requires_grad_(True); e = (t * c).sum(); {GRADIENT}",
        f"{LEAF}; x.requires_grad_(False); c = x * 2; x.requires_grad_(True); e = (x * c).sum(); "
        f"{GRADIENT}",
        f"{LEAF}; y.requires_grad_(True); t = x * y if x.size(0) > 2 else y; "
        "h = torch.autograd.grad([t.sum()], [x], allow_unused=True)[0]; g = z if h is None else h",
        "g = x; for i in range(x.size(0)):\n  g = g.detach().requires_grad_(True)\n"
        "  h = torch.autograd.grad([g.sin().sum()], [g])[0]\n  assert h is not None\n  g = g - h",
    ],
)
def test_a_program_takes_gradients(text):
    assert outcome(text) == ("matched", "")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            "l = []; for row in x:\n  l.append(row.sin()); e = torch.stack(l).sum() + x.sum()",
            "list",
        ),
        ("l = [y, y]; l[x.size(0) % 2] = x.sin(); e = l[0].sum() + x.sum()", "list"),
        ("t = x * 1; t.detach().mul_(3); e = (t + x).sum()", "another name"),
        ("t = x * 1; t.data.mul_(3); e = (t + x).sum()", "another name"),
        ("t = x * torch.rand_like(x) if x.size(0) > 2 else x; e = t.sum()", "random numbers"),
        ("t = x; x = t if t.size(0) > 2 else t * 2; e = (t * x).sum()", "another name"),
        ("t = x * 1; t.add_(1); x = t[0]; e = x.sin().sum()", "view of a tensor that is written"),
        (
            "t = x * 1; for i in range(x.size(0)):\n  t = t.sin() + x\n"
            "  h = torch.autograd.grad([t.sum()], [x], create_graph=True)[0]\n"
            "  assert h is not None\n  y = y + h.detach(); e = (x * y).sum()",
            "earlier trips",
        ),
    ],
)
def test_a_path_that_cannot_be_followed_is_refused(text, reason):
    kind, detail = outcome(LEAF, text, GRADIENT)
    assert kind == "refused" and re.search(reason, detail), detail
