#pragma once

#include <functional>
#include <memory>

#include "csrc/expr/errors.h"
#include "csrc/shape/domain.h"

namespace torch::jit {
struct Graph;
struct Node;
}  // namespace torch::jit

namespace shapeprop {

/// The options of export, for every way in: C++, the custom op, Python and the command.
struct ExportOptions {
  /// What becomes of attributes that one call leaves for the next.
  enum class State : uint8_t {
    Refuse,
    /// Each becomes an input and an output.
    Lift,
    /// Every call starts from their saved values.
    Freeze,
  };

  enum class Weights : uint8_t {
    Initializers,
    /// Initializers that are inputs too, so that a caller may pass others.
    OverridableInputs,
    /// Inputs that a caller must pass. The file holds no weights.
    Inputs,
  };

  /// The way to the lowerings that a user wrote in Python.
  struct Bridge {
    std::function<bool(torch::jit::Node*)> lowers;
    /// Takes a graph of one node, and gives a serialized ONNX model with the same inputs and
    /// outputs.
    std::function<std::string(const std::shared_ptr<torch::jit::Graph>&)> convert;
  };

  std::string method = "forward";
  Domain domain;
  int64_t opset = 18;
  /// In order. A name after those of the inputs is a weight's.
  std::vector<std::string> inputNames;
  std::vector<std::string> outputNames;
  /// The results or groups of them to keep, in order, each perhaps with a new name: "output.1",
  /// "0=logits". Empty keeps them all.
  std::vector<std::string> pick;
  /// Names for the dims of outputs: by output, then by axis.
  std::map<std::string, std::map<int64_t, std::string>> outputDimNames;
  State state = State::Refuse;
  /// Computes quantized layers in float.
  bool dequantize = false;
  bool simplify = true;
  /// Exports the model in training mode, with every weight apart and as it is.
  bool training = false;
  /// Whether the model was in training mode before export set its mode. `exportOnnx` works it out.
  bool cameInTrainingMode = false;
  Weights weights = Weights::Initializers;
  /// Computes what follows from the weights alone, such as a batch norm after a convolution.
  bool foldWeights = true;
  /// Lets rewrites rely on the defaults of the domain, which the file then checks at run time.
  /// Export turns it on by itself where it cannot do without.
  bool guardDefaults = false;
  /// A folder for the graph after each stage, or empty.
  std::string dumpStages;
  Bridge bridge;

  static State stateOf(bool lift, bool freeze) {
    if (lift && freeze) throw UsageError("state can be lifted or frozen, but not both");
    return lift ? State::Lift : freeze ? State::Freeze : State::Refuse;
  }
  bool weightsMayChange() const { return training || weights != Weights::Initializers; }
};

}  // namespace shapeprop
