#pragma once

#include <string>
#include <string_view>

namespace shapeprop {

/// `text` in quotes, cut short enough for a message.
inline std::string excerpt(std::string_view text) {
  constexpr size_t kMaxLength = 200;
  return "'" + std::string(text.substr(0, kMaxLength)) + (text.size() > kMaxLength ? "...'" : "'");
}

}  // namespace shapeprop
