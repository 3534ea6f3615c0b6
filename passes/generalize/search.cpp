// An attempt ends at the first node that pins a size. The search then changes the readings that
// lead to that node.

#include "passes/generalize/search.h"

#include <format>
#include <ranges>

#include "csrc/shape/kernels/axes.h"

namespace shapeprop {
namespace {

/// The search for better readings gives up after walking this many nodes.
constexpr int64_t kMaxWork = 200000;
/// Two readings are changed at once only among this many.
constexpr size_t kMaxPaired = 12;
/// How far above each traced size a domain is sampled. Its period is at most this in most models.
constexpr int64_t kSampled = 256;

std::unordered_set<const jit::Node*> nodesLeadingTo(jit::Node* last) {
  std::unordered_set<const jit::Node*> seen{last};
  for (std::vector<jit::Node*> open{last}; !open.empty();) {
    jit::Node* node = open.back();
    open.pop_back();
    const auto reach = [&](jit::Node* other) {
      if (seen.insert(other).second) open.push_back(other);
    };
    for (jit::Value* input : node->inputs()) reach(input->node());
    for (jit::Block* block : node->blocks()) forEachNode(block, reach);
  }
  return seen;
}

struct Move {
  const Decision* decision = nullptr;
  size_t reading = 0;
  int cost = 0;
};

/// Once a reading is `settled`, the question is only whether an equally simple whole exists.
std::vector<Move> movesTo(jit::Node* node, const Attempt& current, const std::string& settled) {
  const auto suspects = nodesLeadingTo(node);
  std::set<std::string_view> seen{settled};
  std::vector<Move> moves;
  for (const Decision& decision : current.decisions | std::views::reverse) {
    if (!suspects.contains(decision.node) || !seen.insert(decision.key).second) continue;
    for (size_t i = 0; i < decision.literal.readings.size(); ++i) {
      const int cost = decision.literal.readings[i].cost;
      if (i != decision.chosen && (settled.empty() || cost <= decision.reading().cost)) {
        moves.push_back({&decision, i, cost});
      }
    }
  }
  std::ranges::stable_sort(moves, {}, &Move::cost);
  return moves;
}

Choices changed(Choices choices, const Decision& decision, size_t reading) {
  choices[decision.key] = reading;
  return choices;
}

bool agreeOn(const std::vector<Sizes>& domain, const Reading& a, const Reading& b) {
  return a.formula == b.formula && std::ranges::all_of(domain, [&](const Sizes& sizes) {
           const auto value = [&](Expr size) { return evaluate(size, valuationOf(sizes)); };
           return std::ranges::equal(a.sizes, b.sizes, {}, value, value);
         });
}

/// The input sizes that, once fixed, leave no difference between the readings.
std::set<std::string> namesBetween(const Reading& a, const Reading& b) {
  if (a.formula != b.formula) return namesIn(a.sizes + b.sizes);
  Dims differences;
  for (size_t i = 0; i < a.sizes.size(); ++i) differences.push_back(a.sizes[i] - b.sizes[i]);
  return namesIn(differences);
}

std::string outputsOf(const Attempt& attempt) {
  const SymbolMap::Guard guard(attempt.analysis->map);
  return Fact::tuple(attempt.analysis->outputs).str();
}

}  // namespace

Attempt Search::attempt(const Choices& choices) {
  Attempt result = walker_.attempt(request_, choices);
  work_ += result.progress.first;
  return result;
}

Attempt Search::repair(Attempt current, const std::string& settled) {
  while (!current.analysis && current.last != nullptr) {
    std::optional<Attempt> better = improve(current, settled);
    if (!better) break;
    current = std::move(*better);
  }
  return current;
}

std::optional<Attempt> Search::improve(const Attempt& current, const std::string& settled) {
  const std::vector<Move> moves = movesTo(current.last, current, settled);
  std::vector<std::pair<size_t, size_t>> steps;
  for (size_t i = 0; i < moves.size(); ++i) steps.emplace_back(i, i);
  for (size_t i = 0; i < std::min(moves.size(), kMaxPaired); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (moves[i].decision != moves[j].decision) steps.emplace_back(i, j);
    }
  }
  // Two likely changes go before one that is far-fetched.
  std::ranges::stable_partition(
      steps, [&](auto step) { return moves[step.first].cost < SizeReader::kFarFetched; });
  for (const auto& [first, second] : steps) {
    if (work_ > kMaxWork) break;
    Choices choices = current.choices;
    for (const size_t index : {first, second})
      choices[moves[index].decision->key] = moves[index].reading;
    Attempt next = attempt(choices);
    if (next.analysis || next.progress > current.progress) return next;
  }
  return std::nullopt;
}

std::vector<Sizes> Search::domainOf(const Attempt& found) const {
  std::vector<Sizes> domain;
  for (const auto& [name, size] : traced_) {
    Sizes sizes = traced_;
    for (sizes[name] = std::max<int64_t>(size - kSampled, 2); sizes[name] <= size + kSampled;
         ++sizes[name]) {
      if (accepts(*found.analysis->map, sizes) != false) domain.push_back(sizes);
    }
  }
  return domain;
}

Attempt Search::widen(Attempt found) {
  std::set<std::pair<std::string, size_t>> tried;
  std::vector<Sizes> domain = domainOf(found);
  // A later constraint may imply an earlier one, and hide that it has gone.
  for (size_t left = found.demanding.size(); left-- > 0;) {
    for (const auto& [decision, reading, cost] : movesTo(found.demanding[left], found, {})) {
      if (work_ > kMaxWork || cost >= SizeReader::kFarFetched ||
          !tried.emplace(decision->key, reading).second ||
          !agreeOn(domain, decision->reading(), decision->literal.readings[reading])) {
        continue;
      }
      Attempt next = attempt(changed(found.choices, *decision, reading));
      std::vector<Sizes> wider = next.analysis ? domainOf(next) : std::vector<Sizes>();
      if (wider.size() <= domain.size()) continue;
      found = std::move(next);
      domain = std::move(wider);
      left = found.demanding.size();
      tried.clear();
      break;
    }
  }
  return found;
}

bool Search::fitsToo(const Attempt& found, const Decision& decision, size_t other) {
  return attempt(changed(found.choices, decision, other)).analysis.has_value();
}

std::vector<Obstacle> Search::tiesOf(const Attempt& found) {
  const std::vector<Sizes> domain = domainOf(found);
  std::vector<Obstacle> ties;
  std::set<std::string> fixed;
  std::set<std::string_view> seen;
  for (const Decision& decision : found.decisions) {
    if (!seen.insert(decision.key).second) continue;
    const Literal& literal = decision.literal;
    for (size_t i = 0; i < literal.readings.size(); ++i) {
      const Reading& rival = literal.readings[i];
      if (i == decision.chosen || rival.cost != decision.reading().cost) continue;
      const std::set<std::string> names = namesBetween(decision.reading(), rival);
      if (std::ranges::includes(fixed, names)) continue;
      // Sizes that must change together are not in the sample, so it cannot show them to be equal.
      if (names.size() == 1 && agreeOn(domain, decision.reading(), rival)) continue;
      work_ = 0;
      const Attempt other = repair(attempt(changed(found.choices, decision, i)), decision.key);
      if (!other.analysis && work_ <= kMaxWork) continue;
      if (other.analysis) {
        // A 1 that only broadcasts may as well be the size.
        if (literal.stated == Dims{1} && outputsOf(other) == outputsOf(found)) continue;
        // A reading that a later operator takes only at a few sizes is no rival.
        if (domainOf(other).size() + kSampled / 4 < domain.size() && !literal.keeps(i) &&
            other.demanding.size() > found.demanding.size() && !literal.keeps(decision.chosen)) {
          continue;
        }
      }
      fixed.insert(names.begin(), names.end());
      ties.push_back({names, std::format("{}: {} could be {} or {}, and both fit",
                                         walker_.site(decision.node).str(), literal.str(),
                                         literal.str(decision.chosen), literal.str(i))});
    }
  }
  return ties;
}

}  // namespace shapeprop
