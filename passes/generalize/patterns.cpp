// Each kind of pattern proposes TorchScript from a few elements. Running it tests the rest.
// In that text `n` lists the dims, `i0`, `i1`, ... count along the axes, and `t0`, ... are tables.

#include "passes/generalize/patterns.h"

#include <ATen/ATen.h>
#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include <format>
#include <numbers>

namespace shapeprop {
namespace {

constexpr int64_t kMaxCells = 8;
constexpr double kPi = std::numbers::pi;

bool isCloseElement(double a, double b) {
  return std::abs(a - b) <= 2e-6 * std::max(std::abs(b), 0.05);
}

std::string text(double number) { return std::format("({:.17e})", number); }

struct Proposal {
  std::string name;
  std::string formula;
  std::vector<at::Tensor> tables = {};
};

class Proposer {
 public:
  /// `values` has a dim of 1 on each axis along which it stays the same.
  Proposer(at::Tensor values, std::vector<int64_t> axes)
      : values_(std::move(values)), axes_(std::move(axes)), origin_(corner(values_)) {}

  std::vector<Proposal> proposals() {
    if (axes_.empty()) return {{"a fill", "t0", {values_}}};
    if (origin_.numel() <= kMaxCells) proposeRamps();
    if (axes_.size() == 1) {
      proposeScaled(std::format("i{}", axes_[0]), 0);
      proposeScaled(std::format("(i{0} - (n[{0}] - 1))", axes_[0]), values_.size(axes_[0]) - 1);
      proposeSinusoids();
    } else if (axes_.size() == 2) {
      const std::string distance = std::format("(i{} - i{})", axes_[1], axes_[0]);
      if (origin_.numel() == 1) proposeBand(distance);
      if (origin_.numel() == 1) proposeBlocks();
      proposeScaled(distance, 0);
      proposeScaled(distance + ".abs()", 0);
    }
    return std::move(found_);
  }

 private:
  /// The elements at index 0 of each axis, but at `index` of `axis`.
  at::Tensor corner(at::Tensor tensor, int64_t axis = -1, int64_t index = 0) const {
    for (const int64_t each : axes_) tensor = tensor.narrow(each, each == axis ? index : 0, 1);
    return tensor;
  }

  /// The step between neighbours, which may be such that the axis spans a usual interval.
  std::optional<std::string> stepOf(double step, int64_t axis) const {
    for (const int64_t other : axes_) {
      if (other != axis && isCloseElement(step, static_cast<double>(values_.size(other)))) {
        return std::format("n[{}]", other);
      }
    }
    if (isCloseElement(step, std::round(step))) return text(std::round(step));
    for (const double span : {1.0, -1.0, 2.0, -2.0, kPi, 2 * kPi}) {
      const auto count = static_cast<double>(values_.size(axis));
      if (isCloseElement(step * count, span)) return std::format("({} / n[{}])", text(span), axis);
      if (isCloseElement(step * (count - 1), span)) {
        return std::format("({} / max(n[{}] - 1, 1))", text(span), axis);
      }
    }
    if (isCloseElement(step * 4, std::round(step * 4))) return text(std::round(step * 4) / 4);
    return std::nullopt;
  }

  /// A sum of steps, from a start that is a plain number once an index is shifted.
  std::optional<std::string> rampOf(int64_t cell) const {
    const auto element = [&](const at::Tensor& cells) {
      return cells.flatten()[cell].item<double>();
    };
    const double start = element(origin_);
    std::string sum = "0.0";
    std::vector<std::pair<double, std::string>> shifts;
    std::vector<std::pair<double, std::string>> halfSteps;
    for (const int64_t axis : axes_) {
      const int64_t last = values_.size(axis) - 1;
      const double span = element(corner(values_, axis, last)) - start;
      const auto step = stepOf(span / static_cast<double>(last), axis);
      if (!step) return std::nullopt;
      sum += std::format(" + i{} * {}", axis, *step);
      const double unit = span / static_cast<double>(last);
      if (step->find(" / ") != std::string::npos) {
        halfSteps.emplace_back(unit / 2, *step + " / 2");
        halfSteps.emplace_back(unit, *step);
        continue;
      }
      shifts.emplace_back(-span, std::format("(1 - n[{}]) * {}", axis, *step));
      shifts.emplace_back(-span - unit, std::format("-n[{}] * {}", axis, *step));
      // With an odd count, the middle could be n // 2 too.
      if (last % 2 == 1) {
        shifts.emplace_back(-span / 2, std::format("(1 - n[{}]) / 2 * {}", axis, *step));
      }
    }
    for (const auto& [amount, formula] : shifts) {
      if (start != 0 && isCloseElement(start, amount)) return sum + " + " + formula;
    }
    halfSteps.insert(halfSteps.begin(), {0, "0.0"});
    for (const auto& [amount, formula] : halfSteps) {
      for (const double plain : {0.0, 1.0, -1.0, 2.0, 0.5, -0.5, -kPi}) {
        if (isCloseElement(start - amount, plain))
          return sum + " + " + text(plain) + " + " + formula;
      }
    }
    return std::nullopt;
  }

  void proposeRamps() {
    std::string formula = "0.0";
    for (int64_t cell = 0; cell < origin_.numel(); ++cell) {
      const auto ramp = rampOf(cell);
      if (!ramp) return;
      formula = origin_.numel() == 1 ? *ramp : std::format("{} + t{} * ({})", formula, cell, *ramp);
    }
    const at::Tensor cells = at::eye(origin_.numel(), origin_.options());
    Proposal proposal{axes_.size() == 1 ? "a ramp" : "a grid", formula};
    for (const at::Tensor& cell : cells.unbind())
      proposal.tables.push_back(cell.view(origin_.sizes()));
    found_.push_back(std::move(proposal));
  }

  /// A slope for each head or channel, times a position that is 0 at index `zero`.
  void proposeScaled(const std::string& position, int64_t zero) {
    if (origin_.numel() == 1 && axes_.size() == 1) return;
    const at::Tensor slopes =
        zero == 0 ? corner(values_, axes_.back(), 1) : -corner(values_, axes_.back(), zero - 1);
    // A slope such as 1/n would itself depend on the size.
    const auto count = static_cast<double>(values_.size(axes_.back()));
    const double steepest = slopes.abs().max().item<double>();
    if (isCloseElement(steepest * count, 1) || isCloseElement(steepest * (count - 1), 1)) return;
    found_.push_back({"scaled positions", "t0 * " + position, {slopes}});
  }

  /// Each channel is the sine of the position times a frequency, or the cosine for one of those.
  void proposeSinusoids() {
    const at::Tensor first = corner(values_, axes_[0], 1).flatten();
    const at::Tensor isCosine = origin_.flatten() == 1;
    const at::Tensor ofSines = first.masked_select(~isCosine).asin();
    if (ofSines.numel() == 0 || ofSines.numel() * 2 != first.numel()) return;
    const at::Tensor frequencies = first.asin().masked_scatter(isCosine, ofSines);
    found_.push_back({"sinusoids",
                      std::format("torch.sin(t0 * i{} + t1)", axes_[0]),
                      {frequencies.view(origin_.sizes()), origin_ * (kPi / 2)}});
  }

  at::Tensor matrix() const {
    return values_.reshape({values_.size(axes_[0]), values_.size(axes_[1])});
  }

  /// A function of the distance from the diagonal that has levelled off at both ends.
  void proposeBand(std::string distance) {
    const at::Tensor square = matrix();
    const int64_t rows = square.size(0);
    const at::Tensor diagonals = at::cat({square.select(1, 0).flip(0), square[0].slice(0, 1)});
    const auto runs = std::get<2>(at::unique_consecutive(diagonals, false, true));
    const int64_t count = runs.numel();
    const auto below = runs[0].item<int64_t>();
    const auto above = runs[-1].item<int64_t>();
    // Buckets that widen with the distance only seem to level off.
    if (count > 3 &&
        (runs.slice(0, 1, -1).max().item<int64_t>() > 1 || std::min(below, above) < 2)) {
      return;
    }
    const at::Tensor table = diagonals.slice(0, below - 1, diagonals.numel() - above + 1);
    int64_t low = below - rows;
    // With a cache, the diagonal that matters ends in the last row and column.
    const int64_t extra = square.size(1) - rows;
    const int64_t high = low + table.numel() - 1;
    if (extra != 0 && std::abs(high - extra) <= 1 &&
        std::abs(high - extra) < std::abs(high - 1) + 1) {
      distance += std::format(" - (n[{}] - n[{}])", axes_[1], axes_[0]);
      low -= extra;
    }
    found_.push_back(
        {"a band",
         std::format("t0[({} - ({})).clamp(0, {}).long()]", distance, low, table.numel() - 1),
         {table}});
  }

  void proposeBlocks() {
    const at::Tensor row = matrix()[0];
    const auto width = std::get<2>(at::unique_consecutive(row, false, true))[0].item<int64_t>();
    // Two blocks could as well be two halves.
    if (2 * width >= row.numel()) return;
    for (const char* relation : {"==", "<="}) {
      found_.push_back(
          {"blocks",
           std::format("torch.where(i{1}.long() // {2} {3} i{0}.long() // {2}, t0, t1)", axes_[0],
                       axes_[1], width, relation),
           {row[0], row[-1]}});
    }
  }

  at::Tensor values_;
  std::vector<int64_t> axes_;
  at::Tensor origin_;
  std::vector<Proposal> found_;
};

Pattern compiled(Proposal proposal, const at::Tensor& like) {
  std::string source = "def pattern(n: List[int]";
  for (size_t i = 0; i < proposal.tables.size(); ++i) source += std::format(", t{}", i);
  source += ", like):\n";
  for (int64_t axis = 0; axis < like.dim(); ++axis) {
    source += std::format("  i{0} = torch.arange(n[{0}]).type_as(t0){1}\n", axis, [&] {
      std::string trailing;
      for (int64_t i = axis + 1; i < like.dim(); ++i) trailing += ".unsqueeze(-1)";
      return trailing;
    }());
  }
  source += "  return (" + proposal.formula + ").type_as(like).expand(n).clone(memory_format=0)\n";
  for (at::Tensor& table : proposal.tables) table = table.clone(at::MemoryFormat::Contiguous);
  proposal.tables.push_back(at::zeros({1}, like.options()));
  jit::CompilationUnit unit;
  const auto functions = unit.define(std::nullopt, source, jit::nativeResolver(), nullptr);
  return {proposal.name, jit::toGraphFunction(*functions[0]).graph(), std::move(proposal.tables)};
}

bool gives(const Pattern& pattern, const at::Tensor& wanted) {
  jit::Stack stack{wanted.sizes().vec()};
  stack.insert(stack.end(), pattern.tables.begin(), pattern.tables.end());
  jit::InterpreterState(jit::Code(pattern.graph, "pattern")).run(stack);
  const at::Tensor& got = stack[0].toTensor();
  if (got.dtype() != wanted.dtype()) return false;
  if (!wanted.is_floating_point()) return got.equal(wanted);
  const double tolerance = wanted.element_size() < 4 ? 1e-3 : 1e-5;
  return at::allclose(got, wanted, tolerance, tolerance);
}

}  // namespace

std::optional<Pattern> patternOf(const std::vector<at::Tensor>& tensors,
                                 const std::vector<bool>& growing) {
  const at::NoGradGuard noGrad;
  // The largest shows the most.
  const at::Tensor& like = *std::ranges::max_element(tensors, {}, &at::Tensor::numel);
  if (like.numel() == 0) return std::nullopt;
  at::Tensor values = like.detach().to(at::kDouble);
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < like.dim(); ++axis) {
    if (const at::Tensor first = values.narrow(axis, 0, 1); values.equal(first.expand_as(values))) {
      values = first;
    } else if (growing[axis]) {
      // Any two numbers lie on a line.
      if (like.size(axis) < 3) return std::nullopt;
      axes.push_back(axis);
    }
  }
  for (Proposal& proposal : Proposer(values, axes).proposals()) {
    Pattern pattern = compiled(std::move(proposal), like);
    if (std::ranges::all_of(tensors,
                            [&](const at::Tensor& each) { return gives(pattern, each); })) {
      return pattern;
    }
  }
  return std::nullopt;
}

}  // namespace shapeprop
