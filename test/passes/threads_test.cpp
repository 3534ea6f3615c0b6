#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "passes/analysis.h"

namespace shapeprop {
namespace {

constexpr int kThreads = 8;
constexpr int kRounds = 10;

jit::Module model() {
  jit::Module module("Model");
  module.define(R"(
def forward(self, x):
    y = torch.max_pool1d(x, [3], [2])
    for _ in range(x.size(0)):
        y = torch.cat([y, x], 2)
    if y.size(2) > 40:
        y = y[:, :, :40]
    return y.reshape(-1, 4), x.nonzero(), x.erfinv()
)");
  return module;
}

/// Each thread asks another question, so that anything shared would show in an answer.
std::string reportFor(const jit::Module& module, int thread) {
  const std::string number = std::to_string(thread + 2);
  const Request request{{"f32[B," + number + ",T]"}, {{}, {"T % " + number + " == 0"}}};
  return analyze(Program::of(module), request).report(true).json();
}

TEST(Threads, GiveTheResultsOfOneAlone) {
  const jit::Module module = model();
  std::vector<std::vector<std::string>> reports(kThreads);
  {
    // They come first, so that they also race for whatever is set up on first use.
    std::latch start(kThreads);
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        start.arrive_and_wait();
        for (int round = 0; round < kRounds; ++round) {
          reports[thread].push_back(reportFor(module, thread));
        }
      });
    }
  }
  for (int thread = 0; thread < kThreads; ++thread) {
    EXPECT_EQ(reports[thread], std::vector(kRounds, reportFor(module, thread)));
  }
  EXPECT_NE(reports[0], reports[1]);
}

}  // namespace
}  // namespace shapeprop
