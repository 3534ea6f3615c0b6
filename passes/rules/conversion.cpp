// Operators that keep a tensor's shape and hand on its elements: casts, copies and fills.

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/kernels/contents.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// The code of `torch.preserve_format`; that of `torch.contiguous_format` is 0.
constexpr int64_t kPreserveFormat = 1;

/// Empty if it is not known.
std::optional<int64_t> memoryFormat(const Call& call) {
  const Fact& format = call["memory_format"];
  if (format.isNone()) return kPreserveFormat;
  return format.is(Fact::Kind::Int) ? format.integer().constant() : std::nullopt;
}

/// What holds both of the tensor itself and of a dense copy with its dims in the same order.
Layout selfOrCopy(const Layout& self) {
  Layout layout;
  layout.contiguous = self.contiguous;
  layout.defaultStrides = self.defaultStrides;
  layout.fillsStorage = self.fillsStorage;
  if (self.offset == Expr(0)) layout.offset = 0;
  return layout;
}

Fact identity(const Call& call) { return call.tensor(0); }

Fact castTo(const Call& call, DType dtype) {
  const TensorFact& self = call.tensor(0);
  TensorFact result = converted(self, dtype);
  if (memoryFormat(call) == kPreserveFormat) result.layout = selfOrCopy(self.layout);
  if (self.wrappedNumber && dtype == self.dtype && call.name() != "aten::_to_copy") {
    // It stays a wrapped number only if no copy is made.
    result.wrappedNumber = !call.flag("copy");
  }
  return result;
}

Fact to(const Call& call) {
  return castTo(call, call.takes("other") ? typeOf(call["other"]) : askedOrSelf(call));
}

template <DType Type>
Fact cast(const Call& call) {
  return castTo(call, Type);
}

Fact clone(const Call& call) {
  TensorFact result = call.tensor(0);
  result.wrappedNumber = false;
  const auto format = memoryFormat(call);
  const Memory preserved = format == kPreserveFormat ? Memory::LikeOperands : Memory::Unknown;
  result.layout = layoutOf(format == 0 ? Memory::Packed : preserved, call);
  return result;
}

Fact contiguous(const Call& call) {
  TensorFact result = call.tensor(0);
  if (memoryFormat(call) != 0) {
    result.layout = {};
  } else if (!result.layout.contiguous) {
    result.layout = selfOrCopy(result.layout);
    result.layout.contiguous = true;
  }
  return result;
}

/// Outside training it returns its input.
Fact dropout(const Call& call) {
  const Fact& train = call["train"];
  if (train.is(Fact::Kind::Bool) && train.truth().isFalse()) return call.tensor(0);
  return TensorFact(selfType(call), call.tensor(0).shape);
}

/// Self with the elements of `source`, which is a tensor or a number.
Fact overwritten(const Call& call, const Fact& source) {
  const TensorFact& self = call.tensor(0);
  if (!self.shape) return TensorFact(self.dtype, std::nullopt);
  TensorFact result = source.isTensor()
                          ? expanded(converted(source.tensor(), self.dtype), self.dims())
                          : filledTensor(self.dtype, self.dims(), source);
  result.layout = call.name().ends_with('_') ? self.layout : Layout();
  return result;
}

TensorFact copy(const Call& call) {
  if (call[1].isTensor()) demandBroadcastsTo(call.dims(1), call.dims(0));
  return overwritten(call, call[1]).tensor();
}

Fact fill(const Call& call) {
  if (call[1].isTensor()) demandShape(call, 1, {}, "the value and a scalar");
  return overwritten(call, call[1]);
}

Fact sameElements(const Call& call) {
  TensorFact result = converted(call.tensor(0), selfType(call));
  result.layout = selfOrCopy(call.tensor(0).layout);
  return result;
}

const Rules kRules(
    Operands::Tensors,
    {
        {"detach detach_ lift lift_fresh positive requires_grad_", identity},
        {"alias data conj _conj resolve_conj resolve_neg cpu cuda pin_memory alias_copy "
         "detach_copy lift_fresh_copy",
         sameElements},
        {"to _to_copy type_as", to},
        {"_cast_Byte", cast<DType::UInt8>},
        {"_cast_Char", cast<DType::Int8>},
        {"_cast_Short", cast<DType::Int16>},
        {"_cast_Int", cast<DType::Int32>},
        {"_cast_Long", cast<DType::Int64>},
        {"_cast_Half", cast<DType::Float16>},
        {"_cast_Float", cast<DType::Float32>},
        {"_cast_Double", cast<DType::Float64>},
        {"chalf", cast<DType::Complex32>},
        {"_autocast_to_full_precision _autocast_to_reduced_precision",
         likeSelf(always<DType::Unknown>)},
        {"to_dense", likeSelf(askedOrSelf)},
        {"real imag", likeSelf(partType)},
        {"_assert_async _assert_tensor_metadata _linalg_check_errors record_stream retain_grad",
         [](const Call&) { return Fact::none(); }},
        {"clone", clone},
        {"contiguous", contiguous},
        {"dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout},
        {"copy copy_", typed(selfType, copy)},
        {"fill fill_", fill},
        {"zero zero_", [](const Call& call) { return overwritten(call, Expr(0)); }},
    });

}  // namespace
}  // namespace shapeprop::aten
