// Min and Max.

#include <algorithm>
#include <memory>
#include <ranges>

#include "csrc/expr/operators.h"

namespace shapeprop {
namespace {

constexpr int kMaxClampsTried = 4;
constexpr size_t kMaxClampOperands = 4;

/// Whether `a` makes `b` needless as an operand of `op`.
bool dominates(Op op, Expr a, Expr b) {
  const Range difference = boundsOfDifference(a, b);
  return op == Op::Min ? difference.hi <= 0 : difference.lo >= 0;
}

Op opposite(Op op) { return op == Op::Min ? Op::Max : Op::Min; }

Expr apply(Op op, Expr a, Expr b) { return op == Op::Min ? min(a, b) : max(a, b); }

/// An extremum inside an expression that is monotonic in it.
struct Clamp {
  const Node* node;
  /// The expression, with another value in that one place.
  std::function<Expr(Expr)> within;
};

/// Collects the clamps for which `expr` is the `op` of what each of their operands makes of it.
void findClamps(Op op, Expr expr, const std::function<Expr(Expr)>& within,
                std::vector<Clamp>& found) {
  if (expr.isConstant()) return;
  const Node& node = *expr.node();
  if (node.operands.size() > kMaxClampOperands) return;
  if (node.op == op) found.push_back({&node, within});
  if (node.isDivisionByConstant()) {
    const auto divided = [=, &node](Expr x) { return within(floorDiv(x, node.operands[1])); };
    findClamps(op, node.operands[0], divided, found);
  }
  for (size_t i = 0; node.isExtremum() && i < node.operands.size(); ++i) {
    const auto among = [=, &node](Expr x) {
      for (size_t j = 0; j < node.operands.size(); ++j) {
        if (j != i) x = apply(node.op, x, node.operands[j]);
      }
      return within(x);
    };
    findClamps(op, node.operands[i], among, found);
  }
  for (const Term& term : node.sum.terms) {
    if (term.linearAtom() == nullptr || term.linearAtom()->op == Op::Symbol) continue;
    const auto added = [=, &node, &term](Expr x) {
      return within(node.pool->make(node.sum.without(term)) + term.coefficient * x);
    };
    findClamps(term.coefficient > 0 ? op : opposite(op), Expr::of(term.linearAtom()), added, found);
  }
}

/// `operand` without a bound inside it that `other` makes needless:
/// Max(1, Max(1, H//2)//2) -> Max(1, H//4)
std::optional<Expr> unclamped(Op op, Expr operand, Expr other) {
  // Each trial builds extrema too, and trying those in turn would take exponential time.
  thread_local bool isTrying = false;
  if (isTrying || operand.isConstant()) return std::nullopt;
  const auto leave = [](bool* flag) { *flag = false; };
  const std::unique_ptr<bool, decltype(leave)> entered(&isTrying, leave);
  isTrying = true;
  std::vector<Clamp> clamps;
  findClamps(op, operand, std::identity(), clamps);
  const int mark = operand.node()->pool->symbolCount();
  try {
    for (const auto& [node, within] : clamps | std::views::take(kMaxClampsTried)) {
      for (const Expr bound : node->operands) {
        if (!dominates(op, other, within(bound))) continue;
        std::optional<Expr> rest;
        for (const Expr each : node->operands) {
          if (each != bound) rest = rest ? apply(node->op, *rest, each) : each;
        }
        const Expr result = within(rest.value_or(bound));
        const bool isShorter = result.isConstant() || result.node()->size < operand.node()->size;
        if (isShorter && result.predates(mark)) return result;
      }
    }
  } catch (const Overflow&) {  // NOLINT(bugprone-empty-catch): it stays as it is.
  }
  return std::nullopt;
}

Expr extremum(Pool& pool, Op op, Expr a, Expr b) {
  if (dominates(op, a, b)) return a;
  if (dominates(op, b, a)) return b;
  if (const auto shorter = unclamped(op, a, b)) return apply(op, *shorter, b);
  if (const auto shorter = unclamped(op, b, a)) return apply(op, a, *shorter);
  // Min(Min(512, T), 64) -> Min(64, T)
  const auto operandsOf = [op](Expr side) {
    return !side.isConstant() && side.node()->op == op ? side.node()->operands : std::vector{side};
  };
  // Those of one side have been compared with each other already.
  std::vector<Expr> kept = operandsOf(a);
  std::vector<Expr> added = operandsOf(b);
  if (added.size() > kept.size()) kept.swap(added);
  const auto keep = [&](Expr operand) {
    if (std::ranges::any_of(kept, [&](Expr held) { return dominates(op, held, operand); })) return;
    std::erase_if(kept, [&](Expr held) { return dominates(op, operand, held); });
    kept.push_back(operand);
  };
  std::ranges::for_each(added, keep);
  if (kept.size() == 1) return kept.front();
  std::ranges::sort(kept, [](Expr x, Expr y) { return compare(x, y) < 0; });
  return pool.make(op, std::move(kept));
}

}  // namespace

Expr min(Expr a, Expr b) {
  return binary(
      Pool::Operation::Min, a, b, [](int64_t x, int64_t y) { return std::min(x, y); },
      [](Pool& pool, Expr x, Expr y) { return extremum(pool, Op::Min, x, y); });
}

Expr max(Expr a, Expr b) {
  return binary(
      Pool::Operation::Max, a, b, [](int64_t x, int64_t y) { return std::max(x, y); },
      [](Pool& pool, Expr x, Expr y) { return extremum(pool, Op::Max, x, y); });
}

Expr abs(Expr a) { return max(a, -a); }

}  // namespace shapeprop
