#pragma once

#include <cstdlib>
#include <iostream>
#include <string>

namespace shapeprop::fuzz {

/// libFuzzer keeps the input of a run that aborts.
inline void require(bool holds, const std::string& fault) {
  if (holds) return;
  std::cerr << fault << '\n';
  std::abort();
}

}  // namespace shapeprop::fuzz
