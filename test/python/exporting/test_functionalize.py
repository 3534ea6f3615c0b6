import textwrap
import warnings

import pytest
import torch
from exported import exported, reloaded, script
from torch import nn

import shapeprop


def writing(body):
    """`body` writes to y, a copy of x, which is then returned."""
    lines = textwrap.indent(body.replace("; ", "\n"), "  ")
    return script(f"def f(x):\n  y = x * 2\n{lines}\n  return y")


@pytest.mark.parametrize(
    "body",
    [
        "y[:, 1:] = x[:, :-1]",
        "y[-1] = 5",
        "y[:, ::2] *= 3",
        "y[0, :, 1].zero_()",
        "y.view(-1).add_(1)",
        "y.transpose(0, 1)[0].fill_(7)",
        "y.permute(2, 0, 1)[1:3].relu_()",
        "y.diagonal(0, 1, 2).sub_(4)",
        "a, b = y.chunk(2, 2); b.mul_(a)",
        "v = y[0]; y.add_(1); y = y + v",
        "y[y > 0] = 0.5",
        "y[:, :, torch.tensor([3, 0])] = x[:, :, :2]",
        "y[0][x[0, :, 0] > 0] = x[0, 0]",
        "y.index_put_([torch.tensor([0, 0])], x[0], True)",
        "y.masked_fill_(x < 0, 3).clamp_(max=2)",
        "y.copy_(x[0, 0].long())",
        "torch.add(x, x[0], out=y)",
        "y.unsqueeze_(0).add_(1); y.transpose_(0, 1)",
        "if x.size(0) > 1:\n  y[1] = y[0]",
        "if bool(x.sum() > 0):\n  y.neg_()\nelse:\n  y[0] += 1",
        "for i in range(x.size(1)):\n  y[:, i] = y[:, i - 1] + x[:, i]",
        "for i in range(x.size(0)):\n  z = y.sin()\n  z.relu_()\n  z += y\n  y = z",
        "parts = [y, x]; parts[0].add_(1)",
        "z = torch.dropout(y, 0.5, False).to(6); z.add_(1)",
    ],
)
def test_writes_become_values(body):
    exported(
        writing(body), "f32[B,T,4]", exact=not any(part in body for part in ("[x[", "y[:, i]"))
    )


@pytest.mark.parametrize(
    "step",
    [
        "pair = (y, row); same, row = pair; rows.append(row)",
        "pair = (y, row); rows.append(pair[1]); kept = pair",
        "if bool(row.sum() > 9):\n    break\n  total = y; last = row; rows.append(last)",
    ],
)
def test_a_loop_may_update_one_tensor_and_collect_another(step):
    """Neither a tuple nor an early exit makes the two aliases, for which export would warn."""
    model = script(
        "def f(x):\n"
        + textwrap.indent(
            "y = x[0] * 2\ntotal, last, kept, rows = y, x[0], (x, x), [x[0]]\n"
            "for i in range(x.size(1)):\n  row = (y + last).sin()\n  y += row\n"
            f"  {step}\nreturn y, torch.stack(rows)".replace("; ", "\n  "),
            "  ",
        )
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error", shapeprop.ShapeWarning)
        exported(model, "f32[B,T,4]", exact=False)


def test_a_write_that_another_name_may_see_is_followed_at_run_time():
    model = writing("z = y if bool(x.sum() > 0) else x.sin(); z.add_(1); y = y + z")
    with pytest.warns(shapeprop.ShapeWarning, match=r"aten::add_.*another name.*clone"):
        exported(model, "f32[B,T,4]", exact=False)


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
        self.cache, self.calls, self.seen = torch.zeros(1, 4), 0, [1]

    @torch.jit.export
    def accumulate(self, x):
        self.total += x.sum(0)
        return x + self.total

    @torch.jit.export
    def remember(self, x):
        self.cache = torch.cat([self.cache, x])
        return self.cache

    @torch.jit.export
    def count(self, x):
        self.calls += 1
        return x * self.calls

    @torch.jit.export
    def collect(self, x):
        self.seen.append(x.size(0))
        return x * len(self.seen)

    def forward(self, x):
        self.cache = x.relu()
        return self.cache + 1


@pytest.mark.parametrize(
    ("method", "attribute"),
    [("accumulate", "total"), ("remember", "cache"), ("count", "calls"), ("collect", "seen")],
)
def test_state_is_refused_by_name(method, attribute):
    with pytest.raises(
        shapeprop.ModelError, match=f"attribute '{attribute}'.*test_functionalize.py"
    ):
        exported(reloaded(Stateful()), "f32[B,4]", method=method)


def test_an_attribute_that_no_later_call_reads_is_no_state():
    with warnings.catch_warnings(action="error", category=shapeprop.ShapeWarning):
        exported(reloaded(Stateful()), "f32[B,4]")


class Caching(nn.Module):
    cache: dict[str, torch.Tensor]

    def __init__(self, of_input: bool):
        super().__init__()
        self.table, self.cache, self.of_input = nn.Parameter(torch.randn(4)), {}, of_input

    def forward(self, x):
        key = str(x.device)
        if key not in self.cache:
            self.cache[key] = x[0] if self.of_input else self.table.exp()
        return x + self.cache[key]


def test_a_cache_of_constants_is_no_state():
    exported(reloaded(Caching(of_input=False)), "f32[B,4]")
    with pytest.raises(shapeprop.ModelError, match="attribute 'cache'"):
        exported(reloaded(Caching(of_input=True)), "f32[B,4]")


def test_a_write_through_a_view_of_a_tensor_that_was_reshaped_in_place():
    source = """
def f(x):
    y = x.clone()
    y.t_()
    y[-1] = 1
    return y
"""
    exported(script(source), "f32[B,T]")
