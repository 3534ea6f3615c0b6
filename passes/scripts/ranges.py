"""Ranges, windows and other tensors made from numbers. Like torch, they count steps in double."""


def stepped(start: float, step: float, count: int):
    return torch.arange(count).to(torch.float64) * step + start


def is_integer_dtype(dtype: int | None):
    return False if dtype is None else not torch.zeros([], dtype=dtype).is_floating_point()


@decomposes("arange.start_step")
def arange_by(start: float, end: float, step: float, dtype: int | None):
    if dtype is not None and dtype == torch.int64 and torch.RELEASE < 214:
        start, end, step = float(int(start)), float(int(end)), float(int(step))
    count = math.ceil((end - start) / step)
    if is_integer_dtype(dtype):
        return torch.arange(count) * int(step) + int(start)
    return stepped(start, step, count)


@decomposes("arange.start")
def arange_from(start: float, end: float, dtype: int | None):
    return arange_by(start, end, 1.0, dtype)


@decomposes("arange.default")
def arange_to(end: float, dtype: int | None):
    return arange_by(0.0, end, 1.0, dtype)


@decomposes("range.step")
def closed_range_by(start: float, end: float, step: float, dtype: int | None):
    if is_integer_dtype(dtype):
        start, end, step = float(int(start)), float(int(end)), float(int(step))
    return stepped(start, step, int((end - start) / step + 1))


@decomposes("range.default")
def closed_range(start: float, end: float, dtype: int | None):
    return closed_range_by(start, end, 1.0, dtype)


@decomposes("_dim_arange")
def dim_arange(x: Tensor, dim: int):
    return torch.arange(x.size(dim))


def rounded_to(value: float, dtype: int):
    return torch.full([1], value, dtype=torch.float64).to(dtype).to(torch.float64)


@decomposes("linspace")
def linspace(start: float, end: float, count: int, dtype: int | None):
    # Each half starts from its own end. The products are exact, so a sum rounds as torch's fused
    # one does: a last bit decides the indices that are truncated from the result.
    result = torch.float32 if dtype is None else dtype
    first, last = rounded_to(start, result), rounded_to(end, result)
    places = torch.arange(count)
    is_early = places < max(count // 2, 1)
    steps = torch.where(is_early, places, places - (count - 1)).to(torch.float64)
    span = (last - first).to(torch.float32 if result == torch.float32 else torch.float64)
    step = span / max(count - 1, 1)
    coarse = step.to(torch.float32).to(torch.float64)
    values = torch.where(is_early, first, last) + steps * coarse
    return (values if result == torch.float32 else values + steps * (step - coarse)).to(result)


@decomposes("logspace")
def logspace(start: float, end: float, count: int, base: float, dtype: int | None):
    if is_integer_dtype(dtype):
        start, end = float(int(start)), float(int(end))
    return torch.pow(base, linspace(start, end, count, torch.float64))


def window_phases(count: int, periodic: bool, dtype: int | None):
    """From 0 to 1. A window of one point is its middle."""
    is_wide = dtype is not None and dtype == torch.float64
    places = torch.arange(count).to(torch.float64 if is_wide else torch.float32)
    return places / max(count - 1 + int(periodic), 1) + 0.5 * (2 - min(count, 2))


@decomposes("hamming_window.periodic_alpha_beta")
def cosine_window(count: int, periodic: bool, alpha: float, beta: float, dtype: int | None):
    rise = (window_phases(count, periodic, dtype) * math.pi).sin().square()
    is_alone = torch.full([1], count, dtype=torch.int64) == 1
    return (rise * (2 * beta) + (alpha - beta)).masked_fill(is_alone, 1)


@decomposes("hamming_window.periodic_alpha")
def hamming_window_by_alpha(count: int, periodic: bool, alpha: float, dtype: int | None):
    return cosine_window(count, periodic, alpha, 0.46, dtype)


@decomposes("hamming_window.periodic")
def hamming_window(count: int, periodic: bool, dtype: int | None):
    return cosine_window(count, periodic, 0.54, 0.46, dtype)


@decomposes("hamming_window.default")
def periodic_hamming_window(count: int, dtype: int | None):
    return hamming_window(count, True, dtype)


@decomposes("hann_window.periodic")
def hann_window(count: int, periodic: bool, dtype: int | None):
    return (window_phases(count, periodic, dtype) * math.pi).sin().square()


@decomposes("hann_window.default")
def periodic_hann_window(count: int, dtype: int | None):
    return hann_window(count, True, dtype)


@decomposes("blackman_window.periodic")
def blackman_window(count: int, periodic: bool, dtype: int | None):
    rise = hann_window(count, periodic, dtype)
    return rise * (0.36 + 0.64 * rise)


@decomposes("blackman_window.default")
def periodic_blackman_window(count: int, dtype: int | None):
    return blackman_window(count, True, dtype)


@decomposes("bartlett_window.periodic")
def bartlett_window(count: int, periodic: bool, dtype: int | None):
    return 1 - (2 * window_phases(count, periodic, dtype) - 1).abs()


@decomposes("bartlett_window.default")
def periodic_bartlett_window(count: int, dtype: int | None):
    return bartlett_window(count, True, dtype)


@decomposes("tril_indices")
def tril_indices(rows: int, columns: int, offset: int):
    return (torch.arange(columns) - torch.arange(rows).unsqueeze(1) <= offset).nonzero().t()


@decomposes("triu_indices")
def triu_indices(rows: int, columns: int, offset: int):
    return (torch.arange(columns) - torch.arange(rows).unsqueeze(1) >= offset).nonzero().t()


@decomposes("empty_strided empty_permuted")
def empty_in_any_layout(sizes: list[int], layout: list[int]):
    return torch.zeros(sizes, dtype=torch.float32)


@decomposes("new_empty_strided")
def new_empty_strided(x: Tensor, sizes: list[int], strides: list[int]):
    return torch.zeros(sizes, dtype=x.dtype)
