#pragma once

#include <map>
#include <set>

#include "csrc/shape/symbol_map.h"
#include "passes/jit.h"

namespace shapeprop {

/// What a method changes in the objects that outlive a call. Their present values then say nothing
/// of the next call, so the analysis starts again without them.
struct Volatility {
  /// The part of an attribute's type that every assignment keeps.
  struct Kept {
    DType dtype = DType::Unknown;
    std::optional<std::vector<std::optional<int64_t>>> shape;
    /// Of a list or a tuple whose length is always the same; else empty.
    std::vector<Kept> items;
    bool operator==(const Kept&) const = default;
  };

  std::set<const void*> contents;
  std::set<const void*> structure;
  std::map<std::pair<const void*, std::string>, Kept> attributes;

  bool operator==(const Volatility&) const = default;
};

/// The objects that outlive a call: the module, its attributes, and the graph's constants.
class ModelState {
 public:
  struct Entry {
    c10::IValue value;
    /// "layer1.0.weight"; empty for a constant.
    std::string path;
  };

  explicit ModelState(Volatility volatility) : volatility_(std::move(volatility)) {}

  /// The fact of a value. The same object always gets the same identity.
  Fact import(const c10::IValue& value, const std::string& path = {});

  /// The object that has this identity, if it is one of the model's.
  const Entry* find(ObjectId id) const;

  void noteAssignment(ObjectId object, const std::string& name, const Fact& value);

  /// What was assumed volatile, and what the heap shows to have been written since.
  Volatility volatilityAfterWalk() const;

 private:
  struct Assignment {
    ObjectId object;
    std::string name;
    Fact value;
    /// Taken at once, since what is assumed later does not hold for a call that fails.
    Volatility::Kept kept;
    /// How many of the heap's structure writes came before it.
    size_t earlierWrites;
  };

  Fact importObject(const c10::IValue& value, const std::string& path);
  Fact importFields(const c10::ivalue::Object& object, const std::string& path);
  TensorFact importTensor(const at::Tensor& tensor) const;
  Volatility::Kept keptOfSaved(const c10::IValue& value) const;

  Volatility volatility_;
  std::unordered_map<const void*, Fact> imported_;
  std::map<ObjectId, Entry> entries_;
  std::vector<Assignment> assignments_;
};

}  // namespace shapeprop
