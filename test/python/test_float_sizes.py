"""Sizes that pass through float arithmetic, or through a choice."""

import torch
import torch.nn.functional as F
from torch import Tensor

import shapeprop


def with_positions(x: Tensor, table: Tensor, margin: float) -> Tensor:
    scale = (x.size(2) + margin) / table.size(2)
    return torch.cat([x, F.interpolate(table, scale_factor=[scale], mode="linear")], 1)


def runs(function, *arguments):
    try:
        function(*arguments)
    except (RuntimeError, torch.jit.Error):
        return False
    return True


def test_a_margin_makes_a_resized_table_fit_every_length():
    analysis = shapeprop.analyze(
        torch.jit.script(with_positions), ["f32[1,2,T]", "f32[1,2,49]", "0.1"]
    )
    assert not analysis.constraints
    assert analysis.accepts(T=1) is True


def test_without_a_margin_accepts_rounds_as_torch_does():
    function = torch.jit.script(with_positions)
    analysis = shapeprop.analyze(function, ["f32[1,2,T]", "f32[1,2,49]", "0.0"])
    wanted = [runs(function, torch.ones(1, 2, t), torch.ones(1, 2, 49), 0.0) for t in range(1, 70)]
    assert {*wanted} == {True, False}
    assert [analysis.accepts(T=t) for t in range(1, 70)] == wanted


def framed(x: Tensor, rate: int) -> Tensor:
    if rate != 16000 and rate % 16000 == 0:
        x = x[:: rate // 16000]
        rate = 16000
    assert rate in [8000, 16000]
    assert not rate / x.size(0) > 31.25
    assert x.size(0) == (512 if rate == 16000 else 256)
    return x


def test_conditions_on_a_sample_rate_are_short_and_true():
    function = torch.jit.script(framed)
    analysis = shapeprop.analyze(function, ["f32[N]", "rate"])
    conditions = [constraint.condition for constraint in analysis.constraints]
    assert len(conditions) == 2
    assert not any("Min" in condition for condition in conditions)
    for rate in (4000, 8000, 16000, 24000, 32000, 48000):
        for size in (100, 256, 512, 1023, 1024, 1025, 1536):
            wanted = runs(function, torch.ones(size), rate)
            assert analysis.accepts(N=size, rate=rate) is wanted
            assert all(eval(text, {"N": size, "rate": rate}) for text in conditions) is wanted
