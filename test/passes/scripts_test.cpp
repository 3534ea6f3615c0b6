#include "passes/scripts/scripts.h"

#include <gtest/gtest.h>

#include "export/driver/export.h"
#include "export/lower/table.h"
#include "test/passes/harness/jit_support.h"

namespace shapeprop::testing {
namespace {

TEST(Scripts, AllCompile) {
  ASSERT_FALSE(scriptNames().empty());
  for (const std::string& name : scriptNames()) EXPECT_NO_THROW(schemaOfScript(name)) << name;
}

TEST(Scripts, NameOnlyOperatorsThatExist) {
  for (const Role role : {Role::Decomposition, Role::ComplexDecomposition, Role::Derivative}) {
    for (const std::string& name : operatorsWithScripts(role)) {
      if (!name.starts_with("aten::")) continue;
      const size_t dot = name.find('.');
      const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
      const auto isNamed = [&](const auto& op) {
        return overload.empty() ||
               op->schema().overload_name() == (overload == "default" ? "" : overload);
      };
      EXPECT_TRUE(std::ranges::any_of(
          jit::getAllOperatorsFor(c10::Symbol::fromQualString(name.substr(0, dot))), isNamed))
          << name;
    }
  }
}

TEST(RegisteredLowering, WinsOverTheTable) {
  onnx_side::registerLowering("aten::hardswish", [](const onnx_side::Operation& op) {
    const onnx_side::Tensor x = op.input(0);
    return op.emit.emitCustom("vendor", 1, {"Swish", {x}, {}, 1, TensorFact(x.dtype(), x.dims())});
  });
  const OnnxModel model(compile("def f(x):\n  return torch.hardswish(x)\n").program(), {"f32[B,8]"},
                        {});
  onnx_side::registerLowering("aten::hardswish", {});
  EXPECT_EQ(model.summary().operators, (std::map<std::string, int>{{"vendor::Swish", 1}}));
}

}  // namespace
}  // namespace shapeprop::testing
