// The operators of passes/scripts/primitives.cpp.

#include "csrc/shape/kernels/broadcast.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

Dims fourier(const Call& call) { return withDim(call.dims(0), -1, call.integer("bins")); }
Dims integerProduct(const Call& call) { return matmul(call.dims(0), call.dims(1)); }

const Rules kRules(Operands::Tensors,
                   {
                       {"shapeprop::fourier", returnsAlike({selfType, selfType}, fourier)},
                       {"shapeprop::integer_matmul", returns(kInt32, integerProduct)},
                       {"shapeprop::quantize", likeSelf(typeOfArgument<2>)},
                       {"shapeprop::dequantize", likeSelf(kFloat32)},
                       {"shapeprop::is_static",
                        [](const Call& call) {
                          return Fact::boolean(call.integer(0).constant().has_value());
                        }},
                   });

}  // namespace
}  // namespace shapeprop::aten
