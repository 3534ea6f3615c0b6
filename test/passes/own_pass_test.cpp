// The pass that docs/cpp.md shows. test_docs.py holds the two equal.

#include <gtest/gtest.h>

#include "passes/analysis.h"
#include "test/passes/harness/jit_support.h"

namespace shapeprop::testing {
namespace {

/// Names the target of each `view` after its result, and prints what is known of it.
void describeViews(const Analysis& analysis, std::ostream& out) {
  const SymbolMap::Guard guard(analysis.map);
  analysis.publish();
  SymbolMap& map = SymbolMap::instance();
  out << (map.allInputsStatic() ? "static" : "dynamic") << " inputs\n";
  for (jit::Node* node : allNodes(analysis.program.graph->block())) {
    if (node->kind() != c10::aten::view) continue;
    const std::string name = node->output()->debugNameBase() + "_target";
    map.rename(node->input(1)->debugName(), name);
    node->input(1)->setDebugName(name);

    if (const auto sizes = map.constantValue(name)) {
      out << name << " is always " << c10::IntArrayRef(*sizes) << '\n';
    } else if (const auto dims = map.shapeValue(name)) {
      out << name << " is " << describe(*dims) << ", in ONNX";
      const auto data = map.onnxShapeData(name).value();
      for (const auto& dim : data) out << (dim.index() == 0 ? " dim_value" : " dim_param");
      out << '\n';
    }
  }
}

std::string described(const std::string& spec) {
  const Compiled compiled =
      compile("def f(x):\n  rows = x.view(x.size(0) * x.size(1), 4)\n  return rows\n");
  std::ostringstream out;
  describeViews(analyze(compiled.program(), {{spec}, {}}), out);
  return out.str();
}

TEST(OwnPass, ReadsConstantsByName) {
  EXPECT_EQ(described("f32[2,3,4]"), "static inputs\nrows_target is always [6, 4]\n");
}

TEST(OwnPass, ReadsExpressionsByName) {
  EXPECT_EQ(described("f32[B,T,4]"),
            "dynamic inputs\nrows_target is [B*T,4], in ONNX dim_param dim_value\n");
}

}  // namespace
}  // namespace shapeprop::testing
