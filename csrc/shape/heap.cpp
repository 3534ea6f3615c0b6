#include "csrc/shape/heap.h"

#include <algorithm>

#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

bool hasIdentity(const Fact& fact) {
  // A float cannot change, but its identity tells which value of the graph holds it.
  return fact.isTensor() || fact.is(Kind::List) || fact.is(Kind::Dict) || fact.is(Kind::Object) ||
         (fact.is(Kind::Float) && !fact.real().constant());
}

bool isModule(const Fact& fact) { return fact.is(Kind::Object) && fact.record().isModule; }

bool knowsElements(const Fact& fact) {
  return fact.isTensor() && (fact.tensor().contents || fact.tensor().extremes);
}

template <typename Visit>
void forEachChild(const Fact& fact, const Visit& visit) {
  mapChildren(fact, [&](const Fact& child) {
    visit(child);
    return child;
  });
}

/// `Heap::current` for the element of a summary, where one object stands for many: a length that a
/// write made unknown may differ between them.
Fact currentElement(const Heap& heap, const Fact& element) {
  Fact latest = element.id() != 0 ? heap.cell(element.id()) : element;
  if (latest.isTensor() || isModule(latest)) return latest;
  if (latest.is(Kind::List) && !latest.hasItems() &&
      latest.asList().length != element.asList().length) {
    const Expr length = SymbolMap::instance().pool().wildcard(Range::atLeast(0));
    latest = Fact(ListFact::summary(length, latest.asList().element)).withId(latest.id());
  }
  return mapChildren(latest, [&](const Fact& child) { return currentElement(heap, child); });
}

/// `fact` with the objects directly inside it as they are now.
Fact withCurrentChildren(const Heap& heap, const Fact& fact) {
  const bool isSummary = fact.is(Kind::List) && !fact.hasItems();
  return mapChildren(fact, [&](const Fact& child) {
    return isSummary ? currentElement(heap, child) : heap.current(child);
  });
}

}  // namespace

void Partition::addMember() {
  next_.push_back(static_cast<ObjectId>(parent_.size()));
  parent_.push_back(next_.back());
}

ObjectId Partition::find(ObjectId member) const {
  while (parent_[member] != member) member = parent_[member] = parent_[parent_[member]];
  return member;
}

void Partition::unite(ObjectId a, ObjectId b) {
  a = find(a);
  b = find(b);
  if (a == b) return;
  parent_[std::max(a, b)] = std::min(a, b);
  std::swap(next_[a], next_[b]);
}

Heap::Heap() : cells_(kEscaped + 1), tracksContents_(kEscaped + 1) {
  for (ObjectId id = 0; id <= kEscaped; ++id) {
    objects_.addMember();
    storages_.addMember();
  }
}

Fact Heap::adopt(const Fact& fact) {
  if (fact.id() != 0 || fact.is(Kind::Int)) return fact;
  Fact adopted = fact.isTensor() ? fact : mapChildren(fact, [&](auto& c) { return adopt(c); });
  if (!hasIdentity(adopted)) return adopted;
  objects_.addMember();
  storages_.addMember();
  tracksContents_.push_back(knowsElements(adopted));
  return cells_.emplace_back(adopted.withId(nextId()));
}

Fact Heap::current(const Fact& fact) const {
  if (!everSet_ || fact.is(Kind::Int)) return fact;
  const Fact& latest = fact.id() != 0 ? cells_[fact.id()] : fact;
  if (latest.isTensor() || isModule(latest)) return latest;
  return withCurrentChildren(*this, latest);
}

void Heap::unite(Partition& partition, ObjectId a, ObjectId b) {
  a = partition.find(a);
  b = partition.find(b);
  if (a == b || a == 0 || b == 0) return;
  links_.push_back(std::max(a, b));
  partition.unite(a, b);
}

void Heap::mayShareStorage(ObjectId a, ObjectId b) {
  const bool tracks = tracksContents_[aliasClass(a)] || tracksContents_[aliasClass(b)];
  unite(storages_, a, b);
  tracksContents_[aliasClass(a)] = tracks;
}

void Heap::mayBeSame(ObjectId a, ObjectId b) {
  unite(objects_, a, b);
  mayShareStorage(a, b);
}

void Heap::escape(const Fact& fact) {
  if (fact.id() != 0) mayBeSame(fact.id(), kEscaped);
  forEachChild(fact.id() != 0 ? Fact(cells_[fact.id()]) : fact,
               [&](const Fact& child) { escape(child); });
}

void Heap::set(ObjectId id, const Fact& fact) {
  everSet_ = true;
  if (knowsElements(fact)) tracksContents_[aliasClass(id)] = true;
  log_.emplace_back(id, std::exchange(cells_[id], fact.withId(id)));
}

void Heap::setAll(const Fact& fact) {
  if (fact.id() != 0 && !(cells_[fact.id()] == fact)) set(fact.id(), fact);
  forEachChild(fact, [&](const Fact& child) {
    if (!isModule(child)) setAll(child);
  });
}

void Heap::writeContents(ObjectId id, const TensorFact& tensor) {
  contentWrites_.push_back(id);
  if (tracksContents_[aliasClass(id)]) {
    for (ObjectId other = storages_.next(id); other != id; other = storages_.next(other)) {
      if (!knowsElements(cells_[other])) continue;
      TensorFact blank = cells_[other].tensor();
      blank.contents.reset();
      blank.extremes.reset();
      set(other, std::move(blank));
    }
  }
  TensorFact written = cells_[id].tensor();
  if (written.contents == tensor.contents && written.extremes == tensor.extremes) return;
  written.contents = tensor.contents;
  written.extremes = tensor.extremes;
  set(id, std::move(written));
}

Fact Heap::forgotten(const Fact& fact) {
  forEachChild(fact, [&](const Fact& child) { escape(child); });
  if (fact.isTensor()) return TensorFact(fact.tensor().dtype, std::nullopt);
  if (fact.is(Kind::List)) return ListFact::summary(freshSize(), {});
  RecordFact record;
  record.known = false;
  record.isModule = fact.record().isModule;
  return fact.is(Kind::Dict) ? Fact::dict(record) : Fact::object(record);
}

void Heap::writeStructure(ObjectId id, const Fact& fact) {
  structureWrites_.push_back(id);
  const Fact adopted = mapChildren(fact, [&](const Fact& child) { return adopt(child); });
  // Escaping reorders the ring, so the aliases are listed first.
  std::vector<ObjectId> aliases;
  for (ObjectId other = objects_.next(id); other != id; other = objects_.next(other)) {
    if (cells_[other].is(fact.kind())) aliases.push_back(other);
  }
  for (const ObjectId other : aliases) set(other, forgotten(Fact(cells_[other])));
  // What was stored may now be read through an alias whose members are unknown.
  if (!aliases.empty() || mayBeSameObject(id, kEscaped)) {
    forEachChild(adopted, [&](const Fact& child) { escape(child); });
  }
  set(id, adopted);
}

void Heap::clobber(const Fact& fact) {
  escape(fact);
  contentWrites_.push_back(kEscaped);
  structureWrites_.push_back(kEscaped);
  std::vector<ObjectId> reachable;
  for (ObjectId id = storages_.next(kEscaped); id != kEscaped; id = storages_.next(id)) {
    if (!cells_[id].is(Kind::Float)) reachable.push_back(id);
  }
  for (const ObjectId id : reachable) {
    const Fact before = cells_[id];
    if (mayBeSameObject(id, kEscaped)) {
      const bool blank = before.isTensor() && !before.tensor().shape && !knowsElements(before);
      if (!blank) set(id, forgotten(before));
    } else if (knowsElements(before)) {
      set(id, TensorFact(before.tensor().dtype, before.tensor().shape, before.tensor().layout));
    }
  }
}

std::optional<Expr> Heap::nonzeroCount(ObjectId id) const {
  const auto noted = std::ranges::find(counts_.rbegin(), counts_.rend(), id, &Count::tensor);
  if (id == 0 || noted == counts_.rend()) return std::nullopt;
  const auto reaches = [&](ObjectId written) { return aliasClass(written) == aliasClass(id); };
  if (std::ranges::any_of(std::span(contentWrites_).subspan(noted->contentWrites), reaches) ||
      std::ranges::any_of(std::span(structureWrites_).subspan(noted->structureWrites), reaches)) {
    return std::nullopt;
  }
  return noted->count;
}

void Heap::setNonzeroCount(ObjectId id, Expr count) {
  counts_.push_back({id, count, contentWrites_.size(), structureWrites_.size()});
}

void Heap::forgetNonzeroCounts() {
  for (Count& noted : counts_) noted.tensor = 0;
}

Heap::Writes Heap::writesSince(const Checkpoint& checkpoint) const {
  Writes writes;
  for (size_t i = checkpoint.log; i < log_.size(); ++i) {
    const ObjectId id = log_[i].first;
    if (id >= checkpoint.firstNewId || writes.contains(id)) continue;
    writes[id] = withCurrentChildren(*this, cells_[id]);
  }
  return writes;
}

void Heap::rollBack(const Checkpoint& checkpoint) {
  counts_.resize(std::min(counts_.size(), checkpoint.counts));
  for (; log_.size() > checkpoint.log; log_.pop_back()) {
    auto& [id, before] = log_.back();
    if (id < checkpoint.firstNewId) cells_[id] = std::move(before);
  }
}

bool Heap::linkedOldObjectsSince(const Checkpoint& checkpoint) const {
  return std::ranges::any_of(std::span(links_).subspan(checkpoint.links),
                             [&](ObjectId younger) { return younger < checkpoint.firstNewId; });
}

}  // namespace shapeprop
