"""Packed sequences."""


@decomposes("_pack_padded_sequence")
def pack_padded_sequence(x: Tensor, lengths: Tensor, batch_first: bool):
    steps = max(int(lengths[0]), 1)
    is_active = torch.arange(steps).unsqueeze(1) < lengths
    by_step = (x.transpose(0, 1) if batch_first else x).narrow(0, 0, steps)
    return torch.index(by_step, [is_active]), is_active.to(torch.int64).sum([1])
