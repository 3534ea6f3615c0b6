"""Lists, dicts and objects of a fixed form, which a loop of unknown length changes."""

import random

import pytest
import torch
from exported import exported, reloaded, script
from torch import Tensor, nn

import shapeprop


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = nn.ModuleList(nn.LSTMCell(4, 4) for _ in range(2))

    def forward(self, x):
        states = [(x[0] * 0, x[0] * 0) for _ in range(2)]
        for row in x:
            y = row
            for i, cell in enumerate(self.cells):
                states[i] = cell(y, states[i])
                y = states[i][0]
        return states

    @torch.jit.export
    def rebuilding(self, x, first: list[Tensor]):
        states = [(first[0], first[1]) for _ in range(2)]
        for row in x:
            y = row
            following: list[tuple[Tensor, Tensor]] = []
            for i, cell in enumerate(self.cells):
                following.append(cell(y, states[i]))
                y = following[-1][0]
            states = following
            if bool(y.mean() > 0.1):
                break
        return states


def assert_has_no_sequence(proto):
    assert "Loop" in str(proto.graph) and "Sequence" not in str(proto.graph)


def test_states_that_are_replaced_one_by_one():
    assert_has_no_sequence(exported(reloaded(Stack()), "f32[T,B,4]", exact=False))


def test_states_that_each_trip_collects_anew():
    specs = "f32[T,B,4]", "[f32[B,4],f32[B,4]]"
    assert_has_no_sequence(exported(reloaded(Stack()), *specs, method="rebuilding", exact=False))


class Cache:
    def __init__(self, keys: Tensor):
        self.keys, self.pushes = keys, 0

    def push(self, key: Tensor):
        if bool(key.sum() > 0):
            self.keys = torch.cat([self.keys, key])
            self.pushes += 1


def test_an_object_and_a_dict_as_caches():
    def decode(x):
        cache, totals = Cache(x[:1]), {"sum": x[0], "first": x[0]}
        for i in range(x.size(0)):
            cache.push(x[i : i + 1] - cache.keys.mean(0) / (cache.pushes + 1))
            totals["sum"] = totals["sum"] + totals["first"] * x[i]
        return cache.keys, cache.pushes, totals

    assert_has_no_sequence(exported(torch.jit.script(decode), "f32[T,4]", exact=False))


def generate(seed):
    """A program in which `a` and `b` may or may not be one container."""
    choose = random.Random(seed).choice
    is_dict = choose([False, False, True])
    keys = ["'k'", "'v'"] if is_dict else ["0", "1", "-1"]

    def member():
        return f"{choose('ab')}[{choose(keys)}]"

    def new(first, second):
        return f"{{'k': {first}, 'v': {second}}}" if is_dict else f"[{first}, {second}]"

    def statement(depth):
        kind = choose(["store"] * 5 + ["read", "write", "alias", "new", "if", "if", "for"])
        if kind in ("if", "for") and depth < 3:
            head = f"if bool({member()}.sum() > 0):"
            if kind == "for":
                head = f"for _ in range(x.size(0) % {choose([2, 3])}):"
            return [head, *block(depth + 1)]
        return [
            {
                "read": f"y = (y + {member()}).sin()",
                "write": f"{member()}.mul_(0.5)",
                "alias": choose(["a = b", "b = a", "a, b = b, a"]),
                "new": f"{choose('ab')} = {new(member(), member() + '.cos()')}",
            }.get(kind, f"{member()} = ({member()} * 0.5 + y).sin()")
        ]

    def block(depth):
        return [f"  {line}" for _ in range(choose([1, 2, 3])) for line in statement(depth)]

    other = new("x[0].cos()", "x[0] * 3")
    lines = [
        f"y, a = x[0] / 2, {new('x[0] + 1', 'x[0] * 2')}",
        f"b = {choose([other, other, 'a', f'a if x.size(0) % 2 == 0 else {other}'])}",
        "for _ in range(x.size(0) % 5):",
        *block(1),
        f"return y, a[{keys[0]}], a[{keys[1]}], b[{keys[0]}], b[{keys[1]}]",
    ]
    return "def f(x):\n" + "\n".join(f"  {line}" for line in lines)


@pytest.mark.filterwarnings("ignore::shapeprop.ShapeWarning")
def test_containers_that_may_be_aliases_are_right_or_refused():
    refused = 0
    for seed in range(40):
        source = generate(seed)
        try:
            exported(script(source), "f32[T,4]", exact=False)
        except shapeprop.ModelError:
            refused += 1
        except AssertionError as error:
            pytest.fail(f"{source}\n{error}")
    assert refused < 20
