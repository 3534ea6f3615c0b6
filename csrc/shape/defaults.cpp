#include "csrc/shape/defaults.h"

#include <algorithm>

namespace shapeprop {

AssumedDefaults::AssumedDefaults(bool ranges, bool labels) : scope_(SymbolMap::instance()) {
  Pool& pool = SymbolMap::instance().pool();
  const Defaults& defaults = SymbolMap::instance().droppedDefaults();
  for (const auto& [axis, meaning] : defaults.labels) {
    possible_ = possible_ && (!labels || pool.assume(eq(axis, meaning)));
  }
  for (const auto& [size, range] : defaults.ranges) {
    possible_ = possible_ && (!ranges || pool.assume(ge(size, range.lo) && le(size, range.hi)));
  }
}

Expr byLabel(Expr dim) {
  const auto& labels = SymbolMap::instance().droppedDefaults().labels;
  const auto found = std::ranges::find(labels, dim, &Defaults::Label::axis);
  return found == labels.end() ? dim : found->meaning;
}

}  // namespace shapeprop
