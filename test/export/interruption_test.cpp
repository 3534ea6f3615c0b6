#include "csrc/shape/interruption.h"

#include <gtest/gtest.h>
#include <onnx/onnx_pb.h>

#include <thread>

#include "export/annotate/annotate.h"

namespace shapeprop::onnx_side {
namespace {

struct Stop : std::exception {};

std::string chainOfRelus(int length) {
  onnx::ModelProto model;
  model.add_opset_import()->set_version(18);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.add_input()->set_name("v0");
  for (int i = 0; i < length; ++i) {
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type("Relu");
    node.add_input("v" + std::to_string(i));
    node.add_output("v" + std::to_string(i + 1));
  }
  graph.add_output()->set_name("v" + std::to_string(length));
  return model.SerializeAsString();
}

TEST(Interruption, TheHookStopsAJobAndTheNextOneRuns) {
  const std::string model = chainOfRelus(100);
  // A new thread is due for a check.
  std::thread([&] {
    setInterruptHook([] { throw Stop(); });
    EXPECT_THROW(annotate(model, {}), Stop);
    setInterruptHook(nullptr);
    EXPECT_EQ(annotate(model, {}).operators.at("Relu"), 100);
  }).join();
}

}  // namespace
}  // namespace shapeprop::onnx_side
