#pragma once

#include <string>

#include "csrc/expr/condition.h"

namespace shapeprop {

/// A node of a graph, as a user would look it up.
struct Site {
  /// The operator: "aten::view", "Reshape".
  std::string op;
  /// The source file, or for ONNX the node's name. Empty if the model does not say.
  std::string file;
  /// 0 if there is none.
  int line = 0;
  /// The submodule: "layer1.0.conv1".
  std::string module;

  /// "model.py:12"
  std::string location() const { return line > 0 ? file + ":" + std::to_string(line) : file; }
  /// "aten::view at model.py:12, in layer1"
  std::string str() const {
    return op + (file.empty() ? "" : " at " + location()) +
           (module.empty() ? "" : ", in " + module);
  }
};

/// Something that must hold for the model to run.
struct Constraint {
  Cond condition;
  Site site;
};

}  // namespace shapeprop
