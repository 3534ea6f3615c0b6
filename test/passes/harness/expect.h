#pragma once

#include <gtest/gtest.h>

#include "test/passes/harness/trial.h"

namespace shapeprop::testing {

/// A trial that fails the test unless every fact holds, no size is misjudged, and some run
/// succeeds.
inline Trial checked(const Script& script, const std::vector<std::string>& inputs,
                     const Domain& domain = {}) {
  Trial trial = runTrial(script, inputs, domain);
  EXPECT_EQ(trial.faults, std::vector<std::string>()) << script.source;
  EXPECT_EQ(trial.missedFailures, std::vector<std::string>()) << script.source;
  EXPECT_GT(trial.result == "fails" ? trial.failed : trial.succeeded, 0) << script.source;
  return trial;
}

/// The fact of the result, then "if" and the constraints if there are any.
inline std::string proved(const Script& script, const std::vector<std::string>& inputs,
                          const Domain& domain = {}) {
  const Trial trial = checked(script, inputs, domain);
  return trial.result + (trial.constraints.empty() ? "" : " if " + trial.constraints);
}

/// The same for the body of a function of `x`, which is `f32[A,B]`, and of an int `n` from 0.
inline std::string proved(const std::string& body) {
  return proved("def f(x, n: int):\n    " + body.substr(body.find_first_not_of("\n ")) + "\n",
                {"f32[A,B]", "int"});
}

}  // namespace shapeprop::testing
