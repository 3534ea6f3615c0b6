#include "csrc/shape/limits.h"

#include "csrc/shape/symbol_map.h"

namespace shapeprop {

void demandFits(const TensorFact& tensor) {
  constexpr int64_t kMaxRank = 1024;
  if (!tensor.shape) return;
  demand(tensor.rank() <= kMaxRank, "the result has too many dims");
  int64_t count = 1;
  bool overflows = false;
  for (const Expr dim : *tensor.shape) {
    if (!dim.isConstant() || dim.value() == 0) return;
    demand(dim.value() > 0, "a size is negative");
    overflows |= __builtin_mul_overflow(count, dim.value(), &count);
  }
  demand(!overflows, "the size of the result overflows 64 bits");
}

}  // namespace shapeprop
