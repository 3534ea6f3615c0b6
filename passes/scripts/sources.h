#pragma once

#include <string_view>

namespace shapeprop {

/// The text of every Python file in this folder. The build writes its definition.
std::string_view scriptSources();

}  // namespace shapeprop
