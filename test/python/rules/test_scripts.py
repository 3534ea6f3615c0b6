"""What only a script can show: lists of symbolic length, and sizes that depend on data."""

import pytest
import torch
import torch.nn.functional as F

import shapeprop
from rules.oracle import judge


def rejoined_rows(x):
    return torch.stack(x.unbind(0), 1), torch.cat(x.unbind(1))


def rejoined_pieces(x):
    return torch.cat(x.split(1, 1), 0)


def unpacked_chunks(x):
    first, second = x.chunk(2, 1)
    return first, second


def resized(x):
    image = x[None, None]
    by_scale = F.interpolate(image, scale_factor=2.5, mode="bilinear")
    return by_scale, F.interpolate(image, [x.size(1), 3]), F.interpolate(image, 4, mode="area")


def from_numbers(x):
    table = torch.tensor([[x.size(0), 2], [3, x.size(1)]])
    return table, torch.as_tensor(x.size(0) / 2), torch.tensor([True]), torch.full([2], x.size(0))


def narrowed(x):
    return x.narrow(1, -2, x.size(0)), x.expand(2, x.size(0) - 3, -1)


def into_given_tensors(x):
    a, b, c, d = x.new_empty(0), x.new_empty(0), x.new_empty(0), x.new_empty(0, dtype=torch.int64)
    return (
        torch.max(x, x[0], out=a),
        torch.where(x > 0, x, x[0], out=b),
        torch.ops.aten.median(x, 0, False, values=c, indices=d),
    )


def sliced_by_data(x):
    return x[:, int(x.argmax()) - 3 : int(x.argmin())]


def pieces(x):
    return x.split(3, 1)


def chunks(x):
    return x.chunk(3, 1)


def sections(x):
    return x.tensor_split(x.size(0), 1)


@pytest.mark.parametrize(
    "function",
    [
        rejoined_rows,
        rejoined_pieces,
        unpacked_chunks,
        resized,
        from_numbers,
        narrowed,
        into_given_tensors,
    ],
)
def test_exact(function):
    verdict = judge(torch.jit.script(function), [torch.rand(2, 5)], variants=60)
    assert verdict.faults + verdict.inexact + verdict.accepted_in_vain == []


@pytest.mark.parametrize("function", [pieces, chunks, sections, sliced_by_data])
def test_sound(function):
    verdict = judge(torch.jit.script(function), [torch.rand(2, 7)], variants=60)
    assert verdict.faults + verdict.accepted_in_vain == []


def lengths_of(function):
    analysis = shapeprop.analyze(torch.jit.script(function), ["f32[N]"])
    return [output.shape[0] for output in analysis.outputs]


def test_selections_by_one_mask_have_one_length():
    def select(x):
        mask = x > 0
        return x[mask], x.masked_select(mask), mask.nonzero(), torch.where(mask)[0], x[x < 0]

    *same, other = lengths_of(select)
    assert len(set(same)) == 1
    assert other not in same


def test_a_write_to_the_mask_parts_the_lengths():
    def through_a_view(x):
        mask = x > 0
        before = x[mask]
        mask[:1].fill_(1)
        return before, x[mask]

    def in_a_loop(x):
        mask = x > 0
        before = latest = x[mask]
        for i in range(x.size(0)):
            latest = x[mask]
            mask[i] = False
        return before, latest

    def in_a_branch(x):
        mask = x > 0
        before = x[mask]
        if x.size(0) > 3:
            mask.logical_not_()
        return before, x[mask]

    for function in (through_a_view, in_a_loop, in_a_branch):
        before, after = lengths_of(function)
        assert before != after, function.__name__


def test_unique_values_and_counts_have_one_length():
    def count(x):
        return torch.unique(x, return_inverse=True, return_counts=True)

    values, inverse, counts = lengths_of(count)
    assert values == counts != inverse == "N"
