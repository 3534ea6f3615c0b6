// Sparse matrices. Their facts are those of the dense ones, with no layout.

#include "csrc/shape/kernels/broadcast.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

DType valuesType(const Call& call) { return call.dtype("dtype", typeOf(call["values"])); }

Dims statedSize(const Call& call) {
  SymbolMap::instance().markIncomplete();
  return call.integers("size");
}

Dims times(const Call& call) { return matmul(dimsOfRank(call, 0, 2), dimsOfRank(call, 1, 2)); }

const Rules kRules(Operands::Tensors,
                   {
                       {"sparse_coo_tensor _sparse_coo_tensor_unsafe sparse_csr_tensor",
                        returns(valuesType, statedSize)},
                       {"coalesce to_sparse to_sparse_csr", likeSelf(selfType)},
                       {"_sparse_mm", returns(selfType, times)},
                   });

}  // namespace
}  // namespace shapeprop::aten
