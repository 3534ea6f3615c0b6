"""Nested tensors of sequences, as their padded form and a mask of the positions that count."""


def left_aligned(mask: Tensor):
    return torch.arange(mask.size(1)) < mask.sum(1, keepdim=True)


@decomposes("_nested_tensor_from_mask_left_aligned")
def is_left_aligned(x: Tensor, mask: Tensor):
    return bool((left_aligned(mask) == mask).all())


def pad_nested(x: Tensor, mask: Tensor):
    kept = left_aligned(mask)
    return x.masked_fill(kept.logical_not().unsqueeze(2), 0.0), kept


def has_padding(kept: Tensor | None):
    return kept is not None


def hide_padding(
    kept: Tensor | None, mask: Tensor | None, mask_type: int | None
) -> tuple[Tensor | None, int | None]:
    if kept is not None:
        mask, mask_type = kept.logical_not(), 1
    return mask, mask_type


def fill_padding(x: Tensor, kept: Tensor | None, value: float, sizes: list[int] | None):
    assert kept is not None
    x = x.masked_fill(kept.logical_not().unsqueeze(2), value)
    if sizes is None:
        return x.narrow(1, 0, int(kept.sum(1).max()))
    widths = [0, sizes[2] - x.size(2), 0, sizes[1] - x.size(1), 0, sizes[0] - x.size(0)]
    return torch.constant_pad_nd(x, widths, value)


def refuse_nested(kept: Tensor | None):
    if kept is not None:
        shapeprop.refuse("it takes a nested tensor; call to_padded_tensor first")
