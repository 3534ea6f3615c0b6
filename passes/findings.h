#pragma once

#include <map>
#include <unordered_set>

#include "csrc/shape/fact.h"
#include "passes/jit.h"

namespace shapeprop {

/// What the walk found out about each value, use and block of one graph. A node in a loop is
/// walked many times; its facts cover them all.
class Findings {
 public:
  /// The fact of a value when it is made. `Never` if no run makes it.
  const Fact& of(const jit::Value* value) const;
  /// The fact of a list, tuple or dict when `user` reads it, which writes may have changed.
  const Fact& at(const jit::Node* user, size_t position) const;

  bool isEntered(const jit::Block* block) const { return entered_.contains(block); }
  /// False for a block that always raises.
  bool isCompleted(const jit::Block* block) const { return completed_.contains(block); }
  /// How many times a loop runs, if that is always the same.
  std::optional<int64_t> tripsOf(const jit::Node* loop) const;
  /// The nodes whose operators have no rule, in order.
  const std::vector<const jit::Node*>& withoutRule() const { return withoutRule_; }

  // The rest serves the walk.

  void record(const jit::Value* value, const Fact& fact) {
    log_.push_back({value, nullptr, 0, fact});
  }
  void recordUse(const jit::Node* user, size_t position, const Fact& fact) {
    log_.push_back({nullptr, user, position, fact});
  }
  void recordTrips(const jit::Node* loop, Expr trips) { recordUse(loop, kTrips, trips); }
  void enter(const jit::Block* block) { entered_.insert(block); }
  void complete(const jit::Block* block) { completed_.insert(block); }
  void lackRule(const jit::Node* node);
  /// Records that nothing is known of what happens in the node's blocks.
  void forgetInside(jit::Node* node);

  size_t mark() const { return log_.size(); }
  void retractTo(size_t mark) { log_.resize(mark); }
  /// Makes what was recorded final.
  void commit();

 private:
  static constexpr size_t kTrips = SIZE_MAX;

  struct Record {
    const jit::Value* value = nullptr;
    const jit::Node* user = nullptr;
    size_t position = 0;
    Fact fact;
  };

  std::vector<Record> log_;
  std::vector<std::optional<Fact>> values_;
  std::map<std::pair<const jit::Node*, size_t>, std::optional<Fact>> uses_;
  std::unordered_set<const jit::Block*> entered_;
  std::unordered_set<const jit::Block*> completed_;
  std::vector<const jit::Node*> withoutRule_;
  std::unordered_set<const jit::Node*> seenWithoutRule_;
};

}  // namespace shapeprop
