// Operators of ONNX's other standard domains whose schemas say too little.

#include "csrc/shape/kernels/broadcast.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

Fact encodeLabels(const Call& call) {
  DType dtype = DType::Unknown;
  if (call.has("values_int64s")) dtype = DType::Int64;
  if (call.has("values_floats")) dtype = DType::Float32;
  if (call.has("values_strings")) dtype = DType::String;
  if (call.has("values_tensor")) dtype = call.attribute("values_tensor").value.tensor().dtype;
  if (dtype == DType::Unknown) throw Undecidable("the first version has no values");
  return TensorFact(dtype, call.tensor(0).shape);
}

Fact extractFeatures(const Call& call) {
  // Runtimes differ on whether a vector gains a batch axis.
  if (call.tensor(0).rank() < 2) return call.shaped(std::nullopt);
  return call.shaped(withDim(call.dims(0), -1, product(call.dims(1))));
}

/// After the rate and the count come `groups` lists of tensors: the parameters, their gradients
/// and their states. The results are the new parameters and states.
Fact optimize(const Call& call, size_t groups) {
  demand(call.size() > 2 && (call.size() - 2) % groups == 0, "each parameter needs its states");
  const size_t count = (call.size() - 2) / groups;
  Facts results(count * (groups - 1));
  for (size_t i = 0; i < count; ++i) {
    const auto dimsOf = [&](size_t group) { return call.dims(2 + group * count + i); };
    const Dims gradient = broadcast(dimsOf(0), dimsOf(1));
    Dims parameter = gradient;
    for (size_t group = 2; group < groups; ++group) {
      const Dims state = broadcast(gradient, dimsOf(group));
      results[(group - 1) * count + i] = TensorFact(call.dtype(2 + group * count + i), state);
      parameter = broadcast(parameter, state);
    }
    results[i] = TensorFact(call.dtype(2 + i), parameter);
  }
  return Fact::tuple(results);
}

const Rules otherDomainsRules{
    {"ai.onnx.ml::Binarizer", [](const Call& call) { return call.like(0); }},
    {"ai.onnx.ml::LabelEncoder", encodeLabels},
    {"ai.onnx.ml::ArrayFeatureExtractor", extractFeatures},
    {"ai.onnx.ml::TreeEnsemble",
     [](const Call& call) -> Fact {
       return call.shaped(asSizes({call.dims(0, 2)[0], call.number("n_targets")}));
     }},
    {"ai.onnx.preview::FlexAttention",
     [](const Call& call) -> Fact {
       return call.shaped(withDim(call.dims(0, 4), 3, call.dims(2, 4)[3]));
     }},
    {"ai.onnx.preview.training::Adagrad ai.onnx.preview.training::Momentum",
     [](const Call& call) { return optimize(call, 3); }},
    {"ai.onnx.preview.training::Adam", [](const Call& call) { return optimize(call, 4); }},
};

}  // namespace
}  // namespace shapeprop::onnx_side
