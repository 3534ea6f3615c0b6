#pragma once

#include <gtest/gtest.h>

#include <string>

namespace shapeprop {

/// What the `Error` that `action` throws says. The test fails if it throws none, or another.
template <typename Error, typename Action>
std::string messageOf(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

}  // namespace shapeprop

#define EXPECT_SAYS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)
