#pragma once

#include <map>
#include <vector>

#include "csrc/shape/fact.h"

namespace shapeprop {

/// Disjoint sets whose members can be listed.
class Partition {
 public:
  void addMember();
  ObjectId find(ObjectId member) const;
  /// The oldest member of a set is the one that `find` returns.
  void unite(ObjectId a, ObjectId b);
  /// The members of a set form a ring.
  ObjectId next(ObjectId member) const { return next_[member]; }

 private:
  mutable std::vector<ObjectId> parent_;
  std::vector<ObjectId> next_;
};

/// The present state of every mutable object: tensors, lists, dicts and class instances.
///
/// A write updates the object that it names exactly, and forgets what it might have changed in
/// every object that may be an alias.
class Heap {
 public:
  /// Whatever unknown code has seen, or made, may be an alias of this object.
  static constexpr ObjectId kEscaped = 1;

  Heap();

  /// Gives an identity of its own to each object in `fact` that has none.
  Fact adopt(const Fact& fact);
  /// `fact`, with each object in it as it is now.
  Fact current(const Fact& fact) const;
  /// One object as it is now; the objects inside it may be out of date.
  const Fact& cell(ObjectId id) const { return cells_[id]; }
  ObjectId nextId() const { return static_cast<ObjectId>(cells_.size()); }

  void mayBeSame(ObjectId a, ObjectId b);
  void mayShareStorage(ObjectId a, ObjectId b);
  /// Hands everything in `fact` to unknown code.
  void escape(const Fact& fact);
  /// Equal for two objects that may be, or share storage with, each other.
  ObjectId aliasClass(ObjectId id) const { return storages_.find(id); }

  /// Changes the elements of a tensor to those of `tensor`.
  void writeContents(ObjectId id, const TensorFact& tensor);
  /// Changes the shape of a tensor, or the members of a container.
  void writeStructure(ObjectId id, const Fact& fact);
  /// Forgets all that unknown code could change through `fact`.
  void clobber(const Fact& fact);
  /// States what an object is, without affecting its aliases.
  void set(ObjectId id, const Fact& fact);
  /// Calls `set` for each object in `fact`.
  void setAll(const Fact& fact);

  /// The objects written so far, in any branch.
  const std::vector<ObjectId>& contentWrites() const { return contentWrites_; }
  const std::vector<ObjectId>& structureWrites() const { return structureWrites_; }
  bool mayBeSameObject(ObjectId a, ObjectId b) const {
    return objects_.find(a) == objects_.find(b);
  }

  /// How many elements of a tensor are not zero, if that was noted and no write has outdated it.
  std::optional<Expr> nonzeroCount(ObjectId id) const;
  void setNonzeroCount(ObjectId id, Expr count);
  /// For the start of a loop, whose later trips may follow writes that have not been seen yet.
  void forgetNonzeroCounts();

  struct Checkpoint {
    size_t log;
    size_t links;
    size_t counts;
    ObjectId firstNewId;
  };
  using Writes = std::map<ObjectId, Fact>;

  Checkpoint checkpoint() const { return {log_.size(), links_.size(), counts_.size(), nextId()}; }
  /// The objects older than the checkpoint that changed after it, as they are now.
  Writes writesSince(const Checkpoint& checkpoint) const;
  /// Undoes those changes. Aliasing is never forgotten.
  void rollBack(const Checkpoint& checkpoint);
  /// Whether objects older than the checkpoint have become possible aliases after it.
  bool linkedOldObjectsSince(const Checkpoint& checkpoint) const;

 private:
  struct Count {
    /// 0 once it is forgotten.
    ObjectId tensor;
    Expr count;
    /// How many writes of each kind came before it.
    size_t contentWrites;
    size_t structureWrites;
  };

  Fact forgotten(const Fact& fact);
  void unite(Partition& partition, ObjectId a, ObjectId b);

  std::vector<Fact> cells_;
  Partition objects_;
  Partition storages_;
  /// By storage class: whether a member ever had known elements that a write could outdate.
  std::vector<bool> tracksContents_;
  std::vector<std::pair<ObjectId, Fact>> log_;
  /// For each union, the younger of the two sets' oldest members.
  std::vector<ObjectId> links_;
  std::vector<ObjectId> contentWrites_;
  std::vector<ObjectId> structureWrites_;
  std::vector<Count> counts_;
  bool everSet_ = false;
};

}  // namespace shapeprop
