#include "export/lower/lower.h"

#include <algorithm>
#include <format>

#include "csrc/shape/interruption.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/merge.h"
#include "export/lower/table.h"
#include "export/simplify/simplify.h"

namespace shapeprop::onnx_side {
namespace {

using Kind = Fact::Kind;

constexpr const char* kOtherOperators =
    "write it with other operators, or use torch.onnx.register_custom_op_symbolic";

/// Why operators could not be lowered, each reason once.
class Refusals {
 public:
  void add(const GraphNode& node, const std::string& reason) {
    const std::string key =
        std::format("{}::{} {}", node.domain, node.op.substr(0, node.op.find('.')), reason);
    const auto known = std::ranges::find(entries_, key, &Entry::key);
    if (known != entries_.end()) {
      ++known->count;
    } else {
      entries_.push_back({key, node.origin->site(), reason, 1});
    }
  }

  void raise() const {
    std::string text;
    for (const auto& [key, first, reason, count] : entries_) {
      text += std::format("{}cannot export {}{}: {}", text.empty() ? "" : "\n", first.str(),
                          count > 1 ? std::format(" (the first of {} uses)", count) : "", reason);
    }
    if (!text.empty()) throw ModelError(text);
  }

 private:
  struct Entry {
    std::string key;
    Site first;
    std::string reason;
    int count;
  };

  std::vector<Entry> entries_;
};

/// What an ONNX value knows of itself that stands for a value with this fact.
Fact onnxFactOf(const Fact& fact) {
  if (fact.isTensor()) return TensorFact(fact.tensor().dtype, fact.tensor().shape);
  if (fact.isNumber()) return TensorFact(dtypeOf(fact), Dims());
  if (!fact.is(Kind::List)) return {};
  const Fact element = summarize(fact.asList());
  if (!element.isTensor()) return TensorFact(dtypeOf(element), Dims{fact.asList().length});
  return ListFact::summary(fact.asList().length, onnxFactOf(element));
}

bool isKnown(const Emitter& emit, const Fact& fact) {
  if (fact.hasItems()) {
    return std::ranges::all_of(
        fact.items(), [&](const Fact& item) { return !item.isTensor() && isKnown(emit, item); });
  }
  if (fact.is(Kind::Int)) return emit.knows(fact.integer());
  if (fact.is(Kind::Float)) return fact.real().constant().has_value();
  if (fact.is(Kind::Bool)) return fact.truth().simplified().isDecided();
  if (!fact.isTensor()) return fact.isNone() || fact.is(Kind::Str) || fact.is(Kind::Device);
  const auto integers = knownIntegers(fact.tensor());
  return isConstant(fact.tensor()) ||
         (integers && fact.tensor().rank() <= 1 && emit.knows(*integers));
}

class Lowerer {
 public:
  Lowerer(const FlatGraph& flat, LoweredGraph& result)
      : flat_(flat),
        result_(result),
        emit_(result.model),
        values_(flat.model.values.size()),
        isUsed_(flat.model.values.size()),
        isDoubtful_(flat.model.values.size()) {
    noteUses(flat.model.main());
  }

  void run() {
    const Graph& graph = flat_.model.main();
    for (const ValueId input : graph.inputs) {
      const Fact& fact = factOf(input);
      TensorFact tensor = onnxFactOf(fact).tensor();
      if (fact.is(Kind::Int)) tensor = scalarTensor(fact, DType::Int64);
      define(input, emit_.input(flat_.model[input].name, tensor));
    }
    for (const Initializer& weight : graph.initializers) {
      TensorFact tensor = weight.fact.tensor();
      tensor.layout = {};
      define(weight.value, emit_.weight(flat_.model[weight.value].name, tensor, weight.weight));
    }
    lowerNodes(graph);
    refusals_.raise();
    try {
      emit_.finish(materializeAll(graph.outputs, graph.outputs));
    } catch (const Refusal& refusal) {
      throw ModelError(std::string("cannot export the model's result: ") + refusal.what());
    }
  }

 private:
  const Fact& factOf(ValueId id) const { return flat_.model[id].fact; }
  Lowered& at(ValueId id) { return values_[static_cast<size_t>(id)]; }

  void noteUses(const Graph& graph) {
    for (const ValueId output : graph.outputs) isUsed_[static_cast<size_t>(output)] = true;
    for (const GraphNode& node : graph.nodes) {
      for (const ValueId input : node.inputs) isUsed_[static_cast<size_t>(input)] = true;
      for (const Attribute& attribute : node.attributes) noteUses(*attribute.graph);
    }
  }

  void lowerNodes(const Graph& graph) {
    for (const GraphNode& node : graph.nodes) {
      checkInterrupt();
      emit_.setOrigin(node.origin);
      const auto reason = tryToLower(node);
      if (!reason) continue;
      if (!reason->empty()) refusals_.add(node, *reason);
      for (const ValueId output : node.outputs) {
        at(output) = emit_.placeholder(onnxFactOf(factOf(output)));
        at(output).fact = factOf(output);
        isDoubtful_[static_cast<size_t>(output)] = true;
        offer(at(output));
      }
    }
  }

  /// Why it failed. That is empty if it may only lack the facts of a node that failed before it.
  std::optional<std::string> tryToLower(const GraphNode& node) {
    const bool followsFailure = std::ranges::any_of(
        node.inputs, [&](ValueId input) { return isDoubtful_[static_cast<size_t>(input)]; });
    for (const ValueId output : node.outputs)
      isDoubtful_[static_cast<size_t>(output)] = followsFailure;
    try {
      lowerNode(node);
      return std::nullopt;
    } catch (const Refusal& refusal) {
      return refusal.what();
    } catch (const Undecidable& error) {
      if (followsFailure) return "";
      const auto lacksRank = [&](ValueId input) {
        return at(input).fact.isTensor() && !at(input).fact.tensor().shape;
      };
      if (std::ranges::any_of(node.inputs, lacksRank)) {
        return "the rank of its operand is not fixed; reshape it, or squeeze only dims of 1";
      }
      return std::format("{}; fix what it depends on in the input spec, or {}", error.what(),
                         kOtherOperators);
    } catch (const Contradiction& error) {
      return std::format("its lowering cannot run ({}); {}", error.what(), kOtherOperators);
    }
  }

  void lowerNode(const GraphNode& node) {
    const auto isPrim = [&](std::string_view op) { return node.domain == "prim" && node.op == op; };
    if (isPrim("Uninitialized")) return;
    if (isPrim("ListConstruct")) return construct(node);
    const auto isAtHand = [&](ValueId id) {
      return !isUsed_[static_cast<size_t>(id)] || isKnown(emit_, factOf(id));
    };
    if (!node.outputs.empty() && !flat_.ownLowerings.contains(node.origin) &&
        std::ranges::all_of(node.outputs, isAtHand)) {
      for (const ValueId output : node.outputs) {
        if (isUsed_[static_cast<size_t>(output)]) at(output) = known(factOf(output));
      }
      return;
    }
    const Results results = isPrim("If") ? branch(node) : isPrim("Loop") ? loop(node) : apply(node);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!isUsed_[static_cast<size_t>(node.outputs[i])]) continue;
      if (i >= results.size()) throw Refusal(std::format("ONNX does not give its result {}", i));
      define(node.outputs[i], results[i]);
    }
  }

  Lowered known(const Fact& fact) {
    Lowered value;
    value.fact = fact;
    if (fact.hasItems()) {
      value.members.emplace();
      for (const Fact& item : fact.items()) value.members->push_back(known(item));
    } else if (fact.isTensor()) {
      const TensorFact& tensor = fact.tensor();
      value.tensor = isConstant(tensor)   ? emit_.constant(tensor)
                     : tensor.rank() == 0 ? emit_.scalar(soleElement(tensor), DType::Int64)
                                          : emit_.shape(knownIntegers(tensor).value());
    }
    return value;
  }

  void construct(const GraphNode& node) {
    Lowered& list = at(node.outputs[0]) = Lowered::list({});
    Facts items;
    for (const ValueId input : node.inputs) {
      items.push_back(list.members->emplace_back(at(input)).fact);
    }
    // An empty list has only its fact to say what it is a list of.
    list.fact = items.empty() ? factOf(node.outputs[0]) : Fact::list(items);
  }

  Results apply(const GraphNode& node) {
    const FlatGraph::Operator& op = flat_.operators.at(std::format("{}::{}", node.domain, node.op));
    const auto own = flat_.ownLowerings.find(node.origin);
    const TableEntry* entry = findEntry(op.operands, op.signature);
    if (own == flat_.ownLowerings.end() && (entry == nullptr || !entry->lowering)) {
      throw Refusal(std::format("it is not supported{}; {}",
                                entry == nullptr ? "" : " with these arguments", kOtherOperators));
    }
    std::vector<const Lowered*> operands;
    Facts arguments;
    for (const ValueId input : node.inputs) {
      arguments.push_back(operands.emplace_back(&at(input))->fact);
    }
    const aten::Call call(op.signature, arguments, node.outputs.size());
    // What a lowering's own shape arithmetic demands is no fact about the model.
    const SymbolMap::Scope demands(SymbolMap::instance());
    std::vector<bool> used;
    for (const ValueId output : node.outputs) used.push_back(isUsed_[static_cast<size_t>(output)]);
    const Operation operation(emit_, call, operands, resultsOf(node, op, call), std::move(used));
    return own != flat_.ownLowerings.end() ? own->second(operation) : entry->lowering(operation);
  }

  /// After a user's lowering, the operands may be known better than the analysis knew them.
  Facts resultsOf(const GraphNode& node, const FlatGraph::Operator& op, const aten::Call& call) {
    Facts results;
    for (const ValueId output : node.outputs) results.push_back(factOf(output));
    const bool lacksType =
        !results.empty() && results[0].isTensor() && results[0].tensor().dtype == DType::Unknown;
    const aten::Rule rule =
        lacksType ? aten::findRule(op.operands, call.name(), call.overload()) : aten::Rule();
    if (!rule) return results;
    const Fact result = rule(call);
    return result.is(Kind::Tuple) ? result.items() : Facts{result};
  }

  void define(ValueId id, Lowered value) {
    conform(value, factOf(id));
    if (value.fact.isTensor() && !isComplex(dtypeOf(value.fact)))
      result_.counterparts.emplace_back(id, value.tensor.id());
    at(id) = std::move(value);
  }

  /// Checks a result against its fact, and gives it that fact.
  void conform(Lowered& value, const Fact& fact) {
    if (value.members) {
      Facts items;
      for (size_t i = 0; i < value.members->size(); ++i) {
        Lowered& member = (*value.members)[i];
        const bool isPaired = fact.hasItems() && fact.items().size() == value.members->size();
        conform(member, isPaired        ? fact.items()[i]
                        : member.tensor ? Fact(TensorFact())
                                        : member.fact);
        items.push_back(member.fact);
      }
      value.fact = items.empty() ? fact : Fact::list(items);
      return;
    }
    if (!value.tensor && !isKnown(emit_, fact)) value.tensor = value.materialize(emit_);
    value.fact = fact;
    if (fact.isNumber() && value.tensor)
      value.tensor = value.tensor.to(dtypeOf(fact)).reshape(Dims());
    if (fact.isTensor()) conformTensor(value);
    offer(value);
  }

  void conformTensor(Lowered& value) {
    TensorFact proved = value.fact.tensor();
    if (!value.tensor) value.tensor = known(value.fact).tensor;
    // A user's lowering gives pairs of real numbers, which the `view_as_real` after it checks.
    if (isComplex(proved.dtype)) return;
    if (value.tensor.dtype() == DType::Unknown) {
      emit_.model()[value.tensor.id()].fact = TensorFact(proved.dtype, value.tensor.fact().shape);
    }
    if (proved.dtype != DType::Unknown) value.tensor = value.tensor.to(proved.dtype);
    const TensorFact& made = value.tensor.fact();
    const auto mayBeEqual = [](Expr a, Expr b) { return a == b || !eq(a, b).isFalse(); };
    if (proved.shape && made.shape && !std::ranges::equal(*proved.shape, *made.shape, mayBeEqual)) {
      throw Refusal(std::format("its lowering gives {} where the model gives {}; {}",
                                describe(*made.shape), describe(*proved.shape), kOtherOperators));
    }
    if (proved.dtype != DType::Unknown && proved.shape) return;
    proved.dtype = made.dtype;
    if (!proved.shape) proved.shape = made.shape;
    value.fact = std::move(proved);
  }

  /// Lets later sizes be computed from this value.
  void offer(const Lowered& value) {
    const Fact& fact = value.fact;
    if (!value.tensor) return;
    if (fact.is(Kind::Int)) emit_.learnInteger(value.tensor, fact.integer());
    if (fact.isTensor() && fact.tensor().shape && !isComplex(dtypeOf(fact)))
      emit_.learnDims(value.tensor, fact.tensor().dims());
    for (int64_t i = 0; fact.hasItems() && i < std::ssize(fact.items()); ++i) {
      const Fact& item = fact.items()[static_cast<size_t>(i)];
      if (item.is(Kind::Int) && !emit_.knows(item.integer())) {
        emit_.learnInteger(value.tensor.gather(0, emit_.size(i)), item.integer());
      }
    }
  }

  /// The values that leave a block, in the types of the variables that take them.
  Tensors materializeAll(const ValueIds& values, const ValueIds& variables) {
    Tensors tensors;
    for (size_t i = 0; i < values.size(); ++i) {
      const Fact& variable = factOf(variables[i]);
      Lowered value = at(values[i]);
      const bool isNeverRead = factOf(values[i]).is(Kind::Never) || value.fact.isUnknown();
      if (variable.is(Kind::List) && (isNeverRead || (value.members && value.members->empty()))) {
        value = Lowered::list({});
        value.fact = variable;
      } else if (isNeverRead) {
        const TensorFact type =
            variable.isTensor() ? variable.tensor() : TensorFact(dtypeOf(variable), Dims());
        Dims dims = type.shape.value_or(Dims());
        for (Expr& dim : dims) dim = emit_.knows(dim) ? dim : std::max<int64_t>(dim.bounds().lo, 0);
        value = emit_.full(emit_.shape(dims), emit_.constant(0, type.dtype));
      }
      if (dtypeOf(variable) == DType::Unknown && &values != &variables) {
        throw Refusal("a value that it gives has no single dtype; cast the values to one");
      }
      tensors.push_back(value.materialize(emit_));
      if (variable.isNumber()) tensors.back() = tensors.back().to(dtypeOf(variable));
    }
    return tensors;
  }

  Facts onnxFactsOf(const ValueIds& values) const {
    Facts facts;
    for (const ValueId id : values) facts.push_back(onnxFactOf(factOf(id)));
    return facts;
  }

  Results branch(const GraphNode& node) {
    const Lowered& condition = at(node.inputs[0]);
    const auto side = [&](size_t position) {
      return [this, &node, position] {
        const Graph& block = *node.attributes[position].graph;
        lowerNodes(block);
        emit_.setOrigin(node.origin);
        return materializeAll(block.outputs, node.outputs);
      };
    };
    return emit_.branch(condition.materialize(emit_), condition.fact.truth(), side(0), side(1),
                        onnxFactsOf(node.outputs));
  }

  Results loop(const GraphNode& node) {
    const Graph& block = *node.attributes[0].graph;
    const ValueIds variables(block.inputs.begin() + 1, block.inputs.end());
    const auto body = [&](const Tensors& arguments) {
      for (size_t i = 0; i < arguments.size(); ++i) define(block.inputs[i], arguments[i]);
      lowerNodes(block);
      emit_.setOrigin(node.origin);
      Tensors next = materializeAll({block.outputs.begin() + 1, block.outputs.end()}, variables);
      next.insert(next.begin(), at(block.outputs[0]).materialize(emit_));
      return next;
    };
    return emit_.loop(at(node.inputs[0]).materialize(emit_), at(node.inputs[1]).materialize(emit_),
                      materializeAll({node.inputs.begin() + 2, node.inputs.end()}, variables),
                      onnxFactsOf(variables), body, onnxFactsOf(node.outputs));
  }

  const FlatGraph& flat_;
  LoweredGraph& result_;
  Emitter emit_;
  std::vector<Lowered> values_;
  std::vector<bool> isUsed_;
  /// Whether the value depends on a node that could not be lowered.
  std::vector<bool> isDoubtful_;
  Refusals refusals_;
};

}  // namespace

LoweredGraph lowerToOnnx(const FlatGraph& flat, int64_t opset) {
  LoweredGraph result;
  result.model.opset = opset;
  result.model.rewritten = true;
  Lowerer(flat, result).run();
  removeDeadCode(result.model);
  return result;
}

}  // namespace shapeprop::onnx_side
