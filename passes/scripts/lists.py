"""Operators that take or give a list of tensors, whose length may be open."""


def extend_list(tensors: list[Tensor], more: list[Tensor]):
    # By position, since the two may be one list.
    for i in range(len(more)):
        tensors.append(more[i])


def reverse_list(tensors: list[Tensor]):
    for i in range(len(tensors)):
        tensors.insert(i, tensors.pop())


def slice_bound(index: int | None, absent: int, count: int, least: int):
    if index is None:
        return absent
    return max(min(index + count * int(index < 0), count + least), least)


@decomposes("slice.t")
def slice_list(tensors: list[Tensor], start: int | None, end: int | None, step: int):
    count = len(tensors)
    least = -int(step < 0)
    first = slice_bound(start, count - 1 if step < 0 else 0, count, least)
    last = slice_bound(end, -1 if step < 0 else count, count, least)
    return [tensors[first + i * step] for i in range(max(-((first - last) // step), 0))]


def pieces_of_length(x: Tensor, length: int, count: int, dim: int):
    return [torch.slice(x, dim, i * length, (i + 1) * length) for i in range(count)]


@decomposes("split.Tensor unsafe_split")
def split_by_length(x: Tensor, length: int, dim: int):
    count = (x.size(dim) + length - 1) // max(length, 1)
    return pieces_of_length(x, length, max(count, 1), dim)


@decomposes("chunk unsafe_chunk")
def chunk(x: Tensor, count: int, dim: int):
    size = x.size(dim)
    length = max((size + count - 1) // count, 1)
    # Only an empty tensor is sure to give as many pieces as were asked for.
    made = (size + length - 1) // length + count * (1 - min(size, 1))
    return pieces_of_length(x, length, made, dim)


@decomposes("tensor_split.sections")
def split_in_sections(x: Tensor, count: int, dim: int):
    length, longer = x.size(dim) // count, x.size(dim) % count
    return [
        torch.slice(x, dim, i * length + min(i, longer), (i + 1) * length + min(i + 1, longer))
        for i in range(count)
    ]


@decomposes("tensor_split.tensor_indices_or_sections")
def split_by_tensor(x: Tensor, cuts: Tensor, dim: int):
    if cuts.dim() == 0:
        return split_in_sections(x, int(cuts), dim)
    ends = torch.full([1], x.size(dim), dtype=torch.int64)
    bounds = torch.cat([torch.zeros_like(ends), cuts, ends])
    return [
        torch.slice(x, dim, int(bounds[i]), int(bounds[i + 1])) for i in range(cuts.size(0) + 1)
    ]


@decomposes("dstack")
def dstack(tensors: list[Tensor]):
    return torch.cat([torch.atleast_3d(x) for x in tensors], 2)


@decomposes("pad_sequence")
def pad_sequence(sequences: list[Tensor], batch_first: bool, value: float, side: str):
    longest = 0
    for sequence in sequences:
        longest = max(longest, sequence.size(0))
    padded: list[Tensor] = []
    for sequence in sequences:
        rest = sequence.size()[1:]
        filling = torch.full([longest - sequence.size(0)] + rest, value, dtype=sequence.dtype)
        row = torch.cat([sequence, filling] if side == "right" else [filling, sequence])
        padded.append(row.reshape([longest] + rest))
    return torch.stack(padded, 0 if batch_first else 1)


@decomposes("add.t")
def join_lists(first: list[Tensor], second: list[Tensor]):
    both = list(first)
    extend_list(both, second)
    return both
