#pragma once

#include "export/driver/ports.h"
#include "passes/decompose/decompose.h"

namespace shapeprop {

bool hasQuantizedLayers(jit::Graph& graph);

/// Rewrites the layers that quantize their input at run time, which the exporter cannot lower, and
/// with `inFloat` every quantized operator. The weights that it unpacks are entered in `names`.
bool decomposeQuantized(const Analysis& analysis, OperatorCache& operators, bool inFloat,
                        WeightNames& names);

/// Takes packed parameters apart, into named constants of the graph.
class Unpacker {
 public:
  Unpacker(const ModelState& state, WeightNames& names) : state_(state), names_(names) {}

  /// Throws `Undecidable` if it is not one of the model's objects.
  jit::Object objectOf(const Fact& packed) const;

  /// Whether a linear layer keeps its weights in float16, and so quantizes nothing.
  static bool isHalf(const jit::Object& packed);
  /// The weight and the bias, which may be None, of a linear layer or a convolution.
  Values floats(jit::Graph& graph, const jit::Object& packed);
  /// The tuple that the templates of dynamic_quantized.cpp take for a linear layer.
  jit::Value* integers(jit::Graph& graph, const jit::Object& packed, bool reduceRange);
  /// The table of an embedding, in float.
  jit::Value* table(jit::Graph& graph, const jit::Object& packed);

  /// What a recurrent layer holds for one direction.
  struct Cell {
    jit::Object input;
    jit::Object hidden;
    bool reduceRange;
  };
  Cell cell(const jit::Object& packed);

 private:
  jit::Value* weight(jit::Graph& graph, const jit::Object& packed, const std::string& part,
                     const at::Tensor& values);

  const ModelState& state_;
  WeightNames& names_;
  std::map<std::string, at::Tensor> made_;
  std::vector<c10::IValue> cells_;
};

/// dynamic_quantized.cpp: linear and recurrent layers. It returns nothing for other operators.
Values decomposeDynamic(const Rewrite& rewrite, Unpacker& unpacker, bool inFloat);

/// dequantize.cpp: the float form of any other operator that makes or takes quantized tensors.
Values dequantize(const Rewrite& rewrite, Unpacker& unpacker);

}  // namespace shapeprop
