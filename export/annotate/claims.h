#pragma once

#include "export/annotate/annotate.h"
#include "export/ir/graph.h"

/// What the file says of its values, once the walk has proved their facts.
namespace shapeprop::onnx_side {

using Warnings = std::vector<std::string>;

/// Makes each value but the main graph's inputs declare its fact. With `keepUnproved`, a declared
/// shape stays where the rank is not known; without it, it goes.
void declareFacts(Model& model, bool keepUnproved);
/// The same for the values from `first` on that declare nothing yet.
void declareNewFacts(Model& model, size_t first);

/// Keeps made-up names from colliding with those that the file declares.
void reserveDeclaredNames(const Model& model);
/// Gives each fresh symbol that is a whole dim of an output the name that the file has for it.
void adoptOutputNames(const Model& model);
/// Reports the declared types that are false for some input on which the model runs.
void checkDeclared(const Model& model, Warnings& warnings);

/// The names that the user gave output dims, less those that would be false.
class OutputNames {
 public:
  /// Call before `declareFacts`, so that a fresh symbol goes by the user's name everywhere.
  OutputNames(const Model& model, const ExportFacts& facts, Warnings& warnings);
  /// Call after `declareFacts`.
  void declare(Model& model) const;

 private:
  struct Kept {
    size_t output;
    size_t axis;
    std::string_view name;
  };

  std::vector<Kept> kept_;
};

}  // namespace shapeprop::onnx_side
