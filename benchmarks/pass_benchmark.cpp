// The JIT pass on graphs of repeated blocks, beside the copy that it cannot do without.

#include <benchmark/benchmark.h>
#include <torch/jit.h>

#include "passes/analysis.h"

namespace shapeprop {
namespace {

constexpr const char* kAttention = R"(
    q = x.matmul(w).view(x.size(0), x.size(1), 4, -1).transpose(1, 2)
    scores = q.matmul(q.transpose(2, 3)).softmax(-1)
    x = x + scores.matmul(q).transpose(1, 2).reshape(x.size(0), x.size(1), -1))";

constexpr const char* kPadding = R"(
    length = x.size(1)
    if length % 7 != 0:
        x = torch.constant_pad_nd(x, [0, 0, 0, 7 - length % 7])
    x = x[:, :length])";

constexpr const char* kDecoding = R"(
    cache = x[:, :0]
    for step in range(x.size(1)):
        cache = torch.cat([cache, x[:, step].matmul(w).unsqueeze(1)], 1)
    x = x + cache)";

std::shared_ptr<jit::Graph> repeated(const char* block, int64_t times) {
  std::string source = "def f(x, w):";
  for (int64_t i = 0; i < times; ++i) source += block;
  return jit::toGraphFunction(jit::compile(source + "\n    return x\n")->get_function("f")).graph();
}

void copyGraph(benchmark::State& state, const char* block) {
  const auto graph = repeated(block, state.range());
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(graph->copy());
}

void copyAndAnalyze(benchmark::State& state, const char* block) {
  const auto graph = repeated(block, state.range());
  for ([[maybe_unused]] auto round : state) {
    benchmark::DoNotOptimize(analyze(Program::of(graph), {{"f32[B,T,64]", "f32[64,64]"}, {}}));
  }
}

const auto kSizes = [](auto* cases) { cases->Arg(30)->Arg(300)->Unit(benchmark::kMillisecond); };

BENCHMARK_CAPTURE(copyGraph, attention, kAttention)->Apply(kSizes);
BENCHMARK_CAPTURE(copyAndAnalyze, attention, kAttention)->Apply(kSizes);
BENCHMARK_CAPTURE(copyAndAnalyze, branches, kPadding)->Apply(kSizes);
BENCHMARK_CAPTURE(copyAndAnalyze, loops, kDecoding)->Apply(kSizes);

}  // namespace
}  // namespace shapeprop
