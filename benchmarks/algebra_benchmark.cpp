// Each round starts from an empty map, so that no result is remembered from the one before.

#include <benchmark/benchmark.h>

#include "csrc/expr/parser.h"
#include "csrc/shape/kernels/reshape.h"
#include "csrc/shape/kernels/window.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

Expr input(const std::string& name) { return SymbolMap::instance().pool().input(name); }

void emptyMap(benchmark::State& state) {
  for ([[maybe_unused]] auto round : state) {
    const SymbolMap::Guard guard;
    benchmark::DoNotOptimize(input("H"));
  }
}
BENCHMARK(emptyMap);

void stridedWindows(benchmark::State& state) {
  for ([[maybe_unused]] auto round : state) {
    const SymbolMap::Guard guard;
    Expr size = input("H");
    for (int64_t layer = 0; layer < state.range(); ++layer) size = windowCount(size, {3, 2, 1, 1});
    benchmark::DoNotOptimize(size);
  }
}
BENCHMARK(stridedWindows)->Arg(5)->Arg(20);

void splitAndMergeHeads(benchmark::State& state) {
  for ([[maybe_unused]] auto round : state) {
    const SymbolMap::Guard guard;
    Dims dims{input("B"), input("T"), 768};
    for (int64_t layer = 0; layer < state.range(); ++layer) {
      dims = reshape(reshape(dims, {dims[0], dims[1], -1, 64}), {dims[0], dims[1], -1});
    }
    benchmark::DoNotOptimize(dims);
  }
}
BENCHMARK(splitAndMergeHeads)->Arg(1)->Arg(100);

void proveUnderDivisibility(benchmark::State& state) {
  for ([[maybe_unused]] auto round : state) {
    const SymbolMap::Guard guard;
    const Expr size = input("H");
    benchmark::DoNotOptimize(implies(eq(mod(size, 32), 0), eq(8 * floorDiv(size + 7, 8), size)));
  }
}
BENCHMARK(proveUnderDivisibility);

void parseAndPrint(benchmark::State& state) {
  for ([[maybe_unused]] auto round : state) {
    const SymbolMap::Guard guard;
    benchmark::DoNotOptimize(
        parseExpr("B*((H + 31)//32)*((W + 31)//32) + Min(512, T)", input).str());
  }
}
BENCHMARK(parseAndPrint);

}  // namespace
}  // namespace shapeprop
