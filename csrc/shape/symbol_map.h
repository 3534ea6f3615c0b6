#pragma once

#include <memory>
#include <string_view>
#include <unordered_map>

#include "csrc/expr/pool.h"
#include "csrc/shape/constraint.h"
#include "csrc/shape/heap.h"

namespace shapeprop {

enum class Evidence : uint8_t {
  Proved,
  /// True of the example that the model was traced with, and perhaps of nothing else.
  Traced,
};

/// What is only taken for granted of the input sizes, and what the user has not promised.
struct Defaults {
  /// An axis that is a symbol of its own, and the size that its label says it is.
  struct Label {
    Expr axis;
    Expr meaning;
  };

  std::vector<std::pair<Expr, Range>> ranges;
  std::vector<Label> labels;
};

/// The state that every pass and the ONNX side share: symbols, constraints, mutable objects, and
/// facts by value name.
///
/// `instance()` is the calling thread's current map. Each job installs its own with a `Guard`, so
/// threads and nested exports never mix.
class SymbolMap {
 public:
  static SymbolMap& instance();

  /// Makes a map the calling thread's current one while it lives.
  class Guard {
   public:
    explicit Guard(std::shared_ptr<SymbolMap> map = std::make_shared<SymbolMap>());
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard();

    const std::shared_ptr<SymbolMap>& map() const { return map_; }

   private:
    std::shared_ptr<SymbolMap> map_;
    SymbolMap* previous_;
  };

  Pool& pool() { return *pool_; }
  Heap& heap() { return heap_; }

  /// Notes that a fresh symbol is the result of `formula`, unless that is empty, and returns it.
  Expr define(Expr symbol, const Formula& formula);
  Formula formulaOf(Expr symbol) const;

  // Constraints.

  /// Records and assumes what the current node needs. Returns false if that cannot hold.
  [[nodiscard]] bool require(const Cond& condition);
  [[nodiscard]] bool require(const Constraint& constraint);
  /// What has been required in the open scopes, each simplified under those before it.
  const std::vector<Constraint>& constraints() const { return constraints_; }

  /// Restricts the domain to inputs for which `condition` holds. Throws `UsageError` if none does.
  void assume(const Cond& condition);
  const std::vector<Cond>& assumptions() const { return assumptions_; }

  /// The defaults that were left out of a `Domain` with `promisesOnly`.
  Defaults& droppedDefaults() { return droppedDefaults_; }

  /// Notes that some requirement could not be stated, so the constraints may accept too much.
  void markIncomplete() { complete_ = false; }
  bool isComplete() const { return complete_; }

  /// Tells which node is being walked. Only called when a constraint is recorded.
  void setSiteSource(std::function<Site()> source) { siteSource_ = std::move(source); }
  Site site() const { return siteSource_ ? siteSource_() : Site(); }

  /// Keeps what is assumed and required during its life from outliving it.
  class Scope {
   public:
    explicit Scope(SymbolMap& map)
        : map_(map), scope_(map.pool()), first_(map.constraints_.size()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { map_.constraints_.resize(first_); }

    std::vector<Constraint> constraints() const;

   private:
    SymbolMap& map_;
    Pool::Scope scope_;
    size_t first_;
  };

  // Facts by value name. Each query is empty if the answer is not known.

  void set(const std::string& name, Fact fact, Evidence evidence = Evidence::Proved);
  /// Also counts the value as an input of the graph.
  void setInput(const std::string& name, Fact fact);
  const Fact* find(const std::string& name) const;
  bool isProved(const std::string& name) const;
  std::optional<int64_t> rank(const std::string& name) const;
  std::optional<Dims> shape(const std::string& name) const;
  /// The integers that an int, a list or a small tensor holds, where they are all constants.
  std::optional<std::vector<int64_t>> constantValue(const std::string& name) const;
  /// The same as expressions: a value that is used as a shape.
  std::optional<Dims> shapeValue(const std::string& name) const;
  /// The same as ONNX keeps shape data: a `dim_value` or a `dim_param` each.
  std::optional<std::vector<std::variant<int64_t, std::string>>> onnxShapeData(
      const std::string& name) const;
  bool allInputsStatic() const;

  /// The `dim_param` of an expression, and the expression that a `dim_param` stands for.
  static std::string dimName(Expr dim) { return dim.simplified().str(); }
  std::optional<Expr> dimOf(const std::string& dimName) const;

  void rename(const std::string& from, const std::string& to);
  void erase(const std::string& name) { values_.erase(name); }
  /// One line for each value, sorted by name, then the constraints.
  std::string str() const;
  /// Forgets everything. Expressions made before are no longer valid.
  void clear() { *this = SymbolMap(); }

 private:
  struct Entry {
    Fact fact;
    Evidence evidence = Evidence::Proved;
    bool isInput = false;
  };

  std::unique_ptr<Pool> pool_ = std::make_unique<Pool>();
  Heap heap_;
  std::unordered_map<Expr, Formula> formulas_;
  std::vector<Constraint> constraints_;
  std::vector<Cond> assumptions_;
  Defaults droppedDefaults_;
  bool complete_ = true;
  std::function<Site()> siteSource_;
  std::unordered_map<std::string, Entry> values_;
};

// Shorthands for rules and kernels, on the current map.

/// Requires `condition`, and throws `Contradiction(failure)` if it cannot hold.
void demand(const Cond& condition, std::string_view failure);
/// The same for a condition that involves no size.
void demand(bool condition, std::string_view failure);
/// Requires `a == b`, naming both in the failure, and returns the simpler of the two.
Expr unify(Expr a, Expr b, std::string_view what);

Expr freshInt(Range range = {});
/// A size that depends on data. It may be 0.
Expr freshSize();
Expr freshSize(Expr limit, int64_t least = 0);
Dims freshSizes(int64_t rank);
Cond freshBool();

inline Pool& currentPool() { return SymbolMap::instance().pool(); }
inline Heap& currentHeap() { return SymbolMap::instance().heap(); }

}  // namespace shapeprop
