// Fourier transforms over several axes, as one transform after another.

#include "passes/specialize/substitutes.h"

namespace shapeprop {
namespace {

using aten::Call;

constexpr const char* kSource = R"python(
def axes_of(x: Tensor, lengths: Optional[List[int]], dims: Optional[List[int]]):
    count = x.dim() if lengths is None else len(lengths)
    return [axis - count for axis in range(count)] if dims is None else dims

def points(lengths: Optional[List[int]], i: int, usual: int):
    return usual if lengths is None or lengths[i] == -1 else lengths[i]

def forward(x: Tensor, lengths: Optional[List[int]], dims: Optional[List[int]], norm: Optional[str]):
    for i, axis in enumerate(axes_of(x, lengths, dims)):
        x = torch.fft_fft(x, points(lengths, i, x.size(axis)), axis, norm)
    return x

def inverse(x: Tensor, lengths: Optional[List[int]], dims: Optional[List[int]], norm: Optional[str]):
    for i, axis in enumerate(axes_of(x, lengths, dims)):
        x = torch.fft_ifft(x, points(lengths, i, x.size(axis)), axis, norm)
    return x

def from_real(x: Tensor, lengths: Optional[List[int]], dims: Optional[List[int]], norm: Optional[str]):
    axes = axes_of(x, lengths, dims)
    return forward(torch.fft_rfft(x, points(lengths, -1, x.size(axes[-1])), axes[-1], norm), lengths, axes[:-1], norm)

def to_real(x: Tensor, lengths: Optional[List[int]], dims: Optional[List[int]], norm: Optional[str]):
    axes = axes_of(x, lengths, dims)
    count = points(lengths, -1, 2 * (x.size(axes[-1]) - 1))
    return torch.fft_irfft(inverse(x, lengths, axes[:-1], norm), count, axes[-1], norm)

def fft_fftshift(x: Tensor, dims: Optional[List[int]]):
    axes = axes_of(x, None, dims)
    return x.roll([x.size(axis) // 2 for axis in axes], axes)

def fft_ifftshift(x: Tensor, dims: Optional[List[int]]):
    axes = axes_of(x, None, dims)
    return x.roll([(x.size(axis) + 1) // 2 for axis in axes], axes)

def fft_rfftfreq(n: int, step: float, dtype: Optional[int], layout: Optional[int], device: Optional[Device],
                 pinned: Optional[bool]):
    return torch.arange(n // 2 + 1, dtype=6 if dtype is None else dtype) / (n * step)

def fft_fftfreq(n: int, step: float, dtype: Optional[int], layout: Optional[int], device: Optional[Device],
                pinned: Optional[bool]):
    return ((torch.arange(n) + n // 2) % n - n // 2).to(6 if dtype is None else dtype) / (n * step)
)python";

/// Over no axis, a transform would still make its operand complex.
bool transformsSome(const Call& call) {
  const char* counted = call.given("dim") ? "dim" : "s";
  return hasAxes(call) && !(call.given(counted) && call.integers(counted).empty());
}

}  // namespace

Values substituteTransform(const Rewrite& rewrite) {
  static Substitutes table(kSource, {{"fft_fft2 fft_fftn", "forward", transformsSome},
                                     {"fft_ifft2 fft_ifftn", "inverse", transformsSome},
                                     {"fft_rfft2 fft_rfftn", "from_real", transformsSome},
                                     {"fft_irfft2 fft_irfftn", "to_real", transformsSome},
                                     {"fft_fftshift fft_ifftshift fft_fftfreq fft_rfftfreq"}});
  return table(rewrite);
}

}  // namespace shapeprop
