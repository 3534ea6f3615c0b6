#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "test/passes/harness/generator.h"

namespace shapeprop::testing {
namespace {

constexpr int kRunsPerProgram = 6;

uint64_t setting(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : fallback;
}

std::string describe(uint64_t seed, const RandomProgram& program) {
  std::string text = "seed " + std::to_string(seed) + ", y: " + program.inputs[1];
  for (const auto& [name, range] : program.domain.ranges) {
    text += ", " + name + " from " + std::to_string(range.lo);
  }
  return text + "\n" + program.script.source;
}

/// scripts/checks/prove_programs runs many more.
TEST(RandomPrograms, NoFactIsWrong) {
  const uint64_t first = setting("SHAPEPROP_FIRST_SEED", 0);
  const uint64_t count = setting("SHAPEPROP_PROGRAMS", 150);
  uint64_t compiled = 0;
  uint64_t ran = 0;
  uint64_t wrong = 0;
  uint64_t missed = 0;
  Trial total;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const RandomProgram program = generateProgram(seed);
    SCOPED_TRACE(describe(seed, program));
    Trial trial;
    try {
      trial = runTrial(program.script, program.inputs, program.domain, kRunsPerProgram);
      ++compiled;
    } catch (const CompileError&) {  // NOLINT(bugprone-empty-catch): it is counted below.
    } catch (const std::exception& error) {
      trial.faults.emplace_back(error.what());
    }
    if (!trial.faults.empty()) ADD_FAILURE() << trial.faults.front();
    if (!trial.missedFailures.empty() && setting("SHAPEPROP_SHOW_MISSED", 0) != 0) {
      std::cout << describe(seed, program) << "accepted " << trial.missedFailures.front() << "\n";
    }
    ran += trial.succeeded > 0 ? 1 : 0;
    wrong += trial.faults.empty() ? 0 : 1;
    missed += trial.missedFailures.size();
    total.succeeded += trial.succeeded;
    total.failed += trial.failed;
    total.abandoned += trial.abandoned;
    total.checks += trial.checks;
  }
  std::cout << "programs: " << count << " made, " << compiled << " compiled, " << ran
            << " ran at some size, " << wrong
            << " with a wrong fact or a wrong rejection\nruns: " << total.succeeded
            << " succeeded, " << total.failed << " failed (" << missed << " of them accepted), "
            << total.abandoned << " abandoned\nvalues checked: " << total.checks << "\n";
  EXPECT_GE(ran, count / 2);
}

}  // namespace
}  // namespace shapeprop::testing
