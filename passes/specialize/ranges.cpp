// The exporter computes ranges in float32, where torch counts their steps in double. A last bit
// decides the length of an `arange`, and the indices that are truncated from a `linspace`.

#include "csrc/shape/scalar.h"
#include "passes/specialize/substitutes.h"

namespace shapeprop {
namespace {

using aten::Call;

constexpr const char* kSource = R"python(
def from_by(start: number, end: number, step: number, dtype: Optional[int], layout: Optional[int],
            device: Optional[Device], pinned: Optional[bool]):
    count = torch.ceil((float(end) - float(start)) / float(step))
    return (torch.arange(count).to(7) * float(step) + float(start)).to(6 if dtype is None else dtype)

def from_to(start: number, end: number, dtype: Optional[int], layout: Optional[int], device: Optional[Device],
            pinned: Optional[bool]):
    return from_by(start, end, 1, dtype, layout, device, pinned)

def up_to(end: number, dtype: Optional[int], layout: Optional[int], device: Optional[Device], pinned: Optional[bool]):
    return from_by(0, end, 1, dtype, layout, device, pinned)

def rounded(value: number, dtype: int):
    return torch.full([1], float(value), dtype=7).to(dtype).to(7)

# Each half starts from its own end. The products are exact, so a sum rounds as torch's fused one does.
def linspace(start: number, end: number, count: int, dtype: Optional[int], layout: Optional[int],
             device: Optional[Device], pinned: Optional[bool]):
    result = 6 if dtype is None else dtype
    first, last = rounded(start, result), rounded(end, result)
    places = torch.arange(count)
    is_early = places < max(count // 2, 1)
    steps = torch.where(is_early, places, places - (count - 1)).to(7)
    step = (last - first).to(6 if result == 6 else 7) / max(count - 1, 1)
    coarse = step.to(6).to(7)
    values = torch.where(is_early, first, last) + steps * coarse
    return (values if result == 6 else values + steps * (step - coarse)).to(result)

def between_tensors(start: Tensor, end: Tensor, count: int, dtype: Optional[int], layout: Optional[int],
                    device: Optional[Device], pinned: Optional[bool]):
    return linspace(start.item(), end.item(), count, dtype, layout, device, pinned)

def from_tensor(start: Tensor, end: number, count: int, dtype: Optional[int], layout: Optional[int],
                device: Optional[Device], pinned: Optional[bool]):
    return linspace(start.item(), end, count, dtype, layout, device, pinned)

def to_tensor(start: number, end: Tensor, count: int, dtype: Optional[int], layout: Optional[int],
              device: Optional[Device], pinned: Optional[bool]):
    return linspace(start, end.item(), count, dtype, layout, device, pinned)

def logspace(start: number, end: number, count: int, base: float, dtype: Optional[int], layout: Optional[int],
             device: Optional[Device], pinned: Optional[bool]):
    return torch.pow(base, linspace(start, end, count, 7, layout, device, pinned)).to(6 if dtype is None else dtype)

def cosine_window(count: int, periodic: bool, alpha: float, beta: float, dtype: Optional[int], layout: Optional[int],
                  device: Optional[Device], pinned: Optional[bool]):
    angles = torch.arange(count, dtype=6) * 3.141592653589793 / max(count if periodic else count - 1, 1)
    values = angles.sin().square() * (2 * beta) + (alpha - beta)
    return values.masked_fill(torch.full([1], count, dtype=4) == 1, 1).to(6 if dtype is None else dtype)

def any_hann_window(count: int, periodic: bool, dtype: Optional[int], layout: Optional[int],
                    device: Optional[Device], pinned: Optional[bool]):
    return cosine_window(count, periodic, 0.5, 0.5, dtype, layout, device, pinned)

def hann_window(count: int, dtype: Optional[int], layout: Optional[int], device: Optional[Device],
                pinned: Optional[bool]):
    return any_hann_window(count, True, dtype, layout, device, pinned)

def any_hamming_window(count: int, periodic: bool, dtype: Optional[int], layout: Optional[int],
                       device: Optional[Device], pinned: Optional[bool]):
    return cosine_window(count, periodic, 0.54, 0.46, dtype, layout, device, pinned)

def hamming_window(count: int, dtype: Optional[int], layout: Optional[int], device: Optional[Device],
                   pinned: Optional[bool]):
    return any_hamming_window(count, True, dtype, layout, device, pinned)
)python";

bool hasFraction(const Call& call) {
  return std::ranges::any_of(std::array{"start", "end", "step"}, [&](const char* name) {
    return call.takes(name) && !wholeNumber(call[name]);
  });
}

/// The exporter would divide by the count of steps between the ends.
bool mayBeOneLong(const Call& call) { return !gt(call.integer(0), 1).isTrue(); }

}  // namespace

Values substituteRange(const Rewrite& rewrite) {
  static Substitutes anyType(kSource, {{"linspace"},
                                       {"linspace.Tensor_Tensor", "between_tensors"},
                                       {"linspace.Tensor_Scalar", "from_tensor"},
                                       {"linspace.Scalar_Tensor", "to_tensor"}});
  static Substitutes floating(kSource, {{"arange", "up_to", hasFraction},
                                        {"arange.start", "from_to", hasFraction},
                                        {"arange.start_step", "from_by", hasFraction},
                                        {"logspace hamming_window"},
                                        {"hamming_window.periodic", "any_hamming_window"},
                                        {"hamming_window.periodic_alpha_beta", "cosine_window"},
                                        {"hann_window", nullptr, mayBeOneLong},
                                        {"hann_window.periodic", "any_hann_window", mayBeOneLong}});
  if (Values values = anyType(rewrite); !values.empty()) return values;
  const bool givesFloats = rewrite.node->outputs().size() == 1 && rewrite.result().isTensor() &&
                           isFloating(rewrite.result().tensor().dtype);
  return givesFloats ? floating(rewrite) : Values();
}

}  // namespace shapeprop
