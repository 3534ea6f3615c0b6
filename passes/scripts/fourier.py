"""Fourier transforms."""


def fitted(x: Tensor, dim: int, length: int):
    """Moves the axis to the end, and cuts or pads it to this length."""
    x = floating(x).transpose(dim, -1)
    return torch.constant_pad_nd(x, [0, max(length - x.size(-1), 0)]).narrow(-1, 0, length)


def rescaled(x: Tensor, dim: int, points: int, norm: str | None, divides_if: str):
    """Also moves the last axis back."""
    mode = "backward" if norm is None else norm
    if mode == "ortho":
        x = x * points**-0.5
    if mode == divides_if:
        x = x / points
    return x.transpose(dim, -1)


def is_own_mirror(points: int):
    """Of each bin of a real signal's spectrum. Those that are have no imaginary part."""
    return torch.remainder(torch.arange(points // 2 + 1) * 2, points) == 0


def from_real(x: Tensor, n: int | None, dim: int, norm: str | None, divides_if: str):
    points = x.size(dim) if n is None else n
    re, im = shapeprop.fourier(fitted(x, dim, points), None, points, points // 2 + 1)
    im = im.masked_fill(is_own_mirror(points), 0)
    return rescaled(re, dim, points, norm, divides_if), rescaled(im, dim, points, norm, divides_if)


def to_real(z: Complex, n: int | None, dim: int, norm: str | None, divides_if: str):
    points = 2 * (z[0].size(dim) - 1) if n is None else n
    re, im = fitted(z[0], dim, points // 2 + 1), fitted(z[1], dim, points // 2 + 1)
    counts = 2 - is_own_mirror(points).type_as(re)
    signal = shapeprop.fourier(re * counts, im * (2 * counts - 2), points, points)[0]
    return rescaled(signal, dim, points, norm, divides_if)


def transformed(z: Complex, n: int | None, dim: int, norm: str | None, divides_if: str):
    points = z[0].size(dim) if n is None else n
    re, im = shapeprop.fourier(fitted(z[0], dim, points), fitted(z[1], dim, points), points, points)
    return rescaled(re, dim, points, norm, divides_if), rescaled(im, dim, points, norm, divides_if)


@decomposes_complex("fft_rfft")
def fft_rfft(x: Tensor, n: int | None, dim: int, norm: str | None):
    return from_real(x, n, dim, norm, "forward")


@decomposes_complex("fft_ihfft")
def fft_ihfft(x: Tensor, n: int | None, dim: int, norm: str | None):
    return conjugate(from_real(x, n, dim, norm, "backward"))


@decomposes_complex("fft_irfft")
def fft_irfft(z: Complex, n: int | None, dim: int, norm: str | None):
    return to_real(conjugate(z), n, dim, norm, "backward")


@decomposes_complex("fft_hfft")
def fft_hfft(z: Complex, n: int | None, dim: int, norm: str | None):
    return to_real(z, n, dim, norm, "forward")


@decomposes_complex("fft_fft")
def fft_fft(z: Complex, n: int | None, dim: int, norm: str | None):
    return transformed(z, n, dim, norm, "forward")


@decomposes_complex("fft_ifft")
def fft_ifft(z: Complex, n: int | None, dim: int, norm: str | None):
    im, re = transformed((z[1], z[0]), n, dim, norm, "backward")
    return re, im


def transformed_axes(x: Tensor, lengths: list[int] | None, dims: list[int] | None):
    count = x.dim() if lengths is None else len(lengths)
    return [axis - count for axis in range(count)] if dims is None else dims


def points_of(lengths: list[int] | None, i: int, usual: int):
    return usual if lengths is None or lengths[i] == -1 else lengths[i]


@decomposes_complex("fft_fft2 fft_fftn")
def fft_fftn(z: Complex, lengths: list[int] | None, dims: list[int] | None, norm: str | None):
    for i, axis in enumerate(transformed_axes(z[0], lengths, dims)):
        z = fft_fft(z, points_of(lengths, i, z[0].size(axis)), axis, norm)
    return z


@decomposes_complex("fft_ifft2 fft_ifftn")
def fft_ifftn(z: Complex, lengths: list[int] | None, dims: list[int] | None, norm: str | None):
    for i, axis in enumerate(transformed_axes(z[0], lengths, dims)):
        z = fft_ifft(z, points_of(lengths, i, z[0].size(axis)), axis, norm)
    return z


@decomposes_complex("fft_rfft2 fft_rfftn")
def fft_rfftn(x: Tensor, lengths: list[int] | None, dims: list[int] | None, norm: str | None):
    axes = transformed_axes(x, lengths, dims)
    half = fft_rfft(x, points_of(lengths, -1, x.size(axes[-1])), axes[-1], norm)
    return fft_fftn(half, lengths, axes[:-1], norm)


@decomposes_complex("fft_ihfft2 fft_ihfftn")
def fft_ihfftn(x: Tensor, lengths: list[int] | None, dims: list[int] | None, norm: str | None):
    axes = transformed_axes(x, lengths, dims)
    half = fft_ihfft(x, points_of(lengths, -1, x.size(axes[-1])), axes[-1], norm)
    return fft_ifftn(half, lengths, axes[:-1], norm)


@decomposes_complex("fft_irfft2 fft_irfftn")
def fft_irfftn(z: Complex, lengths: list[int] | None, dims: list[int] | None, norm: str | None):
    axes = transformed_axes(z[0], lengths, dims)
    count = points_of(lengths, -1, 2 * (z[0].size(axes[-1]) - 1))
    return fft_irfft(fft_ifftn(z, lengths, axes[:-1], norm), count, axes[-1], norm)


@decomposes_complex("fft_hfft2 fft_hfftn")
def fft_hfftn(z: Complex, lengths: list[int] | None, dims: list[int] | None, norm: str | None):
    axes = transformed_axes(z[0], lengths, dims)
    count = points_of(lengths, -1, 2 * (z[0].size(axes[-1]) - 1))
    return fft_hfft(fft_fftn(z, lengths, axes[:-1], norm), count, axes[-1], norm)


@decomposes("fft_fftshift")
def fft_fftshift(x: Tensor, dims: list[int] | None):
    axes = transformed_axes(x, None, dims)
    return x.roll([x.size(axis) // 2 for axis in axes], axes)


@decomposes("fft_ifftshift")
def fft_ifftshift(x: Tensor, dims: list[int] | None):
    axes = transformed_axes(x, None, dims)
    return x.roll([(x.size(axis) + 1) // 2 for axis in axes], axes)


@decomposes("fft_rfftfreq")
def fft_rfftfreq(n: int, step: float):
    return torch.arange(n // 2 + 1).to(torch.float64) / (n * step)


@decomposes("fft_fftfreq")
def fft_fftfreq(n: int, step: float):
    return ((torch.arange(n) + n // 2) % n - n // 2).to(torch.float64) / (n * step)


def waves(bins: int, points: int, like: Tensor):
    """The parts of exp(-2 pi i k t / points), for k below bins and t below points."""
    steps = torch.remainder(torch.arange(bins).unsqueeze(1) * torch.arange(points), points)
    turn = steps.type_as(like) * (-2 * math.pi / points)
    return turn.cos(), turn.sin().masked_fill(steps * 2 == points, 0)


def frame_window(like: Tensor, points: int, length: int | None, window: Tensor | None):
    width = points if length is None else length
    values = torch.ones([width], dtype=like.dtype) if window is None else window
    return torch.constant_pad_nd(values, [(points - width) // 2, (points - width + 1) // 2])


@decomposes_complex("stft.default")
def stft(
    x: Tensor,
    points: int,
    hop: int | None,
    length: int | None,
    window: Tensor | None,
    normalized: bool,
    onesided: bool | None,
    is_complex: bool | None,
):
    """A convolution, which frames and transforms in one pass."""
    bins = points // 2 + 1 if onesided is None or onesided else points
    cos, sin = waves(bins, points, x)
    filters = torch.cat([cos, sin]) * frame_window(x, points, length, window)
    if normalized:
        filters = filters * points**-0.5
    signals = x.reshape([x.size(0) if x.dim() == 2 else 1, 1, x.size(-1)])
    y = torch.conv1d(
        signals.type_as(filters), filters.unsqueeze(1), None, [points // 4 if hop is None else hop]
    )
    if x.dim() == 1:
        y = y[0]
    re, im = y.narrow(-2, 0, bins), y.narrow(-2, bins, bins)
    return re if is_complex is not None and is_complex else complex_to_pairs((re, im)), im


@decomposes_complex("stft.center")
def centred_stft(
    x: Tensor,
    points: int,
    hop: int | None,
    length: int | None,
    window: Tensor | None,
    center: bool,
    mode: str,
    normalized: bool,
    onesided: bool | None,
    is_complex: bool | None,
):
    if center:
        x = torch.pad(x.unsqueeze(-2), [points // 2, points // 2], mode).squeeze(-2)
    return stft(x, points, hop, length, window, normalized, onesided, is_complex)


@decomposes_complex("istft")
def istft(
    z: Complex,
    points: int,
    hop: int | None,
    width: int | None,
    window: Tensor | None,
    center: bool,
    normalized: bool,
    onesided: bool | None,
    length: int | None,
    is_complex: bool,
):
    if is_complex:
        shapeprop.refuse("it gives a complex signal; use fft.ifft and fold")
    re, im = z
    bins = points // 2 + 1
    stride = [points // 4 if hop is None else hop]
    taper = frame_window(re, points, width, window)
    cos, sin = waves(bins, points, re)
    counts = (2 - is_own_mirror(points).type_as(re)).unsqueeze(1)
    filters = (
        torch.cat([cos * counts, sin * counts])
        * taper
        * (points**-0.5 if normalized else 1.0 / points)
    )
    frames = torch.cat([re.narrow(-2, 0, bins), im.narrow(-2, 0, bins)], -2)
    y = torch.conv_transpose1d(
        frames if re.dim() == 3 else frames.unsqueeze(0), filters.unsqueeze(1), None, stride
    )
    cover = torch.conv_transpose1d(
        torch.ones([1, 1, re.size(-1)], dtype=re.dtype),
        (taper * taper).reshape([1, 1, points]),
        None,
        stride,
    )
    start = points // 2 if center else 0
    end = y.size(2) - start if length is None else start + length
    y = fitted(y[:, 0, start:end] / cover[:, 0, start:end], -1, end - start)
    return y if re.dim() == 3 else y[0]
