// Scripted models through the rewriting passes, and on to a file.

#include "export/driver/export.h"

#include <ATen/ops/arange.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include <filesystem>
#include <format>
#include <fstream>

#include "export/driver/bridge.h"
#include "export/driver/export_graph.h"
#include "export/proto/model_file.h"
#include "test/passes/harness/jit_support.h"
#include "test/support/errors.h"

namespace shapeprop::testing {
namespace {

namespace fs = std::filesystem;
using State = ExportOptions::State;

Script moduleWith(const std::string& body) {
  Script script("def forward(self, x):\n" + body + "\n");
  script.attributes = {{"total", "torch.ones(3)"}};
  return script;
}

const std::string kCounter = "  self.total = self.total + x.sum(0)\n  return self.total * 2";

/// What the JIT half of export makes of a module that takes `f32[B,3]`.
struct Rewritten {
  explicit Rewritten(const std::string& body, const ExportOptions& options = {})
      : compiled(compile(moduleWith(body))),
        result(compiled.program(), {"f32[B,3]"}, options, {}, stages,
               std::make_shared<Bridge>(options)) {}

  int64_t count(const char* op) const {
    return std::ranges::count(allNodes(result.graph()->block()), c10::Symbol::fromQualString(op),
                              &jit::Node::kind);
  }

  jit::Stack run(jit::Stack stack) const {
    jit::InterpreterState(jit::Code(result.graph(), "rewritten")).run(stack);
    return stack;
  }

  void expectSameResults(std::initializer_list<int64_t> batches = {0, 1, 5}) {
    for (const int64_t batch : batches) {
      const at::Tensor x = inputOf(batch);
      const at::Tensor got = run({x.clone()}).at(0).toTensor();
      const at::Tensor wanted = compiled.module->forward({x.clone()}).toTensor();
      ASSERT_EQ(got.sizes(), wanted.sizes());
      EXPECT_TRUE(got.allclose(wanted)) << "at B=" << batch;
    }
  }

  static at::Tensor inputOf(int64_t batch) {
    return at::arange(batch * 3, at::kFloat).view({batch, 3}).sub(4);
  }

  Compiled compiled;
  StageRunner stages{""};
  ExportGraph result;
};

ExportOptions withState(State state) {
  ExportOptions options;
  options.state = state;
  return options;
}

TEST(Rewriting, FoldsWhatTheSpecDecides) {
  Rewritten model("  if x.size(1) == 3:\n    return x.relu() * x.dim()\n  return x.tanh()");
  for (const char* op : {"prim::If", "aten::tanh", "aten::dim"})
    EXPECT_EQ(model.count(op), 0) << op;
  EXPECT_EQ(model.result.removedBranches.size(), 1);
  model.expectSameResults();
}

TEST(Rewriting, ReliesOnPromisesButNotOnDefaults) {
  const std::string body = "  if x.size(0) > 0:\n    return x.relu()\n  return torch.ones(1, 3)";
  Rewritten open(body);
  EXPECT_EQ(open.count("prim::If"), 1);
  open.expectSameResults();

  ExportOptions options;
  options.domain.ranges["B"] = {1, 8};
  Rewritten promised(body, options);
  EXPECT_EQ(promised.count("prim::If"), 0);
  promised.expectSameResults({1, 8});
}

TEST(Rewriting, UnrollsALoopOverAList) {
  Rewritten model("  for part in [x, x.relu()]:\n    x = x + part\n  return x");
  EXPECT_EQ(model.count("prim::Loop"), 0);
  model.expectSameResults();
}

TEST(Rewriting, TakesAGradientThroughWhatAutogradRecords) {
  for (const char* code : {"y = x.sin()\n  if x.size(0) > 2:\n    y = y * x",
                           "y = x * 1\n  for i in range(x.size(0)):\n    y = y.sin() + x[i]",
                           "y = x * before", "y = x * x.data"}) {
    SCOPED_TRACE(code);
    Rewritten model(
        std::format("  before = x * 2\n  x.requires_grad_(True)\n  {}\n"
                    "  gradient = torch.grad([y.sum()], [x])[0]\n  assert gradient is not None\n"
                    "  return gradient",
                    code));
    EXPECT_EQ(model.count("aten::grad"), 0);
    model.expectSameResults({1, 3});
  }
}

TEST(Rewriting, DecidesABranchOnTheWeights) {
  Rewritten model("  return x.relu() if bool(self.total.erfinv().sum() > 0) else -x");
  EXPECT_EQ(model.count("prim::If"), 0);
  model.expectSameResults();
}

TEST(Rewriting, TurnsWritesThroughViewsIntoValues) {
  for (const char* write :
       {"y[:, 1].add_(2)", "y.t()[1:].relu_()", "for i in range(x.size(0)):\n    y[i].mul_(i)"}) {
    SCOPED_TRACE(write);
    Rewritten model(std::format("  y = x * 2\n  flat = y.view(-1)\n  {}\n  return flat", write));
    for (const char* op : {"aten::add_", "aten::relu_", "aten::mul_", "aten::copy_"}) {
      EXPECT_EQ(model.count(op), 0) << op;
    }
    model.expectSameResults();
  }
}

TEST(Rewriting, DecomposesOnlyWhatTheTableAsksFor) {
  Rewritten model("  return torch.log_sigmoid(x) + torch.silu(x)");
  EXPECT_EQ(model.count("aten::log_sigmoid"), 0);
  EXPECT_EQ(model.count("aten::silu"), 1);
  model.expectSameResults();
}

TEST(Rewriting, RefusesStateAndNamesTheCure) {
  const std::string message = messageOf<ModelError>([] { const Rewritten model(kCounter); });
  EXPECT_SAYS(message, "total");
  EXPECT_SAYS(message, "--lift-state");
}

TEST(Rewriting, LiftsStateToAnInputAndAnOutput) {
  Rewritten model(kCounter, withState(State::Lift));
  ASSERT_EQ(model.result.firstState.size(), 1);
  c10::IValue state = model.result.firstState[0];
  for (const int64_t batch : {2, 1, 4}) {
    const at::Tensor x = Rewritten::inputOf(batch);
    const jit::Stack results = model.run({x, state});
    EXPECT_TRUE(results.at(0).toTensor().equal(model.compiled.module->forward({x}).toTensor()));
    state = results.at(1);
  }
}

TEST(Rewriting, StartsFrozenStateAfreshOnEachCall) {
  const Rewritten model(kCounter, withState(State::Freeze));
  EXPECT_EQ(model.result.frozen, Names{"total"});
  const at::Tensor x = Rewritten::inputOf(2);
  for (int call = 0; call < 2; ++call) {
    EXPECT_TRUE(model.run({x}).at(0).toTensor().equal(x.sum(0).add(1).mul(2)));
  }
}

class ExportOnnx : public ::testing::Test {
 protected:
  ExportOnnx() {
    std::string name = fs::temp_directory_path() / "export-test-XXXXXX";
    folder = mkdtemp(name.data());
    target = folder / "model.onnx";
  }
  ~ExportOnnx() override { fs::remove_all(folder); }

  static jit::Module moduleOf(const std::string& body) { return *compile(moduleWith(body)).module; }
  static std::string bytesOf(const fs::path& path) {
    return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
  }
  int64_t fileCount() const { return std::distance(fs::directory_iterator(folder), {}); }

  template <typename Error>
  std::string failure(const Names& specs = {"f32[B,3]"}, const ExportOptions& options = {}) {
    return messageOf<Error>([&] { exportOnnx(module, specs, target, options); });
  }

  jit::Module module = moduleOf("  return (x + self.total).relu().flatten(), x.tanh()");
  fs::path folder;
  fs::path target;
};

TEST_F(ExportOnnx, WritesTheGraphItsWeightsAndItsShapes) {
  ExportOptions options;
  options.opset = 13;
  options.inputNames = {"rows"};
  options.pick = {"0=flat"};
  const ExportSummary summary = exportOnnx(module, {"f32[B,3]"}, target, options);
  EXPECT_EQ(summary.inputNames, Names{"rows"});
  EXPECT_EQ(summary.outputNames, Names{"flat"});
  EXPECT_EQ(fileCount(), 1);

  const SymbolMap::Guard guard;
  const std::string bytes = bytesOf(target);
  onnx_side::ModelFile file(bytes);
  const onnx_side::Model& model = file.model();
  Names operators;
  for (const auto& node : model.main().nodes) {
    if (!node.is("Constant")) operators.emplace_back(node.op);
  }
  EXPECT_EQ(operators, (Names{"Add", "Relu", "Reshape"}));
  EXPECT_EQ(model.opset, 13);
  EXPECT_EQ(model[model.main().initializers.at(0).value].name, "total");
  EXPECT_EQ(model[model.main().outputs.at(0)].declared.value().dims.value().at(0).name, "3*B");
  EXPECT_EQ(file.metadata().at("shapeprop.format"), "1");
}

TEST_F(ExportOnnx, GivesTheSameBytesInTwoSteps) {
  exportOnnx(module, {"f32[B,3]"}, target);
  std::string bytes;
  OnnxModel(Program::of(module), {"f32[B,3]"}, {}).write([&](std::string_view piece) {
    bytes += piece;
  });
  EXPECT_EQ(bytes, bytesOf(target));
}

TEST_F(ExportOnnx, ExportsForInferenceAndLeavesTheModeAsItWas) {
  jit::Module dropping("Dropping");
  dropping.register_attribute("training", c10::BoolType::get(), true);
  dropping.define("def forward(self, x):\n  return torch.dropout(x.relu(), 0.5, self.training)\n");
  EXPECT_FALSE(exportOnnx(dropping, {"f32[B]"}, target).operators.contains("Dropout"));
  EXPECT_TRUE(dropping.is_training());
  EXPECT_THROW(exportOnnx(dropping, {"f32[B"}, target), UsageError);
  EXPECT_TRUE(dropping.is_training());
}

TEST_F(ExportOnnx, NamesTheFaultOfABadRequestAndLeavesNoFile) {
  const auto withOption = [&](auto ExportOptions::* option, const auto& value) {
    ExportOptions options;
    options.*option = value;
    return failure<UsageError>({"f32[B,3]"}, options);
  };
  EXPECT_SAYS(failure<UsageError>({"f33[B,3]"}), "f33");
  EXPECT_SAYS(failure<UsageError>({}), "'x'");
  EXPECT_SAYS(withOption(&ExportOptions::opset, 8), "the opset must be from 9 to 24, not 8");
  EXPECT_SAYS(withOption(&ExportOptions::method, "encode"), "encode");
  EXPECT_SAYS(withOption(&ExportOptions::pick, Names{"logits"}), "logits");
  EXPECT_SAYS(withOption(&ExportOptions::outputNames, Names{"twin", "twin"}), "twin");
  EXPECT_SAYS(withOption(&ExportOptions::domain, Domain{{}, {"Q > 1"}}), "Q");
  EXPECT_EQ(fileCount(), 0);
}

TEST_F(ExportOnnx, NamesATargetThatItCannotWrite) {
  target = folder;
  EXPECT_SAYS(failure<UsageError>(), "it is a folder");
  target = folder / "missing" / "model.onnx";
  EXPECT_SAYS(failure<UsageError>(), "cannot write " + target.string());
  EXPECT_EQ(fileCount(), 0);
}

TEST_F(ExportOnnx, KeepsTheOldFileIfTheModelFails) {
  exportOnnx(module, {"f32[B,3]"}, target);
  const std::string old = bytesOf(target);
  EXPECT_SAYS(failure<ModelError>({"f32[B,4]"}), "aten::add");
  EXPECT_EQ(bytesOf(target), old);
  EXPECT_EQ(fileCount(), 1);
}

TEST_F(ExportOnnx, ListsEveryUnsupportedOperator) {
  module = moduleOf(
      "  y, p = torch.linalg_ldl_factor(x.t() @ x)\n  z = torch.linalg_ldl_solve(y, p, y)\n  "
      "return torch.linalg_ldl_factor(z)[0]");
  const std::string message = failure<ModelError>();
  EXPECT_SAYS(message,
              "cannot export aten::linalg_ldl_factor at <string>:2 (the first of 2 uses): ");
  EXPECT_SAYS(message, "\ncannot export aten::linalg_ldl_solve at <string>:3: ");
  EXPECT_EQ(fileCount(), 0);
}

TEST_F(ExportOnnx, NeverReplacesASavedModel) {
  for (const char* name : {"model.pt", "misnamed.onnx"}) {
    target = folder / name;
    module.save(target);
    const std::string saved = bytesOf(target);
    EXPECT_SAYS(failure<UsageError>(), "will not replace " + target.string());
    EXPECT_EQ(bytesOf(target), saved);
  }
}

}  // namespace
}  // namespace shapeprop::testing
