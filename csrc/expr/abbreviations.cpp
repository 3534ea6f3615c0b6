#include "csrc/expr/abbreviations.h"

#include <cstdint>
#include <format>

namespace shapeprop {

std::string abbreviate(std::string_view text,
                       const std::function<bool(const std::string&)>& isFree) {
  // FNV-1a, since std::hash may differ from build to build.
  uint32_t hash = 2166136261U;
  for (const char character : text) hash = (hash ^ static_cast<uint8_t>(character)) * 16777619U;
  std::string name = std::format("dim_{:06x}", (hash >> 24U ^ hash) & 0xffffffU);
  while (!isFree(name)) name += '_';
  return name;
}

}  // namespace shapeprop
