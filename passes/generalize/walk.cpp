#include "passes/generalize/walk.h"

#include <cstring>
#include <format>

#include "csrc/shape/example.h"
#include "csrc/shape/kernels/axes.h"
#include "passes/observer.h"
#include "passes/source.h"

namespace shapeprop {
namespace {

/// Ends a walk.
struct Pinned {};

/// The weight or the tensor constant from which a stored value is made, if there is one.
const jit::Value* weightBehind(const jit::Value* value, int depth = 0) {
  const jit::Node* node = value->node();
  if (node->kind() == prim::GetAttr || node->kind() == prim::Constant) {
    const auto constant = tensorOf(value);
    const bool isTensor = value->type()->kind() == c10::TypeKind::TensorType;
    return isTensor && (!constant || constant->dim() > 0) ? value : nullptr;
  }
  if (node->inputs().empty() || depth > 4 || !isStored(value)) return nullptr;
  return weightBehind(node->input(0), depth + 1);
}

std::string nameOf(const jit::Value* value) {
  const jit::Node* node = value->node();
  if (node->kind() == prim::GetAttr) {
    const std::string owner = nameOf(node->input());
    return (owner.empty() ? "" : owner + ".") + node->s(c10::attr::name);
  }
  // Freezing leaves an attribute's path as the name of its constant.
  const std::string name = value->debugNameBase();
  return name.starts_with("self.") ? name.substr(std::strlen("self.")) : "";
}

/// The dims of the weights. A constant that may have been made from a size explains no number.
Dims storedDims(const Program& program) {
  std::set<int64_t> dims;
  const auto notice = [&](const c10::IValue& value) {
    if (!value.isTensor() || !value.toTensor().defined() || value.toTensor().is_nested()) return;
    dims.insert(value.toTensor().sizes().begin(), value.toTensor().sizes().end());
  };
  const auto takesWeights = [](const jit::Use& use) {
    const std::string_view op = use.user->kind().toUnqualString();
    return op.find("conv") != op.npos || op.ends_with("_norm") ||
           among(op, {"linear", "embedding", "addmm"});
  };
  for (const jit::Node* node : program.graph->nodes()) {
    if (node->kind() == prim::Constant &&
        std::ranges::any_of(node->output()->uses(), takesWeights)) {
      notice(jit::toIValue(node->output()).value_or(0));
    }
  }
  if (program.self) {
    for (const c10::IValue& attribute : program.self->attributes()) notice(attribute);
  }
  return {dims.begin(), dims.end()};
}

}  // namespace

std::set<std::string> namesIn(const Dims& sizes) {
  std::set<std::string> names;
  for (const Expr size : sizes) {
    for (const Expr symbol : size.symbols()) {
      const Expr base = symbol.node()->isQuotient() ? Expr::of(symbol.node()->symbol.base) : symbol;
      if (base != symbol) names.merge(namesIn({base}));
      if (base == symbol && symbol.dependsOnlyOnInputs()) names.insert(symbol.node()->symbol.name);
    }
  }
  return names;
}

class Walker::Walk {
 public:
  Walk(Walker& walker, Attempt& attempt, bool revises)
      : walker_(walker), traces_(walker.traces_), attempt_(attempt), revises_(revises) {}

  void visit(jit::Node* node, Facts& arguments) {
    jit::Graph& graph = *walker_.program_.graph;
    // A block was compiled from source, so its literals are the author's.
    if (node->owningBlock() != graph.block()) {
      for (size_t i = 0; revises_ && i < arguments.size(); ++i) {
        if (traces_.twins.differ(node, i)) doubt(node, {});
      }
      return;
    }
    if (node == graph.nodes().front()) start();
    checkLastNode();
    attempt_.last = node;
    ++attempt_.progress.first;
    lastArguments_ = arguments;
    if (revises_ && !arguments.empty() && node->kind() != prim::GetAttr) revise(node, arguments);
  }

  void checkLastNode() {
    SymbolMap& map = SymbolMap::instance();
    const auto added = std::span(map.constraints()).subspan(checked_);
    checked_ += added.size();
    if (added.empty()) return;
    attempt_.demanding.push_back(attempt_.last);
    const auto pinned = pinnedAt(map, traces_.sizes[0]);
    if (pinned.empty()) return;
    std::string conditions;
    for (const Constraint& each : added) {
      conditions += (conditions.empty() ? "" : "; ") + each.condition.str();
    }
    attempt_.progress.second = -std::ssize(added);
    attempt_.failure = {{pinned.begin(), pinned.end()},
                        added.front().site.str() + " demands " + conditions};
    blameWeight();
    throw Pinned();
  }

 private:
  struct Pieces {
    std::map<int64_t, int64_t> endByStart;
    bool reported = false;
  };

  void start() {
    attempt_ = {.choices = std::move(attempt_.choices)};
    checked_ = 0;
    counts_.clear();
    pieces_.clear();
    reader_.emplace(traces_.sizes);
    if (!walker_.stored_) walker_.stored_ = storedDims(walker_.program_);
    reader_->notice(*walker_.stored_);
  }

  void revise(jit::Node* node, Facts& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].isTensor() && arguments[i].tensor().shape &&
          node->input(i)->node()->kind() != prim::Constant) {
        reader_->notice(arguments[i].tensor().dims());
      }
    }
    std::string_view op = node->kind().toUnqualString();
    if (op.ends_with('_') && !op.ends_with("__")) op.remove_suffix(1);
    const Step step{node, traces_.operators.find(node).schema, op, arguments, *reader_, traces_};
    // Keys are of the arguments as stated, so that one choice does not undo its neighbour.
    std::string call;
    for (size_t i = 0; i < arguments.size(); ++i) {
      std::vector<Literal> found;
      try {
        const bool isRead = findSizes(step, i, found) || findTensor(step, i, found) ||
                            findNumbers(step, i, counts_, found);
        if (!isRead && traces_.twins.differ(node, i)) doubt(node, {});
      } catch (const Undecidable&) {
        if (traces_.twins.differ(node, i)) doubt(node, {});
        doubtOfUnread(node, i);
      }
      if (!found.empty() && call.empty()) {
        for (const Fact& argument : arguments) call += " " + argument.str();
      }
      for (Literal& literal : found) decide(node, call, arguments, std::move(literal));
    }
    try {
      if (Dims counts = countsOf(step); !counts.empty()) counts_[node] = std::move(counts);
      if (among(op, {"select", "slice", "narrow"})) noticePiece(step);
      if (step.nameOf(1) == "pad") noticePadding(arguments);
    } catch (const Undecidable&) {  // NOLINT(bugprone-empty-catch): these are only hints.
    }
  }

  void decide(jit::Node* node, const std::string& call, Facts& arguments, Literal literal) {
    if (literal.readings.empty()) {
      doubt(node, literal.stated);
      return;
    }
    const Site& site = walker_.site(node);
    std::string key =
        std::format("{} {} {}.{} {}", site.op,
                    site.line > 0 ? site.location() : std::to_string(attempt_.progress.first),
                    literal.argument, literal.firstElement, literal.number);
    key += call;
    for (const Reading& reading : literal.readings) key += describe(reading.sizes);
    const auto choice = attempt_.choices.find(key);
    const size_t chosen = choice == attempt_.choices.end() ? 0 : choice->second;
    Fact& argument = arguments[literal.argument];
    argument = revised(argument, literal, literal.readings[chosen]);
    if (literal.kind == Literal::Kind::Tensor) {
      lastArguments_[literal.argument] = literal.keeps(chosen) ? argument : Fact();
      if (!literal.keeps(chosen)) counts_[node] = literal.readings[chosen].sizes;
    }
    attempt_.decisions.push_back({node, std::move(key), std::move(literal), chosen});
  }

  /// Without `sizes`, it concerns all that differ between the traces.
  void doubt(const jit::Node* node, Dims sizes) {
    std::string reason =
        " has a tensor constant of no known pattern, whose shape may be " + describe(sizes);
    if (sizes.empty()) {
      sizes = SymbolMap::instance().pool().inputs();
      std::erase_if(sizes, [&](Expr size) { return !reader_->varies(size); });
      reason = " has a constant that differs between the traces in no known way";
    }
    attempt_.doubts.push_back({namesIn(sizes), walker_.site(node).str() + reason});
  }

  void doubtOfUnread(const jit::Node* node, size_t argument) {
    for (const auto number : numbersOf(node->inputs()[argument])) {
      for (const Expr size : reader_->sizesMet()) {
        if (!number || *number < 2 || !reader_->fits(size, Samples(traces_.sizes.size(), *number)))
          continue;
        attempt_.doubts.push_back(
            {namesIn({size}),
             std::format("{}: {} could be {}, but too little is known of the operand",
                         walker_.site(node).str(), *number, size.str())});
      }
    }
  }

  void noticePadding(const Facts& arguments) {
    const Facts& amounts = arguments[1].items();
    for (size_t i = 0; i + 1 < amounts.size(); i += 2) {
      const Expr dim = arguments[0].tensor().dim(-1 - static_cast<int64_t>(i / 2));
      if (amounts[i].integer() == 0) reader_->noticePadding(dim + amounts[i + 1].integer(), dim);
    }
  }

  /// One line that takes an axis apart piece by piece is a loop over it, which the tracer unrolled.
  void noticePiece(const Step& step) {
    const auto value = [&](size_t argument) {
      const Fact& fact = step.arguments.at(argument);
      return fact.is(Fact::Kind::Int) ? reader_->valueOf(fact.integer()).value_or(-1) : -1;
    };
    if (!step.arguments[0].isTensor() || !step.arguments[1].integer().isConstant()) return;
    const Expr dim = step.arguments[0].tensor().dim(value(1)).simplified();
    if (dim.isConstant() || reader_->varies(dim)) return;
    const int64_t size = reader_->valueOf(dim).value_or(0);
    const int64_t start = value(2);
    const int64_t end =
        step.op == "select" ? start + 1 : value(3) + (step.op == "narrow" ? start : 0);
    if (start < 0 || end <= start || end > Pool::kDefaultRange.hi) return;
    const Site& site = walker_.site(step.node);
    auto& [pieces, reported] = pieces_[site.location() + " " + dim.str()];
    pieces[start] = end;
    const auto count = std::ssize(pieces);
    const int64_t first = pieces.begin()->first;
    const auto [last, reach] = *pieces.rbegin();
    const int64_t stride = count > 1 ? std::next(pieces.begin())->first - first : 0;
    const bool isRegular = last == first + stride * (count - 1) && first <= stride;
    const bool tiles = first == 0 && reach >= size &&
                       (count == 1 ? step.op == "select" && size == 1
                                   : pieces.begin()->second == last &&
                                         (step.op == "select" || reach - last <= stride));
    if (reported || !(count > 2 ? isRegular && reach + stride >= size : tiles)) return;
    reported = true;
    attempt_.doubts.push_back(
        {namesIn({dim}),
         std::format("{} takes every piece of an axis of size {}, as an unrolled loop does",
                     site.str(), dim.str())});
  }

  void blameWeight() {
    Obstacle& failure = attempt_.failure;
    for (size_t i = 0; i < lastArguments_.size(); ++i) {
      const jit::Value* weight = weightBehind(attempt_.last->input(i));
      if (weight == nullptr || !lastArguments_[i].isTensor()) continue;
      const std::string name = nameOf(weight);
      failure.reason += std::format(
          ", to fit {} {}", name.empty() ? "the tensor constant" : "the weight '" + name + "',",
          lastArguments_[i].str());
      // A frozen model has no other weights than its constants.
      failure.isInherent = !name.empty() || attempt_.last->kind() == c10::aten::linear;
      return;
    }
  }

  Walker& walker_;
  Traces& traces_;
  Attempt& attempt_;
  bool revises_;
  std::optional<SizeReader> reader_;
  Counts counts_;
  std::map<std::string, Pieces> pieces_;
  Facts lastArguments_;
  size_t checked_ = 0;
};

const Site& Walker::site(const jit::Node* node) {
  const auto known = sites_.find(node);
  return known != sites_.end() ? known->second : sites_[node] = siteOf(node);
}

Attempt Walker::attempt(const Request& request, const std::optional<Choices>& choices) {
  Attempt result{.choices = choices.value_or(Choices())};
  Walk walk(*this, result, choices.has_value());
  try {
    Analysis analysis = analyzeObserved(program_, request, std::bind_front(&Walk::visit, &walk));
    const SymbolMap::Guard guard(analysis.map);
    walk.checkLastNode();
    result.analysis = std::move(analysis);
  } catch (const Pinned&) {  // NOLINT(bugprone-empty-catch): the walk has said why.
  } catch (const ModelError& error) {
    result.progress.second = -Range::kInfinity;
    result.failure = {{}, std::string("with the sizes freed, ") + error.what()};
  }
  return result;
}

}  // namespace shapeprop
