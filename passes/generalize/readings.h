#pragma once

#include <set>

#include "csrc/shape/requirements.h"

/// What the numbers that a trace recorded may have stood for. These are guesses, ranked.
namespace shapeprop {

/// `scale * size^power`, where a power of 0 stands for the logarithm.
struct PowerLaw {
  double scale = 1;
  double power = 1;

  double of(double size) const;
  std::string str(Expr size) const;
  bool operator==(const PowerLaw&) const = default;
};

/// One expression for each number. At the traced sizes, it has that number as its value.
struct Reading {
  Dims sizes;
  /// Lower is simpler. Readings of one cost are equally good, so only a constraint can decide.
  int cost = 0;
  /// Only a number in arithmetic has one other than the identity.
  PowerLaw formula = {};
};

/// Distinct, and simplest first.
using Readings = std::vector<Reading>;

/// The values of one literal: in the trace that is being freed, and then in each other trace.
using Samples = std::vector<double>;

/// What is known of a number in arithmetic, where no shape can tell what it is.
struct Usage {
  /// The sizes that were summed over or counted up to on the way to the other operand.
  Dims counts;
  /// The other operand's.
  Dims dims;
  bool divides = false;
  bool compares = false;
  /// It is an operand of a sum or a product.
  bool combines = false;
};

/// What becomes of a padded axis.
struct PaddingUse {
  /// Of a convolution or a pooling. The stride is 0 if there is none.
  int64_t kernel = 0;
  int64_t stride = 0;
  /// The target of the next reshape.
  std::vector<int64_t> shape;
};

/// Reads numbers in the light of the shapes that a walk of the graph has met so far.
class SizeReader {
 public:
  // The costs of readings. Keeping a number costs more the less the model explains it.
  static constexpr int kOperandsOwn = 0;
  static constexpr int kKeptFirmly = 5;
  static constexpr int kInputSize = 10;
  static constexpr int kSizeMet = 20;
  static constexpr int kDerived = 30;
  static constexpr int kKeptUnexplained = 40;
  /// A reading of this cost or more is taken only if the graph leaves no other.
  static constexpr int kFarFetched = 60;
  /// Numbers up to this are too common for a match to mean much.
  static constexpr int64_t kSmall = 4;

  /// The sizes of each trace, in the order of `Samples`.
  explicit SizeReader(std::vector<Sizes> traced);

  void notice(const Dims& dims);
  void noticePadding(Expr padded, Expr original) { unpadded_.emplace_back(padded, original); }
  /// A number in arithmetic that can be no size.
  void noticeNumber(double number) { numbers_.insert(number); }

  std::optional<int64_t> valueOf(Expr size, size_t trace = 0) const {
    return evaluate(size, valuationOf(traced_[trace]));
  }
  bool fits(Expr size, const Samples& samples, PowerLaw formula = {}) const;
  /// Whether two traces give it different values.
  bool varies(Expr size) const;
  /// The symbolic sizes met so far, with the inputs first.
  Dims sizesMet() const;
  bool isInputSize(int64_t number) const;
  /// Whether the model has a use for this number that does not depend on the inputs.
  bool isFixedSize(int64_t number) const { return fixed_.contains(number); }

  /// A size that no operand determines, as in `zeros`. A list may go on with `next`.
  Readings ofSize(int64_t number, std::optional<int64_t> next = std::nullopt) const;
  /// A size in `expand`, of which `dim` is the operand's.
  Readings ofExpanded(int64_t number, Expr dim, bool leads) const;
  /// How often `dim` is repeated.
  Readings ofRepeats(int64_t number, Expr dim, bool leads) const;
  /// A number that is a size only if the graph leaves no choice, or if it is a telling input size.
  Readings ofSetting(int64_t number) const;
  /// A dim of a tensor constant.
  Readings ofStoredDim(int64_t number) const;
  /// An index or a length along one axis of a tensor.
  Readings ofPosition(int64_t number, const Dims& dims, size_t axis) const;
  /// A number in `as_strided`, which most likely lies near one of the operand's `own`.
  Readings ofStrided(int64_t number, const Dims& own) const;
  /// The sizes to which `dims` are interpolated or pooled.
  Readings ofResized(const std::vector<int64_t>& numbers, const Dims& dims) const;
  /// A window over `dims`, which may span them.
  Readings ofWindow(const std::vector<int64_t>& numbers, const Dims& dims) const;
  /// The shape that `from` is given. Sizes that are not `literal` were computed by the graph.
  Readings ofReshaped(const Dims& target, const std::vector<bool>& literal, const Dims& from) const;
  /// The amounts by which both ends of `dim` are padded.
  Readings ofPadding(int64_t before, int64_t after, Expr dim, const PaddingUse& use) const;
  /// A number in arithmetic. The reading that keeps it has the size 0.
  Readings ofNumber(const Samples& samples, const Usage& usage) const;
  /// An integer that differs between the traces, from its values alone.
  Readings ofVarying(const Samples& samples) const;

 private:
  class Candidates;
  class Regrouping;

  void addSizesMet(Candidates& candidates, const Dims& suspect = {}) const;
  void addDerived(Candidates& candidates, int cost) const;
  int costOfKeeping(int64_t number) const;
  bool isMet(Expr size) const;

  std::vector<Sizes> traced_;
  Dims inputs_;
  /// The other symbolic dims met so far.
  Dims met_;
  std::set<int64_t> fixed_;
  std::set<double> numbers_;
  /// Symbolic dims that were neighbours in a shape.
  std::vector<std::pair<Expr, Expr>> neighbours_;
  std::vector<std::pair<Expr, Expr>> unpadded_;
};

/// Sorts by cost, and keeps the cheapest of each.
Readings ranked(Readings readings);

bool sharesSymbol(Expr a, Expr b);
bool isSteady(const Samples& samples);

}  // namespace shapeprop
