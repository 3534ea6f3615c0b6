// Operators on strings and tokens.

#include <algorithm>

#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

Fact normalize(const Call& call) {
  if (!call.has("stopwords")) return call.like(0);
  // If every word is dropped, one empty string is left.
  const Expr kept = freshSize(max(call.tensor(0).dim(-1), 1));
  return call.shaped(withDim(call.dims(0), -1, kept));
}

Fact splitStrings(const Call& call) {
  return Fact::tuple(
      {call.shaped(call.dims(0) + freshSizes(1)), TensorFact(DType::Int64, call.dims(0))});
}

Fact countNgrams(const Call& call) {
  const Axes indexes = call.numbers("ngram_indexes");
  demand(!indexes.empty(), "there are no n-grams");
  const Dims counts{Expr(std::ranges::max(indexes)) + 1};
  return TensorFact(DType::Float32, asSizes(subDims(call.dims(0), 0, -1) + counts));
}

const Rules textRules{
    {"StringNormalizer", normalize},
    {"StringSplit", splitStrings},
    {"TfIdfVectorizer", countNgrams},
};

}  // namespace
}  // namespace shapeprop::onnx_side
