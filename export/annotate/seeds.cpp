#include "export/annotate/seeds.h"

#include <algorithm>

#include "csrc/shape/merge.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop::onnx_side {
namespace {

/// Whether it is one number for a whole run. The loops of the two graphs share no index.
bool isPortable(Expr dim) {
  return dim.dependsOnlyOnInputs() ||
         (!dim.variesPerIteration() && std::ranges::none_of(dim.symbols(), isWildcard));
}

}  // namespace

Seeds::Seeds(std::unordered_map<std::string, Fact> sharper)
    : sharper_(std::move(sharper)), mark_(SymbolMap::instance().pool().symbolCount()) {}

Fact Seeds::refine(ValueId id, const std::string& name, const Fact& own,
                   const std::vector<Cond>& path) {
  const SymbolMap& map = SymbolMap::instance();
  if (!map.isProved(name)) return own;
  const auto sharper = sharper_.find(name);
  const Fact& seed = sharper != sharper_.end() ? sharper->second : *map.find(name);
  std::optional<Doubt> doubt;
  Fact refined = combine(own, seed, doubt);
  if (doubt) doubts_[id] = {name, doubt->expected, doubt->found, path};
  return refined;
}

Fact Seeds::combine(const Fact& own, const Fact& seed, std::optional<Doubt>& doubt) const {
  if (!seed.isTensor() || !(own.isTensor() || own.isUnknown())) return own;
  const TensorFact& hint = seed.tensor();
  const bool isTyped = own.isTensor() && own.tensor().dtype != DType::Unknown;
  if (isTyped && (!hint.shape || own.tensor().shape == hint.shape)) return own;
  TensorFact result = own.isTensor() ? own.tensor() : TensorFact();
  if (!isTyped && onnxCode(hint.dtype) != 0) result.dtype = hint.dtype;
  if (!hint.shape) return result;
  if (!result.shape) result.shape = freshSizes(hint.rank());

  const auto mayDiffer = [](Expr a, Expr b) {
    const Cond equal = eq(a, b);
    return equal.isFalse() || (!equal.isTrue() && a.simplified().dependsOnlyOnInputs() &&
                               b.simplified().dependsOnlyOnInputs());
  };
  Dims& dims = *result.shape;
  if (dims.size() != hint.dims().size()) {
    doubt = Doubt{"", hint.dims(), dims, {}};
    return result;
  }
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    const Expr wanted = hint.dims()[axis].simplified();
    if (!isPortable(wanted)) continue;
    if (mayDiffer(dims[axis], wanted)) {
      doubt = Doubt{"", hint.dims(), dims, {}};
    } else {
      dims[axis] = better(dims[axis].simplified(), wanted);
    }
  }
  return result;
}

Expr Seeds::better(Expr own, Expr seed) const {
  if (own.dependsOnlyOnInputs() || (own.predates(mark_) && !seed.dependsOnlyOnInputs())) return own;
  // The values before this one gain too, if the symbol can stand for the seed without saying
  // anything new of the inputs.
  if (own.isSymbol() && !own.predates(mark_) && !own.variesPerIteration() &&
      own.bounds().contains(seed.bounds())) {
    demand(SymbolMap::instance().pool().assume(eq(own, seed)),
           "its shape contradicts that of the TorchScript value");
  }
  return seed;
}

void Seeds::forget(ValueId first, ValueId end) {
  doubts_.erase(doubts_.lower_bound(first), doubts_.lower_bound(end));
}

}  // namespace shapeprop::onnx_side
