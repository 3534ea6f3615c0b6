// Operators on complex tensors, written on their real and imaginary parts. Transforms are products
// with a table of sines, so they need no operator that a runtime may lack.

#include "passes/specialize/complex.h"

namespace shapeprop {
namespace {

constexpr const char* kSource = R"python(
def view_as_complex(x: Tensor):
    return x.select(-1, 0), x.select(-1, 1)

def view_as_real(re: Tensor, im: Tensor):
    return torch.stack([re, im], -1)

def complex(re: Tensor, im: Tensor):
    shape = (re + im).size()
    return re.expand(shape), im.expand(shape)

def polar(length: Tensor, turn: Tensor):
    return length * turn.cos(), length * turn.sin()

def real(re: Tensor, im: Tensor):
    return re

def imag(re: Tensor, im: Tensor):
    return im

def conj(re: Tensor, im: Tensor):
    return re, -im

def exp(re: Tensor, im: Tensor):
    return polar(re.exp(), im)

def abs(re: Tensor, im: Tensor):
    return (re * re + im * im).sqrt()

def angle(re: Tensor, im: Tensor):
    slope = torch.where(im == 0, im, im / re).atan()
    return torch.where(re < 0, torch.where(im < 0, slope - 3.141592653589793, slope + 3.141592653589793), slope)

def add(a: Tensor, b: Tensor, c: Tensor, d: Tensor, alpha: number):
    return torch.add(a, c, alpha=alpha), torch.add(b, d, alpha=alpha)

def sub(a: Tensor, b: Tensor, c: Tensor, d: Tensor, alpha: number):
    return torch.sub(a, c, alpha=alpha), torch.sub(b, d, alpha=alpha)

def mul(a: Tensor, b: Tensor, c: Tensor, d: Tensor):
    return a * c - b * d, a * d + b * c

def div(a: Tensor, b: Tensor, c: Tensor, d: Tensor):
    square = c * c + d * d
    return (a * c + b * d) / square, (b * c - a * d) / square

def matmul(a: Tensor, b: Tensor, c: Tensor, d: Tensor):
    return a.matmul(c) - b.matmul(d), a.matmul(d) + b.matmul(c)

def mm(a: Tensor, b: Tensor, c: Tensor, d: Tensor):
    return matmul(a, b, c, d)

def bmm(a: Tensor, b: Tensor, c: Tensor, d: Tensor):
    return matmul(a, b, c, d)

def einsum(a: Tensor, b: Tensor, c: Tensor, d: Tensor, equation: str):
    return (torch.einsum(equation, [a, c]) - torch.einsum(equation, [b, d]),
            torch.einsum(equation, [a, d]) + torch.einsum(equation, [b, c]))

def zeros(sizes: List[int], dtype: int):
    part = torch.zeros(sizes, dtype=dtype)
    return part, part

# The parts of exp(-2 pi i k t / points), for k below bins and t below points.
def waves(bins: int, points: int, like: Tensor):
    steps = torch.remainder(torch.arange(bins).unsqueeze(1) * torch.arange(points), points)
    turn = steps.type_as(like) * (-6.283185307179586 / points)
    return turn.cos(), turn.sin()

# The same, weighted to sum a real signal from the lower half of its spectrum.
def inverse_waves(points: int, like: Tensor):
    cos, sin = waves(points // 2 + 1, points, like)
    mirrored = torch.remainder(torch.arange(points // 2 + 1) * 2, points) > 0
    weight = (mirrored.type_as(like) + 1).unsqueeze(1)
    return cos * weight, sin * weight

# Moves the axis to the end, and cuts or pads it to this length.
def fitted(x: Tensor, dim: int, length: int):
    x = x.transpose(dim, -1)
    if not x.is_floating_point():
        x = x.to(6)
    return torch.constant_pad_nd(x, [0, max(length - x.size(-1), 0)]).narrow(-1, 0, length)

def scaled(x: Tensor, dim: int, points: int, norm: Optional[str], divides_if: str):
    mode = 'backward' if norm is None else norm
    if mode == 'ortho':
        x = x * points ** -0.5
    if mode == divides_if:
        x = x / points
    return x.transpose(dim, -1)

def fft_rfft(x: Tensor, n: Optional[int], dim: int, norm: Optional[str]):
    points = x.size(dim) if n is None else n
    x = fitted(x, dim, points)
    cos, sin = waves(points // 2 + 1, points, x)
    return scaled(x.matmul(cos.t()), dim, points, norm, 'forward'), scaled(x.matmul(sin.t()), dim, points, norm, 'forward')

def fft_irfft(re: Tensor, im: Tensor, n: Optional[int], dim: int, norm: Optional[str]):
    points = 2 * (re.size(dim) - 1) if n is None else n
    re = fitted(re, dim, points // 2 + 1)
    cos, sin = inverse_waves(points, re)
    return scaled(re.matmul(cos) + fitted(im, dim, points // 2 + 1).matmul(sin), dim, points, norm, 'backward')

def transform(re: Tensor, im: Tensor, n: Optional[int], dim: int, norm: Optional[str], divides_if: str):
    points = re.size(dim) if n is None else n
    re = fitted(re, dim, points)
    im = fitted(im, dim, points)
    cos, sin = waves(points, points, re)
    return (scaled(re.matmul(cos) - im.matmul(sin), dim, points, norm, divides_if),
            scaled(re.matmul(sin) + im.matmul(cos), dim, points, norm, divides_if))

def fft_fft(re: Tensor, im: Tensor, n: Optional[int], dim: int, norm: Optional[str]):
    return transform(re, im, n, dim, norm, 'forward')

def fft_ifft(re: Tensor, im: Tensor, n: Optional[int], dim: int, norm: Optional[str]):
    swapped = transform(im, re, n, dim, norm, 'backward')
    return swapped[1], swapped[0]

def frame_window(like: Tensor, points: int, length: Optional[int], window: Optional[Tensor]):
    width = points if length is None else length
    values = torch.ones([width], dtype=like.dtype) if window is None else window
    return torch.constant_pad_nd(values, [(points - width) // 2, points - width - (points - width) // 2])

def stft(x: Tensor, points: int, hop: Optional[int], length: Optional[int], window: Optional[Tensor],
         normalized: bool, onesided: Optional[bool]):
    half = True if onesided is None else onesided
    bins = points // 2 + 1 if half else points
    cos, sin = waves(bins, points, x)
    filters = torch.cat([cos, sin]) * frame_window(x, points, length, window)
    if normalized:
        filters = filters * points ** -0.5
    signals = x.reshape([x.size(0) if x.dim() == 2 else 1, 1, x.size(-1)])
    y = torch.conv1d(signals.type_as(filters), filters.unsqueeze(1), None, [points // 4 if hop is None else hop])
    if x.dim() == 1:
        y = y[0]
    return y.narrow(-2, 0, bins), y.narrow(-2, bins, bins)

def istft(re: Tensor, im: Tensor, points: int, hop: Optional[int], width: Optional[int], window: Optional[Tensor],
          center: bool, normalized: bool, onesided: Optional[bool], length: Optional[int]):
    bins = points // 2 + 1
    stride = [points // 4 if hop is None else hop]
    taper = frame_window(re, points, width, window)
    cos, sin = inverse_waves(points, re)
    filters = torch.cat([cos, sin]) * taper * (points ** -0.5 if normalized else 1.0 / points)
    frames = torch.cat([re.narrow(-2, 0, bins), im.narrow(-2, 0, bins)], -2)
    y = torch.conv_transpose1d(frames if re.dim() == 3 else frames.unsqueeze(0), filters.unsqueeze(1), None, stride)
    cover = torch.conv_transpose1d(torch.ones([1, 1, re.size(-1)], dtype=re.dtype),
                                   (taper * taper).reshape([1, 1, points]), None, stride)
    start = points // 2 if center else 0
    end = y.size(2) - start if length is None else start + length
    y = fitted(y[:, 0, start:end] / cover[:, 0, start:end], -1, end - start)
    return y if re.dim() == 3 else y[0]
)python";

}  // namespace

Templates& complexTemplates() {
  static Templates templates(kSource);
  return templates;
}

}  // namespace shapeprop
