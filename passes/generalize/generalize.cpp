// Each attempt walks the graph with one reading in place of each literal, and ends at the first
// node that pins a size. The search then changes the readings that lead to that node.

#include "passes/generalize/generalize.h"

#include <torch/csrc/jit/passes/shape_analysis.h>

#include <format>
#include <ranges>

#include "csrc/expr/parser.h"
#include "csrc/shape/example.h"
#include "passes/generalize/literals.h"
#include "passes/liveness.h"
#include "passes/observer.h"
#include "passes/source.h"

namespace shapeprop {
namespace {

/// The search gives up after walking this many nodes.
constexpr int64_t kMaxWork = 3000000;
/// Two readings are changed at once only among this many.
constexpr size_t kMaxPaired = 12;
constexpr int64_t kLeastTelling = 5;

/// The reading to take, by key; else the simplest.
using Choices = std::map<std::string, size_t>;

struct Decision {
  jit::Node* node = nullptr;
  /// The layers of a stack come from the same lines, and so share their decisions.
  std::string key;
  Literal literal;
  size_t chosen = 0;

  const Reading& reading() const { return literal.readings[chosen]; }
};

struct Failure {
  jit::Node* node = nullptr;
  /// Greater is nearer to success: nodes passed, and then fewer conditions at this one.
  std::pair<int64_t, int64_t> progress;
  std::string message;
};

struct Attempt {
  Choices choices;
  /// Their expressions are only valid while `analysis` lives.
  std::vector<Decision> decisions;
  std::vector<std::string> warnings;
  std::optional<Analysis> analysis;
  Failure failure;
};

std::string describe(const Literal& literal, const Dims& sizes) {
  return literal.stated.size() == 1 ? sizes.front().str() : shapeprop::describe(sizes);
}

/// One walk of the graph. It throws `Failure` at a node that pins a size.
class Walk {
 public:
  Walk(const Program& program, const Sizes& traced, Attempt& attempt, bool revises)
      : program_(program), traced_(traced), attempt_(attempt), revises_(revises) {}

  void visit(jit::Node* node, Facts& arguments) {
    // A block was compiled from source, so its literals are the author's.
    if (node->owningBlock() != program_.graph->block()) return;
    if (node == program_.graph->nodes().front()) start();
    checkLastNode();
    last_ = node;
    ++position_;
    lastArguments_ = arguments;
    if (revises_) revise(node, arguments);
  }

  void checkLastNode() {
    SymbolMap& map = SymbolMap::instance();
    const auto added = std::span(map.constraints()).subspan(checked_);
    checked_ += added.size();
    const auto pinned = added.empty() ? std::vector<std::string>() : pinnedAt(map, traced_);
    if (pinned.empty()) return;
    std::string conditions;
    for (const Constraint& each : added) {
      conditions += (conditions.empty() ? "" : "; ") + each.condition.str();
    }
    throw failure(std::format("cannot free '{}': {} demands {}\n  {}", pinned.front(),
                              added.front().site.str(), conditions, cure()),
                  std::ssize(added));
  }

  Failure failure(std::string message, int64_t conditions) const {
    return {last_, {position_, -conditions}, std::move(message)};
  }

  int64_t position() const { return position_; }

 private:
  void start() {
    attempt_.decisions.clear();
    attempt_.warnings.clear();
    position_ = 0;
    checked_ = 0;
    reader_.emplace(traced_);
    const auto noticeStored = [&](const c10::IValue& value) {
      if (!value.isTensor() || !value.toTensor().defined() || value.toTensor().is_nested()) return;
      reader_->notice(Dims(value.toTensor().sizes().begin(), value.toTensor().sizes().end()));
    };
    for (const jit::Node* node : program_.graph->nodes()) {
      if (node->kind() == prim::Constant) noticeStored(jit::toIValue(node->output()).value_or(0));
    }
    if (!program_.self) return;
    for (const c10::IValue& attribute : program_.self->attributes()) noticeStored(attribute);
  }

  void revise(jit::Node* node, Facts& arguments) {
    for (const Fact& argument : arguments) {
      if (argument.isTensor() && argument.tensor().shape) reader_->notice(argument.tensor().dims());
    }
    warnOfArithmetic(node, arguments);
    std::vector<Literal> literals;
    try {
      literals = literalsOf(node, arguments, *reader_);
    } catch (const Undecidable&) {
      attempt_.warnings.push_back(siteOf(node).str() +
                                  " keeps its literals, since too little is known of its operand");
    }
    if (literals.empty()) return;
    const Site site = siteOf(node);
    std::string call = site.op + (site.line > 0 ? site.location() : std::to_string(position_));
    for (const Fact& argument : arguments) call += " " + argument.str();
    for (Literal& literal : literals) {
      std::string key = std::format("{} {}.{}", call, literal.argument, literal.firstElement);
      for (const Reading& reading : literal.readings) key += shapeprop::describe(reading.sizes);
      const size_t chosen = attempt_.choices.contains(key) ? attempt_.choices.at(key) : 0;
      Fact& argument = arguments[literal.argument];
      argument = revised(argument, literal, literal.readings[chosen].sizes);
      attempt_.decisions.push_back({node, std::move(key), std::move(literal), chosen});
    }
  }

  /// In `x.sum(1) / 11` no shape can tell what the 11 is.
  void warnOfArithmetic(const jit::Node* node, const Facts& arguments) {
    static const std::set<std::string_view> kArithmetic{
        "add", "sub", "rsub", "mul", "div", "floor_divide", "remainder", "lt", "le", "gt", "ge"};
    if (arguments.size() < 2 || !kArithmetic.contains(node->kind().toUnqualString())) return;
    Fact number = arguments[1];
    if (number.isTensor() && number.tensor().contents && number.tensor().shape == Dims()) {
      number = Fact(number.tensor().contents->front());
    }
    const auto value = number.is(Fact::Kind::Int) ? number.integer().constant() : std::nullopt;
    if (value >= kLeastTelling && reader_->isInputSize(*value) && !reader_->isFixedSize(*value)) {
      attempt_.warnings.push_back(std::format(
          "{} keeps its operand {}, which is also a traced size", siteOf(node).str(), *value));
    }
  }

  std::string cure() const {
    for (size_t i = 0; i < lastArguments_.size(); ++i) {
      const Fact& operand = lastArguments_[i];
      if (operand.isTensor() && operand.tensor().shape && operand.tensor().rank() > 0 &&
          isStored(last_->input(i))) {
        return std::format(
            "Its operand {} is a tensor constant or a weight. If that was made from a size, make "
            "it with torch operators from x.size(), and trace again. Else give the dim as a "
            "number.",
            operand.str());
      }
    }
    return "If the model computes that with int() or len(), use x.size() instead, and trace "
           "again. Else state it in the input specs.";
  }

  const Program& program_;
  const Sizes& traced_;
  Attempt& attempt_;
  bool revises_;
  std::optional<SizeReader> reader_;
  jit::Node* last_ = nullptr;
  Facts lastArguments_;
  int64_t position_ = 0;
  size_t checked_ = 0;
};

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

class Search {
 public:
  Search(const Program& program, const Request& request, const Sizes& traced)
      : program_(program), request_(request), traced_(traced) {}

  Attempt attempt(Choices choices, bool revises = true) {
    Attempt result{std::move(choices), {}, {}, {}, {}};
    Walk walk(program_, traced_, result, revises);
    try {
      Analysis analysis = analyzeObserved(program_, request_, std::bind_front(&Walk::visit, &walk));
      const SymbolMap::Guard guard(analysis.map);
      walk.checkLastNode();
      result.analysis = std::move(analysis);
    } catch (const Failure& failure) {
      result.failure = failure;
    } catch (const ModelError& error) {
      result.failure =
          walk.failure(std::string("with its sizes freed, ") + error.what(), Range::kInfinity);
    }
    work_ += walk.position();
    return result;
  }

  /// Changes readings, other than `settled`, for as long as that takes the walk further.
  Attempt repair(Attempt current, const std::string& settled = {}) {
    while (!current.analysis) {
      std::optional<Attempt> better = improve(current, settled);
      if (!better) break;
      current = std::move(*better);
    }
    return current;
  }

  /// Whether the graph is as consistent with another reading of one literal.
  bool fitsToo(const Attempt& found, const Decision& decision, size_t other) {
    if (work_ > kMaxWork) throw ModelError("there are too many readings of the literals to try");
    Choices choices = found.choices;
    choices[decision.key] = other;
    return repair(attempt(std::move(choices)), decision.key).analysis.has_value();
  }

 private:
  struct Move {
    std::string key;
    size_t reading = 0;
    int cost = 0;
  };

  /// Once a reading is `settled`, the question is only whether an equally simple whole exists.
  static std::vector<Move> movesFrom(const Attempt& current, const std::string& settled) {
    const auto suspects = nodesLeadingTo(current.failure.node);
    std::set<std::string> seen{settled};
    std::vector<Move> moves;
    for (const Decision& decision : current.decisions | std::views::reverse) {
      if (!suspects.contains(decision.node) || !seen.insert(decision.key).second) continue;
      for (size_t i = 0; i < decision.literal.readings.size(); ++i) {
        const int cost = decision.literal.readings[i].cost;
        if (i != decision.chosen && (settled.empty() || cost <= decision.reading().cost)) {
          moves.push_back({decision.key, i, cost});
        }
      }
    }
    std::ranges::stable_sort(moves, {}, &Move::cost);
    return moves;
  }

  std::optional<Attempt> improve(const Attempt& current, const std::string& settled) {
    if (current.failure.node == nullptr) return std::nullopt;
    const std::vector<Move> moves = movesFrom(current, settled);
    std::vector<std::pair<size_t, size_t>> steps;
    for (size_t i = 0; i < moves.size(); ++i) steps.emplace_back(i, i);
    for (size_t i = 0; i < std::min(moves.size(), kMaxPaired); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (moves[i].key != moves[j].key) steps.emplace_back(i, j);
      }
    }
    // Two likely changes go before one that is far-fetched.
    std::ranges::stable_partition(
        steps, [&](auto step) { return moves[step.first].cost < SizeReader::kFarFetched; });
    for (const auto& [first, second] : steps) {
      if (work_ > kMaxWork) throw ModelError(current.failure.message);
      Choices choices = current.choices;
      for (const size_t index : {first, second}) choices[moves[index].key] = moves[index].reading;
      Attempt next = attempt(std::move(choices));
      if (next.analysis || next.failure.progress > current.failure.progress) return next;
    }
    return std::nullopt;
  }

  const Program& program_;
  const Request& request_;
  const Sizes& traced_;
  int64_t work_ = 0;
};

/// Refuses a tie, and warns of a number that stays only because nothing speaks against it.
void examineRivals(Search& search, Attempt& found, const Sizes& traced) {
  std::set<std::string> seen;
  for (const Decision& decision : found.decisions) {
    if (!seen.insert(decision.key).second) continue;
    const auto& [argument, element, stated, readings] = decision.literal;
    const auto text = [&](const Dims& sizes) { return describe(decision.literal, sizes); };
    bool doubtful = decision.reading().sizes == stated && stated.size() == 1;
    for (size_t i = 0; i < readings.size(); ++i) {
      if (i == decision.chosen) continue;
      if (readings[i].cost == decision.reading().cost && search.fitsToo(found, decision, i)) {
        throw ModelError(std::format(
            "{}: {} could be {} or {}, and both fit\n  Trace the model at sizes that differ from "
            "each other and from its own numbers, such as large primes.",
            siteOf(decision.node).str(), text(stated), text(decision.reading().sizes),
            text(readings[i].sizes)));
      }
      const Expr rival = readings[i].sizes.front();
      const bool likely = rival.isSymbol() ? evaluate(rival, valuationOf(traced)) > 1
                                           : readings[i].cost == SizeReader::kFarFetched;
      if (doubtful && likely && search.fitsToo(found, decision, i)) {
        found.warnings.push_back(std::format("{} keeps its {}, which could also be {}",
                                             siteOf(decision.node).str(), text(stated),
                                             rival.str()));
        doubtful = false;
      }
    }
  }
}

/// The traced sizes by the symbols' own names. The model must run at them.
Sizes checkedSizes(const Program& program, const Request& request, const Sizes& traced) {
  const Analysis baked = analyze(program, request);
  Sizes sizes;
  for (const auto& [name, size] : traced) {
    sizes[knownSymbols(baked.map->pool())(name).node()->symbol.name] = size;
  }
  for (const Expr symbol : baked.map->pool().inputs()) {
    const std::string& name = symbol.node()->symbol.name;
    if (!sizes.contains(name)) throw UsageError("the traced size of '" + name + "' is not given");
  }
  if (accepts(*baked.map, sizes) != false) return sizes;
  std::string needs;
  for (const Requirement& each : requirementsOf(*baked.map)) needs += "\n  " + each.condition;
  throw ModelError("the traced sizes lie outside the domain, or the model rejects them" + needs);
}

std::vector<FreedLiteral> rewrite(const Attempt& found) {
  const SymbolMap::Guard guard(found.analysis->map);
  LiteralRewriter rewriter(*found.analysis);
  std::vector<FreedLiteral> rewrites;
  for (const Decision& decision : found.decisions) {
    const Literal& literal = decision.literal;
    const Dims& sizes = decision.reading().sizes;
    if (sizes == literal.stated) continue;
    rewriter.rewrite(decision.node, literal, sizes);
    rewrites.push_back(
        {siteOf(decision.node), describe(literal, literal.stated), describe(literal, sizes)});
  }
  return rewrites;
}

}  // namespace

Generalized generalize(const Program& program, const Request& request, const Sizes& traced) {
  OperatorCache operators;
  removeDeadCode(*program.graph, operators);
  const Sizes sizes = checkedSizes(program, request, traced);
  Search search(program, request, sizes);
  Attempt found = search.repair(search.attempt({}));
  if (!found.analysis) throw ModelError(found.failure.message);
  examineRivals(search, found, sizes);
  std::vector<FreedLiteral> rewrites = rewrite(found);
  jit::EraseShapeInformation(program.graph);

  Attempt proof = search.attempt({}, false);
  if (!proof.analysis) throw ModelError(proof.failure.message);
  if (accepts(*proof.analysis->map, sizes) == false) {
    throw ModelError("with its sizes freed, the model rejects the traced sizes");
  }
  if (!proof.analysis->map->isComplete()) {
    found.warnings.emplace_back(
        "not all that the model demands is known, so a size may stay pinned");
  }
  for (const auto& [name, size] : sizes) {
    if (size != 1) continue;
    found.warnings.push_back("'" + name + "' was traced at 1, so a 1 that stands for it may stay");
  }
  return {*std::move(proof.analysis), std::move(rewrites), std::move(found.warnings)};
}

}  // namespace shapeprop
