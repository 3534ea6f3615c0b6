#pragma once

#include "passes/generalize/patterns.h"
#include "passes/generalize/readings.h"
#include "passes/generalize/twins.h"
#include "passes/operators.h"

/// The arguments in which a trace may have baked a size.
namespace shapeprop {

/// Numbers in one argument that are read together.
struct Literal {
  enum class Kind : uint8_t {
    /// An int, or a run of a list's elements.
    Sizes,
    /// A number in arithmetic, or one element of a small tensor constant.
    Number,
    /// The dims of a tensor constant.
    Tensor,
  };

  /// As `firstElement`, for a tensor that holds one number everywhere.
  static constexpr size_t kEveryElement = SIZE_MAX;

  size_t argument = 0;
  size_t firstElement = 0;
  /// The sizes of the reading that keeps it as it is.
  Dims stated;
  /// Empty if it depends on the sizes in `stated`, and no reading says how.
  Readings readings;
  Kind kind = Kind::Sizes;
  /// For a `Number`.
  double number = 0;
  /// For a `Tensor`, one for each reading. That which keeps it has none.
  std::vector<const Pattern*> patterns = {};

  bool keeps(size_t reading) const { return readings[reading].sizes == stated; }
  std::string str() const;
  std::string str(size_t reading) const;
};

/// What all walks of one graph share.
struct Traces {
  std::vector<Sizes> sizes;
  Twins twins;
  std::optional<jit::Module> self;
  OperatorCache operators = {};
  std::map<std::pair<const jit::Value*, std::vector<bool>>, std::optional<Pattern>> patterns = {};
};

/// A node as one walk meets it.
struct Step {
  const jit::Node* node;
  /// Null if it has none.
  const c10::FunctionSchema* schema;
  /// "add" for `aten::add_`.
  std::string_view op;
  const Facts& arguments;
  SizeReader& reader;
  Traces& traces;

  std::string_view nameOf(size_t argument) const;
  /// Null if it has no such argument.
  const Fact* find(std::string_view name) const;
};

/// The sizes that each node walked so far summed over or counted up to.
using Counts = std::unordered_map<const jit::Node*, Dims>;

/// Each appends what it finds in one argument, and returns whether that is its kind of argument.
bool findSizes(const Step& step, size_t argument, std::vector<Literal>& found);
bool findNumbers(const Step& step, size_t argument, const Counts& counts,
                 std::vector<Literal>& found);
bool findTensor(const Step& step, size_t argument, std::vector<Literal>& found);

/// What the node sums over or counts up to.
Dims countsOf(const Step& step);

/// The fact of the literal's argument, had the graph computed the reading in its place.
Fact revised(const Fact& argument, const Literal& literal, const Reading& reading);

/// Whether constants and attributes alone determine the value.
bool isStored(const jit::Value* value);

inline bool among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace shapeprop
