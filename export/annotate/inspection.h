#pragma once

#include "csrc/shape/symbol_map.h"
#include "export/annotate/annotate.h"
#include "export/annotate/batch.h"

namespace shapeprop::onnx_side {

/// What an ONNX file declares and what can be proved of it, for a reader that does not rewrite it.
struct Inspection {
  struct Named {
    std::string name;
    Fact fact;
    /// The node that makes it.
    Site site = {};
  };
  struct Port : Named {
    /// The type as the file spells it: a size or a name for each dim, and "" for neither.
    std::vector<Container> containers = {};
    DType dtype = DType::Unknown;
    std::optional<std::vector<std::variant<int64_t, std::string>>> dims = {};
  };

  /// Holds the file's stated constraints, and those of its graph.
  std::shared_ptr<SymbolMap> map;
  /// Without those that have an initializer.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  /// What the nodes make, in the order in which they run.
  std::vector<Named> values;
  /// The first node of each operator without a rule, and the number of them.
  std::vector<std::pair<Site, int>> missingRules;
  /// Stated constraints on sizes that no input has.
  std::vector<std::string> foreignConstraints;
  /// One message for each declared type that is false.
  std::vector<std::string> falseClaims;
  Batch batch;
  std::map<std::string, std::string> metadata;
  std::set<std::string> externalFiles;
};

/// A range in `options` narrows one that the file states, unless that is only the default.
/// Throws as `annotate` does.
Inspection inspect(std::string_view bytes, AnnotateOptions options);

}  // namespace shapeprop::onnx_side
