#include "csrc/shape/formula.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>

namespace shapeprop {
namespace {

/// A loop that is unrolled would make a formula of any length.
constexpr int kMaxSteps = 48;
constexpr int64_t kMaxDenominator = 100;
constexpr double kMaxMagnitude = 0x1p60;

}  // namespace

struct Formula::Node {
  Step step;
  DType dtype;
  Formula a = {};
  Formula b = {};
  Expr integer = {};
  double value = 0;
  int steps = 1;

  bool operator==(const Node&) const = default;
};

/// The value is within `error` of `slope * size + offset`.
struct Formula::Estimate {
  Expr size;
  double slope = 0;
  double offset = 0;
  double error = 0;

  bool isExactConstant() const { return slope == 0 && error == 0; }
  double greatestSize() const {
    const Range range = size.bounds();
    return std::max(std::abs(static_cast<double>(range.lo)),
                    std::abs(static_cast<double>(range.hi)));
  }
  double magnitude() const { return std::abs(slope) * greatestSize() + std::abs(offset) + error; }
  Estimate scaled(double factor) const {
    return {size, slope * factor, offset * factor, error * std::abs(factor)};
  }
};

Formula Formula::make(Node node) {
  for (const Formula& operand : {node.a, node.b}) node.steps += operand ? operand.node_->steps : 0;
  Formula made;
  if (node.steps <= kMaxSteps && (node.dtype == DType::Float64 || node.dtype == DType::Float32)) {
    made.node_ = std::make_shared<const Node>(std::move(node));
  }
  return made;
}

Formula Formula::constant(double value) {
  if (!std::isfinite(value)) return {};
  return make({.step = Step::Constant, .dtype = DType::Float64, .value = value});
}

Formula Formula::size(Expr integer, DType dtype) {
  if (!integer.dependsOnlyOnInputs()) return {};
  return make({.step = Step::Size, .dtype = dtype, .integer = integer});
}

Formula Formula::apply(Step step, DType dtype, const Formula& a) {
  if (a && step == Step::Convert && a.node_->dtype == dtype) return a;
  return a ? make({step, dtype, a}) : Formula();
}

Formula Formula::apply(Step step, DType dtype, const Formula& a, const Formula& b) {
  return a && b ? make({step, dtype, a, b}) : Formula();
}

bool Formula::operator==(const Formula& other) const {
  return node_ == other.node_ || (node_ && other.node_ && *node_ == *other.node_);
}

Formula Formula::whole(Rounding rounding) const {
  const Step step = rounding == Rounding::Floor  ? Step::Floor
                    : rounding == Rounding::Ceil ? Step::Ceil
                                                 : Step::Trunc;
  if (!node_ || node_->step >= Step::Floor) return *this;
  return apply(step, node_->dtype, *this);
}

std::optional<Formula::Estimate> Formula::estimate() const {
  if (!node_) return std::nullopt;
  const Step step = node_->step;
  if (step == Step::Constant) return Estimate{0, 0, node_->value, 0};
  std::optional<Estimate> result;
  const auto a = node_->a.estimate();
  const auto b = node_->b.estimate();
  if (step == Step::Size) {
    result = Estimate{node_->integer, 1, 0, 0};
  } else if (a && (step == Step::Convert || step == Step::Negate)) {
    result = a->scaled(step == Step::Negate ? -1 : 1);
  } else if (a && b && step == Step::Add && (a->slope == 0 || b->slope == 0)) {
    result = Estimate{a->slope == 0 ? b->size : a->size, a->slope + b->slope, a->offset + b->offset,
                      a->error + b->error};
  } else if (a && b && step == Step::Multiply && (a->isExactConstant() || b->isExactConstant())) {
    result = b->isExactConstant() ? a->scaled(b->offset) : b->scaled(a->offset);
  } else if (a && b && step == Step::Divide && b->isExactConstant()) {
    result = a->scaled(1 / b->offset);
  }
  if (!result || !(result->magnitude() < kMaxMagnitude)) return std::nullopt;
  // It covers the step's rounding, that of the estimate itself, and an underflow.
  const double unit = node_->dtype == DType::Float64 ? 0x1p-50 : 0x1p-23;
  result->error += result->magnitude() * unit + 0x1p-126;
  return result;
}

std::optional<Expr> Formula::rounded(Rounding rounding) const {
  const auto value = estimate();
  for (int64_t denominator = 1; value && denominator <= kMaxDenominator; ++denominator) {
    // Is the value times the denominator always strictly between the same two neighbours?
    const Estimate scaled = value->scaled(static_cast<double>(denominator));
    const double slope = std::round(scaled.slope);
    const double error = scaled.error + std::abs(scaled.slope - slope) * scaled.greatestSize() +
                         scaled.magnitude() * 0x1p-50;
    const double below = std::floor(scaled.offset);
    if (!(below < scaled.offset - error && scaled.offset + error < below + 1)) continue;
    const Expr floor = floorDiv(
        static_cast<int64_t>(slope) * scaled.size + static_cast<int64_t>(below), denominator);
    if (rounding != Rounding::Trunc) return rounding == Rounding::Floor ? floor : floor + 1;
    return max(floor, min(floor + 1, 0));
  }
  return std::nullopt;
}

Range Formula::bounds() const {
  const auto value = node_ && node_->step >= Step::Floor ? node_->a.estimate() : estimate();
  if (!value) return {};
  const Range sizes = value->size.bounds();
  const auto [least, greatest] = std::minmax(
      {value->slope * static_cast<double>(sizes.lo), value->slope * static_cast<double>(sizes.hi)});
  return {static_cast<int64_t>(std::floor(least + value->offset - 2 * value->error)),
          static_cast<int64_t>(std::ceil(greatest + value->offset + 2 * value->error))};
}

std::optional<double> Formula::evaluate(const Valuation& valuation) const {
  if (!node_) return std::nullopt;
  const bool isSingle = node_->dtype == DType::Float32;
  if (node_->step == Step::Constant) return node_->value;
  if (node_->step == Step::Size) {
    const auto size = shapeprop::evaluate(node_->integer, valuation);
    if (!size) return std::nullopt;
    return isSingle ? static_cast<float>(*size) : static_cast<double>(*size);
  }
  const auto a = node_->a.evaluate(valuation);
  const auto b = node_->b ? node_->b.evaluate(valuation) : a;
  if (!a || !b) return std::nullopt;
  const double result = [&] {
    switch (node_->step) {
      case Step::Add:
        return *a + *b;
      case Step::Multiply:
        return *a * *b;
      case Step::Divide:
        return *a / *b;
      case Step::Negate:
        return -*a;
      case Step::Min:
        return std::min(*a, *b);
      case Step::Max:
        return std::max(*a, *b);
      case Step::Sqrt:
        return std::sqrt(*a);
      case Step::Floor:
        return std::floor(*a);
      case Step::Ceil:
        return std::ceil(*a);
      case Step::Trunc:
        return std::trunc(*a);
      case Step::Round:
        return std::nearbyint(*a);
      default:
        return *a;
    }
  }();
  if (!(std::abs(result) < kMaxMagnitude)) return std::nullopt;
  return isSingle ? static_cast<float>(result) : result;
}

Formula Formula::map(const std::function<Expr(Expr)>& image) const {
  if (!node_ || node_->step == Step::Constant) return *this;
  if (node_->step == Step::Size) return size(image(node_->integer), node_->dtype);
  return node_->b ? apply(node_->step, node_->dtype, node_->a.map(image), node_->b.map(image))
                  : apply(node_->step, node_->dtype, node_->a.map(image));
}

std::string Formula::str() const {
  static constexpr std::array kNames{"",    "",    "float32", " + ",   "*",    "/",   "-",
                                     "min", "max", "sqrt",    "floor", "ceil", "int", "round"};
  const auto isInfix = [](Step step) { return step >= Step::Add && step <= Step::Divide; };
  const auto operand = [&](const Formula& each) {
    const Node& node = *each.node_;
    const bool isCompound =
        isInfix(node.step) ||
        (node.step == Step::Size && !node.integer.isSymbol() && node.dtype == DType::Float64);
    return isCompound ? "(" + each.str() + ")" : each.str();
  };
  const Node& node = *node_;
  const std::string name = kNames.at(static_cast<size_t>(node.step));
  if (node.step == Step::Constant) return std::format("{}", node.value);
  if (node.step == Step::Size) {
    return node.dtype == DType::Float64 ? node.integer.str()
                                        : "float32(" + node.integer.str() + ")";
  }
  if (isInfix(node.step)) return operand(node.a) + name + operand(node.b);
  return name + "(" + node.a.str() + (node.b ? ", " + node.b.str() : "") + ")";
}

}  // namespace shapeprop
