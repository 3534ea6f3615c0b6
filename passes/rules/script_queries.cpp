// What a script asks of a tensor, and the bridges between tensors and numbers.

#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/kernels/reshape.h"
#include "passes/rules/types.h"

namespace shapeprop::aten {
namespace {

Fact size(const Call& call) {
  if (call.tensor(0).shape) {
    if (call.size() == 1) return Fact::intList(call.dims(0));
    if (const auto axis = call.integer(1).constant()) return call.tensor(0).dim(*axis);
  }
  SymbolMap::instance().markIncomplete();
  if (call.size() > 1) return freshSize();
  return ListFact::summary(freshSize(), SymbolMap::instance().pool().wildcard(Range::atLeast(0)));
}

Fact stride(const Call& call) {
  const TensorFact& tensor = call.tensor(0);
  std::optional<Dims> strides = stridesOf(tensor);
  if (!strides || !gt(product(tensor.dims()), 0).isTrue()) strides = freshSizes(tensor.rank());
  if (call.size() == 1) return Fact::intList(*strides);
  return (*strides)[normalizeAxis(call.constant(1), *strides)];
}

Fact storageOffset(const Call& call) {
  const TensorFact& tensor = call.tensor(0);
  const bool known = tensor.layout.offset && tensor.shape && gt(product(*tensor.shape), 0).isTrue();
  return known ? *tensor.layout.offset : freshSize();
}

Fact length(const Call& call) {
  if (!call.tensor(0).shape) return freshSize();
  demand(call.tensor(0).rank() > 0, "a 0-d tensor has no length");
  return call.tensor(0).dim(0);
}

/// The number in a tensor of one element.
Fact item(const Call& call) {
  const TensorFact& tensor = call.tensor(0);
  if (!tensor.shape) SymbolMap::instance().markIncomplete();
  for (const Expr dim : tensor.shape.value_or(Dims())) {
    demand(eq(dim, 1), "only a tensor of one element converts to a number");
  }
  Fact number = soleElement(tensor);
  if (!number.isUnknown()) return number;
  if (tensor.dtype == DType::Bool) return freshBool();
  if (isFloating(tensor.dtype)) return Real();
  if (!isInteger(tensor.dtype)) return {};
  number = tensor.extremes ? tensor.extremes->least : freshInt();
  // Reading the tensor again must give the same symbol.
  if (tensor.shape && tensor.dtype == DType::Int64) {
    TensorFact known = tensor;
    known.contents = Facts{number};
    SymbolMap::instance().heap().set(call[0].id(), known);
  }
  return number;
}

Rule itemAs(DType dtype) {
  return [dtype](const Call& call) { return convert(item(call), dtype); };
}

Fact toList(const Call& call) {
  const TensorFact& tensor = call.tensor(0);
  if (tensor.rank() == 0) return item(call);
  if (tensor.rank() == 1 && tensor.contents) return Fact::list(*tensor.contents);
  Fact list = isFloating(tensor.dtype)  ? Fact(Real())
              : isInteger(tensor.dtype) ? Fact(SymbolMap::instance().pool().wildcard(Range()))
                                        : Fact();
  for (auto dim = tensor.dims().rbegin(); dim != tensor.dims().rend(); ++dim) {
    list = ListFact::summary(*dim, list);
  }
  return list;
}

Rule dtypeTest(bool (*test)(DType)) {
  return [test](const Call& call) {
    const DType dtype = call.tensor(0).dtype;
    return dtype == DType::Unknown ? freshBool() : Cond(test(dtype));
  };
}

/// A script holds a dtype as its number.
Rule numberOf(TypeRule rule) {
  return [rule](const Call& call) -> Fact {
    const DType type = rule(call);
    return type == DType::Unknown ? freshSize() : Expr(static_cast<int64_t>(type));
  };
}

DType promotedTypes(const Call& call) {
  return promote(call.dtype("type1", DType::Unknown), call.dtype("type2", DType::Unknown));
}

Fact elementSize(const Call& call) {
  const DType type = call.tensor(0).dtype;
  return type == DType::Unknown ? freshSize() : Expr((bitWidth(type) + 7) / 8);
}

Fact isContiguous(const Call& call) {
  return call.size() == 1 && call.tensor(0).layout.contiguous ? Cond(true) : freshBool();
}

Fact numberToTensor(const Call& call) { return scalarTensor(call[0], scalarType(call[0])); }

const Rules kQueries(
    Operands::Tensors,
    {
        {"size sym_size prim::shape", size},
        {"stride sym_stride", stride},
        {"storage_offset sym_storage_offset", storageOffset},
        {"dim",
         [](const Call& call) {
           return call.tensor(0).shape ? Expr(call.tensor(0).rank()) : freshSize();
         }},
        {"numel sym_numel",
         [](const Call& call) {
           return call.tensor(0).shape ? product(call.dims(0)) : freshSize();
         }},
        {"len", length},
        {"item ScalarImplicit _local_scalar_dense", item},
        {"Int IntImplicit", itemAs(DType::Int64)},
        {"Float FloatImplicit", itemAs(DType::Float64)},
        {"Bool is_nonzero", itemAs(DType::Bool)},
        {"prim::NumToTensor", numberToTensor},
        {"prim::data", [](const Call& call) { return call[0]; }},
        {"prim::dtype", numberOf(selfType)},
        {"result_type", numberOf(promoted<2>)},
        {"promote_types", numberOf(promotedTypes)},
        {"element_size", elementSize},
        {"is_floating_point", dtypeTest(isFloating)},
        {"is_complex", dtypeTest(isComplex)},
        {"prim::is_quantized", dtypeTest(isQuantized)},
        {"is_contiguous", isContiguous},
        // No rule gives a nested tensor a shape.
        {"prim::is_nested",
         [](const Call& call) { return call.tensor(0).shape ? Cond(false) : freshBool(); }},
        {"prim::device prim::layout prim::requires_grad prim::is_cuda prim::is_cpu prim::is_meta "
         "prim::is_sparse prim::is_mkldnn get_device is_leaf",
         [](const Call&) { return Fact(); }},
    });

/// Each gradient is like its input.
Fact gradients(const Call& call) {
  SymbolMap::instance().markIncomplete();
  Facts results;
  for (const TensorFact& input : call.tensors("inputs")) {
    const Fact gradient = TensorFact(input.dtype, input.shape);
    results.push_back(call.flag("allow_unused") ? Fact::optional(gradient) : gradient);
  }
  return Fact::list(std::move(results));
}

// By their schemas, these count as script operators.
const Rules kLists(Operands::Script, {{"prim::tolist", toList}, {"grad", gradients}});

}  // namespace
}  // namespace shapeprop::aten
