#pragma once

#include <string>
#include <unordered_map>

namespace shapeprop {

/// The names of the model's tensors and packed parameters, by their addresses.
using WeightNames = std::unordered_map<const void*, std::string>;

}  // namespace shapeprop
