#include <format>

#include "passes/specialize/pipeline.h"

#include <gtest/gtest.h>

#include "csrc/expr/errors.h"
#include "export/driver/bridge.h"
#include "test/passes/harness/jit_support.h"

namespace shapeprop::testing {
namespace {

Pipeline pipelineOf(const std::string& body) {
  Request request;
  request.inputs = {"f32[A,B]"};
  request.backEnd = std::make_shared<Bridge>(ExportOptions());
  return {compile("def f(x):\n" + body + "  return x\n").program(), request};
}

int64_t countOf(const Pipeline& pipeline, c10::Symbol kind) {
  return std::ranges::count(allNodes(pipeline.program().graph->block()), kind, &jit::Node::kind);
}

TEST(Pipeline, FoldsLoopsAtAnyDepth) {
  std::string body;
  std::string indent = "  ";
  for (int depth = 0; depth < 40; ++depth, indent += " ") body += indent + "for _ in range(1):\n";
  Pipeline pipeline = pipelineOf(body + indent + "x = x.relu()\n");
  pipeline.fold();
  EXPECT_EQ(countOf(pipeline, prim::Loop), 0);
  EXPECT_EQ(countOf(pipeline, c10::aten::relu), 1);
}

TEST(Pipeline, RefusesAPassThatNeverSettles) {
  Pipeline pipeline = pipelineOf("  x = x.relu()\n");
  int rounds = 0;
  pipeline.settle([&] { return ++rounds < 5; });
  EXPECT_EQ(rounds, 5);
  EXPECT_THROW(pipeline.settle([] { return true; }), ModelError);
}

TEST(Pipeline, RefusesBranchesThatMultiply) {
  const auto withBranches = [](int count) {
    std::string body = "  total = x.sum()\n";
    for (int i = 0; i < count; ++i)
      body += std::format("  if bool(total > {}):\n    x = x.unsqueeze(0)\n", i);
    for (int i = 0; i < 200; ++i) body += "  x = x.transpose(0, 1)\n";
    return pipelineOf(body);
  };
  EXPECT_NO_THROW(withBranches(2).sharpenBranches());
  EXPECT_THROW(withBranches(20).sharpenBranches(), ModelError);
}

}  // namespace
}  // namespace shapeprop::testing
