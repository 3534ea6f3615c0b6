#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace shapeprop {

/// A dim that takes more characters than this is written as a name, and defined once.
constexpr size_t kMaxReadableLength = 60;

/// A name such as `dim_3fa2c1` for the text of an expression. It follows from the text, so that it
/// means the same in a report and in every file. `isFree` may turn it down, and gets a longer one.
std::string abbreviate(std::string_view text,
                       const std::function<bool(const std::string&)>& isFree);

}  // namespace shapeprop
