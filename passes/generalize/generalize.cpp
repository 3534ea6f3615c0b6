#include "passes/generalize/generalize.h"

#include <format>

#include "csrc/expr/parser.h"
#include "passes/generalize/rewriter.h"
#include "passes/generalize/search.h"
#include "passes/liveness.h"

namespace shapeprop {
namespace {

/// The traced sizes by the symbols' own names. The model must run at them.
Sizes checkedSizes(const Analysis& baked, const Sizes& traced) {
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

/// The cheapest other reading, and that which keeps the literal, are the ones to fear.
bool isGuess(Search& search, const Attempt& found, const Decision& decision) {
  const Literal& literal = decision.literal;
  for (size_t i = 0; i < literal.readings.size(); ++i) {
    const bool isNext =
        i == (decision.chosen == 0 ? 1 : 0) && literal.readings[i].cost < SizeReader::kFarFetched;
    if (i == decision.chosen || !(isNext || literal.keeps(i))) continue;
    if (literal.kind == Literal::Kind::Number || search.fitsToo(found, decision, i)) return true;
  }
  return false;
}

struct Account {
  std::vector<FreedLiteral> rewrites;
  std::vector<FixedSize> fixed;
  std::vector<std::string> warnings;
};

/// Lists the rewrites, and warns of each number that stays though an input size would fit too.
void describe(Search& search, Walker& walker, const Attempt& found, Account& result) {
  std::map<std::string_view, bool> guesses;
  for (const Decision& decision : found.decisions) {
    const Literal& literal = decision.literal;
    const Site& site = walker.site(decision.node);
    const auto [guess, isNew] = guesses.try_emplace(decision.key);
    if (!literal.keeps(decision.chosen)) {
      if (isNew) guess->second = isGuess(search, found, decision);
      result.rewrites.push_back({site, literal.str(), literal.str(decision.chosen), guess->second});
      continue;
    }
    for (size_t i = 0; isNew && literal.stated.size() == 1 && literal.stated[0] != 1 &&
                       i < literal.readings.size();
         ++i) {
      const Expr rival = literal.readings[i].sizes.front();
      const auto isFixed = [&](const FixedSize& each) {
        return namesIn({rival}).contains(each.name);
      };
      if (rival.isSymbol() && std::ranges::none_of(result.fixed, isFixed) &&
          search.fitsToo(found, decision, i)) {
        result.warnings.push_back(std::format("{} keeps its {}, which could also be {}", site.str(),
                                              literal.str(), literal.str(i)));
        break;
      }
    }
  }
}

/// The types of a trace have the example's sizes.
c10::TypePtr withoutSizes(const c10::TypePtr& type) {
  const auto* tensor = type->castRaw<c10::TensorType>();
  if (tensor == nullptr) return type->is_module() ? type : c10::unshapedType(type);
  return tensor->dim() ? tensor->dimensionedOnly() : type;
}

void eraseSizes(jit::Graph& graph) {
  const auto erase = [](c10::ArrayRef<jit::Value*> values) {
    for (jit::Value* value : values) value->setType(withoutSizes(value->type()));
  };
  erase(graph.inputs());
  forEachNode(graph.block(), [&](jit::Node* node) {
    erase(node->outputs());
    for (jit::Block* block : node->blocks()) erase(block->inputs());
  });
}

/// Frees what it can, and fixes the sizes that stand in the way of the others.
class Job {
 public:
  Job(const Program& program, const Request& request, Traces& traces)
      : request_(request), traces_(traces), walker_(program, traces) {}

  Generalized run(const Analysis& baked) {
    const Sizes sizes = traces_.sizes[0];
    Attempt found = Search(walker_, request_, sizes).solve();
    while (!found.analysis) {
      if (!fix(found.failure) &&
          !fix({namesIn(baked.map->pool().inputs()), found.failure.reason})) {
        throw ModelError(found.failure.reason);
      }
      checkTraces(found.failure.reason);
      found = Search(walker_, narrowed(), sizes).solve();
    }
    Search search(walker_, narrowed(), sizes);
    found = search.widen(std::move(found));
    {
      const SymbolMap::Guard guard(found.analysis->map);
      for (const Obstacle& doubt : found.doubts) fix(doubt);
      for (const Obstacle& tie : search.tiesOf(found)) fix(tie);
      describe(search, walker_, found, result_);
      LiteralRewriter rewriter(*found.analysis);
      for (const auto& [node, key, literal, chosen] : found.decisions) {
        if (!literal.keeps(chosen)) rewriter.rewrite(node, literal, chosen);
      }
    }
    const SymbolMap::Guard guard(baked.map);
    LiteralRewriter rewriter(baked);
    for (const FixedSize& each : result_.fixed)
      rewriter.fix(baked.map->pool().find(each.name).value(), each.size);
    eraseSizes(*baked.program.graph);
    Analysis proof = prove(sizes);
    return {std::move(proof), std::move(result_.rewrites), std::move(result_.fixed),
            std::move(result_.warnings)};
  }

 private:
  /// Returns whether that fixes any size that was free.
  bool fix(const Obstacle& obstacle) {
    const size_t before = result_.fixed.size();
    for (const std::string& name : obstacle.symbols) {
      const auto range = request_.domain.ranges.find(name);
      if (std::ranges::count(result_.fixed, name, &FixedSize::name) == 0 &&
          (range == request_.domain.ranges.end() || !range->second.isPoint())) {
        result_.fixed.push_back(
            {name, traces_.sizes[0].at(name), obstacle.reason, obstacle.isInherent});
      }
    }
    return result_.fixed.size() > before;
  }

  Request narrowed() const {
    Request request = request_;
    for (const FixedSize& each : result_.fixed)
      request.domain.ranges[each.name] = Range::point(each.size);
    return request;
  }

  /// A size cannot be fixed if the model was traced at another value of it.
  void checkTraces(const std::string& reason) {
    const auto isOutside = [&](const Sizes& other) {
      return std::ranges::any_of(
          result_.fixed, [&](const FixedSize& each) { return other.at(each.name) != each.size; });
    };
    if (std::ranges::any_of(traces_.sizes, isOutside)) {
      throw ModelError("no reading of the literals explains every trace: " + reason);
    }
  }

  Analysis prove(const Sizes& sizes) {
    Attempt proof = walker_.attempt(narrowed(), std::nullopt);
    if (!proof.analysis) throw ModelError(proof.failure.reason);
    if (accepts(*proof.analysis->map, sizes) == false) {
      throw ModelError("with its sizes freed, the model rejects the traced sizes");
    }
    if (!proof.analysis->map->isComplete()) {
      result_.warnings.emplace_back(
          "not all that the model demands is known, so a size may stay pinned");
    }
    for (const auto& [name, size] : sizes) {
      const auto isOne = [&](const Sizes& each) { return each.at(name) == 1; };
      if (std::ranges::all_of(traces_.sizes, isOne) && !narrowed().domain.ranges[name].isPoint()) {
        result_.warnings.push_back("'" + name +
                                   "' was traced at 1, so a 1 that stands for it may stay");
      }
    }
    return *std::move(proof.analysis);
  }

  const Request& request_;
  Traces& traces_;
  Walker walker_;
  Account result_;
};

}  // namespace

std::string FixedSize::str() const {
  return std::format("'{}' stays {}: {}{}", name, size, reason,
                     isInherent
                         ? ""
                         : "\n  Trace the model at sizes that differ from each other and from "
                           "its own numbers, or give a second trace at other sizes.");
}

Generalized generalize(const Program& program, const Request& request, const Sizes& traced,
                       const std::vector<OtherTrace>& others) {
  OperatorCache operators;
  removeDeadCode(*program.graph, operators);
  const Analysis baked = analyze(program, request);
  std::vector<Sizes> sizes{checkedSizes(baked, traced)};
  std::vector<jit::Graph*> graphs;
  for (const auto& [other, otherSizes] : others) {
    removeDeadCode(*other.graph, operators);
    sizes.push_back(checkedSizes(analyze(other, request), otherSizes));
    graphs.push_back(other.graph.get());
  }
  Traces traces{std::move(sizes), Twins(*program.graph, graphs), program.self,
                std::move(operators)};
  return Job(program, request, traces).run(baked);
}

}  // namespace shapeprop
