#include "passes/findings.h"

#include "csrc/shape/merge.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

/// Covers the facts of one value on several trips through a loop.
class TripMerger : public Merger {
 protected:
  Fact unpaired(const Fact& fact) override { return fact; }
  // The value is a different object each time, and those do not alias each other.
  Fact identify(const Fact& merged, ObjectId a, ObjectId b) override {
    return merged.withId(a == b ? a : 0);
  }
};

/// A list that grows on each trip would otherwise be summarized whole each time.
Fact withoutCovered(const Fact& list, const Fact& covered) {
  if (!covered.is(Fact::Kind::List) || !covered.hasItems()) return list;
  const Facts& items = list.items();
  const auto added = std::ranges::mismatch(items, covered.items(), &Fact::sharesData).in1;
  const Fact element = summarize(Fact::list(Facts(added, items.end())).asList());
  return Fact(ListFact::summary(std::ssize(items), element)).withId(list.id());
}

}  // namespace

const Fact& Findings::of(const jit::Value* value) const {
  static const Fact kNever = Fact::never();
  const bool recorded = value->unique() < values_.size() && values_[value->unique()];
  return recorded ? *values_[value->unique()] : kNever;
}

const Fact& Findings::at(const jit::Node* user, size_t position) const {
  static const Fact kUnknown;
  const auto found = uses_.find({user, position});
  return found != uses_.end() && found->second ? *found->second : kUnknown;
}

std::optional<int64_t> Findings::tripsOf(const jit::Node* loop) const {
  const Fact& trips = at(loop, kTrips);
  return trips.is(Fact::Kind::Int) ? trips.integer().constant() : std::nullopt;
}

void Findings::lackRule(const jit::Node* node) {
  if (seenWithoutRule_.insert(node).second) withoutRule_.push_back(node);
}

void Findings::forgetInside(jit::Node* node) {
  recordUse(node, kTrips, {});
  for (jit::Block* block : node->blocks()) {
    enter(block);
    complete(block);
    for (const jit::Value* input : block->inputs()) record(input, {});
    for (size_t i = 0; i < block->outputs().size(); ++i) recordUse(block->return_node(), i, {});
    for (jit::Node* inner : block->nodes()) {
      for (size_t i = 0; i < inner->inputs().size(); ++i) recordUse(inner, i, {});
      for (const jit::Value* output : inner->outputs()) record(output, {});
      forgetInside(inner);
    }
  }
}

void Findings::commit() {
  const Pool::LoopBody varying(SymbolMap::instance().pool());
  TripMerger merger;
  std::map<std::pair<const void*, size_t>, Fact> lastLists;
  for (Record& record : log_) {
    if (record.value != nullptr && record.value->unique() >= values_.size()) {
      values_.resize(2 * record.value->unique() + 1);
    }
    std::optional<Fact>& held = record.value != nullptr ? values_[record.value->unique()]
                                                        : uses_[{record.user, record.position}];
    if (held && held->is(Fact::Kind::List) && !held->hasItems() &&
        record.fact.is(Fact::Kind::List) && record.fact.hasItems()) {
      Fact& last =
          lastLists[{record.value != nullptr ? static_cast<const void*>(record.value) : record.user,
                     record.position}];
      record.fact = withoutCovered(record.fact, std::exchange(last, record.fact));
    }
    held = held ? merger.merge(*held, record.fact) : std::move(record.fact);
  }
  log_.clear();
}

}  // namespace shapeprop
