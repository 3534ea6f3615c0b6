#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "csrc/expr/condition.h"
#include "csrc/shape/dtype.h"
#include "csrc/shape/real.h"

namespace shapeprop {

class Fact;
struct TensorFact;
struct ListFact;
struct RecordFact;

using Dims = std::vector<Expr>;
using Facts = std::vector<Fact>;

/// Names one object of the `Heap`, so that a write through one value is seen through the others.
/// 0 is "none yet": the walker gives one to each mutable fact that a rule returns without.
using ObjectId = uint32_t;

/// What is proved about one value. Immutable and cheap to copy.
class Fact {
 public:
  enum class Kind : uint8_t {
    Unknown,
    /// No run reads this value: an uninitialised variable, or an element of an empty list.
    Never,
    None,
    Int,
    Float,
    Bool,
    Str,
    Tensor,
    List,
    Tuple,
    /// None, or the value `inner()`.
    Optional,
    /// Its keys are strings or integers.
    Dict,
    /// A module or an instance of a TorchScript class.
    Object,
    /// A device. `text()` is its name.
    Device,
  };

  Fact() = default;
  // NOLINTBEGIN(google-explicit-constructor): rules return these directly.
  Fact(Expr value) : kind_(Kind::Int), data_(value) {}
  Fact(const Cond& value);
  Fact(const Real& value);
  Fact(TensorFact tensor);
  Fact(ListFact list);
  // NOLINTEND(google-explicit-constructor)

  static Fact never() { return {Kind::Never, {}}; }
  static Fact none() { return {Kind::None, {}}; }
  static Fact boolean(bool value) { return Cond(value); }
  static Fact string(std::string text);
  static Fact device(std::string name);
  static Fact tuple(Facts items);
  static Fact list(Facts items);
  static Fact intList(const Dims& items);
  static Fact optional(Fact inner);
  static Fact dict(RecordFact entries);
  static Fact object(RecordFact fields);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool isUnknown() const { return is(Kind::Unknown); }
  bool isNone() const { return is(Kind::None); }
  bool isTensor() const { return is(Kind::Tensor); }
  bool isNumber() const { return is(Kind::Int) || is(Kind::Float) || is(Kind::Bool); }

  // Each accessor throws `Undecidable` if the fact is of another kind.
  Expr integer() const;
  const Real& real() const;
  const Cond& truth() const;
  const std::string& text() const;
  const TensorFact& tensor() const;
  const ListFact& asList() const;
  const RecordFact& record() const;
  const Fact& inner() const;
  /// The elements of a tuple, or of a list whose elements are known one by one.
  const Facts& items() const;
  bool hasItems() const;

  ObjectId id() const { return id_; }
  Fact withId(ObjectId id) const;

  /// Deep and structural, identities included.
  bool operator==(const Fact& other) const;
  /// A quick sufficient test for `==`.
  bool sharesData(const Fact& other) const;

  /// As a spec spells it, with every expression simplified: "f32[B,3,H,W]".
  std::string str() const;

 private:
  using Data = std::variant<std::monostate, Expr, std::shared_ptr<const void>>;

  Fact(Kind kind, Data data) : kind_(kind), data_(std::move(data)) {}
  template <typename T>
  const T& get(bool kindMatches) const;

  Kind kind_ = Kind::Unknown;
  ObjectId id_ = 0;
  Data data_;
};

/// Where a tensor's elements lie in its storage.
struct Layout {
  /// `is_contiguous()` holds.
  bool contiguous = false;
  /// Unless the tensor is empty, its strides are those of a new tensor, for dims of size 1 too.
  bool defaultStrides = false;
  /// The strides of a view that has others.
  std::optional<Dims> strides;
  std::optional<Expr> offset;
  /// When the storage was made, it had room for just as many elements as this tensor has.
  bool fillsStorage = false;

  /// As `torch.empty` makes it.
  static Layout packed() { return {true, true, std::nullopt, Expr(0)}; }
  bool operator==(const Layout&) const = default;
};

/// The least and the greatest element of an integer tensor. Both occur in it, unless it is empty.
struct Extremes {
  Expr least;
  Expr greatest;
  bool operator==(const Extremes&) const = default;
};

struct TensorFact {
  /// Contents are followed for tensors of up to this many elements.
  static constexpr int64_t kMaxContents = 64;

  TensorFact() = default;
  TensorFact(DType dtype, std::optional<Dims> shape, Layout layout = {})
      : dtype(dtype), shape(std::move(shape)), layout(std::move(layout)) {}

  DType dtype = DType::Unknown;
  /// Empty if the rank is unknown.
  std::optional<Dims> shape;
  Layout layout;
  /// The elements in row-major order, each an Int, a Float, a Bool or Unknown.
  std::optional<Facts> contents;
  std::optional<Extremes> extremes;
  /// A Python number that a trace turned into a tensor. It promotes as the number would.
  bool wrappedNumber = false;

  // These throw `Undecidable` if the rank is unknown.
  const Dims& dims() const;
  int64_t rank() const { return std::ssize(dims()); }
  /// Takes a negative axis. Throws `Contradiction` for one out of range.
  Expr dim(int64_t axis) const;

  bool operator==(const TensorFact&) const = default;
};

/// Either each element is known, or `element` describes them all.
struct ListFact {
  /// A list that grows past this by appending is summarised.
  static constexpr size_t kMaxAppended = 2048;

  std::optional<Facts> items;
  Expr length;
  /// A number that differs between elements is a wildcard symbol: read it through `sample`.
  Fact element;

  static ListFact summary(Expr length, Fact element) { return {{}, length, std::move(element)}; }
  bool operator==(const ListFact&) const = default;
};

/// The entries of a dict in insertion order, or the fields of an object.
struct RecordFact {
  /// False once nothing is known of the keys and values.
  bool known = true;
  /// Modules refer to each other by identity; their fields are not looked through.
  bool isModule = false;
  Facts keys;
  Facts values;

  /// The position of a constant key.
  std::optional<size_t> find(const Fact& key) const;
  bool operator==(const RecordFact&) const = default;
};

/// `fact` with `image` applied to each fact directly inside it. Keeps the identity, and shares
/// the data if nothing changes.
Fact mapChildren(const Fact& fact, const std::function<Fact(const Fact&)>& image);

/// `fact` with `image` applied to every expression, at any depth.
Fact mapExprs(const Fact& fact, const std::function<Expr(Expr)>& image);

/// The leaves of nested tuples, lists and dicts, in order, without the Nones.
Facts flatten(const Fact& fact);

/// "[B,3,H,W]"
std::string describe(const Dims& dims);

std::ostream& operator<<(std::ostream& out, const Fact& fact);

}  // namespace shapeprop
