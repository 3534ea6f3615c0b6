#pragma once

#include "passes/decompose/decompose.h"
#include "passes/weight_names.h"

namespace shapeprop {

bool hasQuantizedLayers(jit::Graph& graph);

/// Rewrites every quantized operator: on integers, or with `inFloat` on floats alone. The weights
/// that it unpacks are entered in `names`.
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
  /// The same, computed from integers, which a runtime fuses with the layer. The bias has steps of
  /// the input's times the weight's.
  Values dequantized(jit::Graph& graph, const jit::Object& packed, std::optional<double> inputScale,
                     bool isLine);
  /// The `IntegerLayer` of a linear layer, for passes/scripts/quantization.py.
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
  std::map<std::pair<const void*, double>, std::string> biasNames_;
  std::map<const void*, int> biasCounts_;
};

/// dynamic_quantized.cpp: linear and recurrent layers. It returns nothing for other operators.
Values decomposeDynamic(const Rewrite& rewrite, Unpacker& unpacker, bool inFloat);

/// static_quantized.cpp: any other operator that makes or takes quantized tensors becomes its float
/// twin. Each result is then rounded to its steps, or with `inFloat` only kept to its range.
class StaticQuantization {
 public:
  StaticQuantization(Unpacker& unpacker, bool inFloat) : unpacker_(unpacker), inFloat_(inFloat) {}
  Values operator()(const Rewrite& rewrite);

 private:
  struct Grid {
    double scale;
    int64_t zero;
    DType dtype;
    /// Null while the tensor is only in float.
    jit::Value* integers = nullptr;
  };

  const Grid* gridOf(jit::Value* operand) const;
  Grid gridOfResult(const Rewrite& rewrite) const;
  jit::Value* floatTwin(const Rewrite& rewrite, const std::string& name);
  Values weightsOf(const Rewrite& rewrite, bool isLine);
  jit::Value* round(const Rewrite& rewrite, jit::Value* values, Grid grid);
  Values read(const Rewrite& rewrite) const;

  Unpacker& unpacker_;
  bool inFloat_;
  std::unordered_map<jit::Value*, Grid> grids_;
};

/// Replaces each fake quantization that has an observer. Its schema says that it writes to the
/// model, which it does not once the observer is off.
void decomposeObservers(jit::Graph& graph, BackEnd& backEnd);

}  // namespace shapeprop
