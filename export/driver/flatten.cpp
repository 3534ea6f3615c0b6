#include "export/driver/flatten.h"

#include <format>

#include "csrc/shape/merge.h"
#include "export/driver/port_names.h"
#include "export/driver/weights.h"
#include "passes/functionalize/lists.h"
#include "passes/source.h"
#include "passes/specialize/nodes.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

using namespace onnx_side;
using Kind = Fact::Kind;

bool isList(const jit::Value* value) { return value->type()->kind() == c10::TypeKind::ListType; }

/// Two places that show one wildcard need not hold one number.
Fact withoutWildcards(const Fact& fact) {
  if (!fact.isTensor() && !fact.isNumber()) return fact;
  return mapExprs(fact, [](Expr expr) {
    const bool isVague =
        !expr.dependsOnlyOnInputs() && std::ranges::any_of(expr.symbols(), isWildcard);
    const Pool::LoopBody varying(SymbolMap::instance().pool());
    return isVague ? freshInt(expr.bounds()) : expr;
  });
}

void refuseTuples(jit::Graph& graph) {
  const auto isTuple = [](const jit::Value* value) {
    return value->type()->kind() == c10::TypeKind::TupleType;
  };
  forEachNode(graph.block(), [&](jit::Node* node) {
    if (std::ranges::any_of(node->inputs(), isTuple))
      refuseExport(node, "it needs a tuple at run time; pass its members one by one");
  });
}

class Flattener {
 public:
  Flattener(ExportGraph& source, const ExportOptions& options, Bridge& bridge)
      : source_(source),
        options_(options),
        bridge_(bridge),
        findings_(source.walk(operators_)),
        withDefaults_(source.walkWithDefaults(findings_, operators_)) {}

  Flattened run() && {
    Graph& main = model_.graphs.emplace_back();
    for (jit::Value* input : source_.graph()->inputs()) main.inputs.push_back(define(input));
    copyNodes(source_.graph()->block(), main);
    for (size_t i = 0; jit::Value* output : source_.graph()->outputs()) {
      main.outputs.push_back(values_.at(output));
      source_.outputs[i++].fact = model_[main.outputs.back()].fact;
    }
    namePorts(main);
    return std::move(result_);
  }

 private:
  ValueId add(Fact fact) {
    const ValueId id = model_.add("%");
    model_[id].fact = std::move(fact);
    return id;
  }

  ValueId define(jit::Value* value) {
    const Fact& fact = findings_.of(value);
    const bool lacksElement = isList(value) && value->node()->kind() != prim::ListConstruct &&
                              value->node()->kind() != prim::Constant &&
                              dtypeOf(fact) == DType::Unknown;
    const ValueId id = values_[value] =
        add(lacksElement ? openList(value) : withoutWildcards(fact));
    if (withDefaults_ && withDefaults_->of(value).isTensor())
      result_.withDefaults[id] = withDefaults_->of(value);
    return id;
  }

  /// A list of any length, of what this one holds anywhere on its way. That must be of one dtype.
  Fact openList(jit::Value* list) {
    std::vector<jit::Value*> reached{list};
    std::set<DType> dtypes;
    const auto note = [&](const Fact& fact) {
      for (const Fact& member : fact.hasItems() ? fact.items() : Facts{fact})
        dtypes.insert(dtypeOf(member));
    };
    const auto reach = [&](jit::Value* other) {
      if (std::ranges::count(reached, other) == 0) reached.push_back(other);
    };
    for (size_t next = 0; next < reached.size(); ++next) {
      note(findings_.of(reached[next]));
      jit::Node* maker = reached[next]->node();
      const size_t offset = reached[next]->offset();
      for (jit::Block* block : maker->blocks())
        reach(block->outputs()[offset + (maker->kind() == prim::Loop ? 1 : 0)]);
      if (maker->kind() == prim::Loop) reach(maker->input(offset + 2));
      if (maker->kind() == c10::aten::list) reach(maker->input());
      if (jit::Node* loop = maker->owningBlock()->owningNode();
          loop != nullptr && maker->kind() == prim::Param)
        reach(loop->output(offset - 1));
      for (const auto& [user, position] : reached[next]->uses()) {
        note(findings_.at(user, position));
        jit::Node* owner = user->kind() == prim::Return ? user->owningBlock()->owningNode() : user;
        if (changesList(user) && user->inputs().back()->type()->kind() != c10::TypeKind::IntType)
          note(findings_.of(user->inputs().back()));
        if (user->kind() == c10::aten::list) reach(user->output());
        if (owner == nullptr || owner->blocks().empty()) continue;
        const size_t skipped = owner->kind() == prim::If ? 0 : owner == user ? 2 : 1;
        reach(owner->output(position - skipped));
      }
    }
    dtypes.erase(DType::Unknown);
    const DType dtype = dtypes.size() == 1 ? *dtypes.begin() : DType::Unknown;
    const c10::TypePtr element = list->type()->containedType(0);
    // Nothing is ever put into it, so any dtype will do.
    const bool isEmpty = std::ranges::all_of(reached, [&](jit::Value* each) {
      return findings_.of(each).is(Kind::Never) ||
             (findings_.of(each).hasItems() && findings_.of(each).items().empty());
    });
    const Pool::LoopBody varying(SymbolMap::instance().pool());
    return ListFact::summary(
        freshSize(),
        element->kind() == c10::TypeKind::TensorType
            ? TensorFact(dtype == DType::Unknown && isEmpty ? DType::Float32 : dtype, std::nullopt)
            : unknownOfType(*list->type()).asList().element);
  }

  bool changesList(jit::Node* node) { return shapeprop::changesList(node, operators_); }

  ValueId renew(jit::Value* list) { return values_[list] = add(openList(list)); }

  void copyNodes(jit::Block* block, Graph& graph) {
    for (jit::Node* node : block->nodes()) {
      if (node->kind() == prim::Constant && addWeight(node->output())) continue;
      GraphNode copy = nodeFor(node);
      for (jit::Value* input : node->inputs()) copy.inputs.push_back(values_.at(input));
      copyBlocks(node, copy);
      for (jit::Value* output : node->outputs()) {
        if (!changesList(node) || !isList(output)) copy.outputs.push_back(define(output));
      }
      if (changesList(node)) copy.outputs.push_back(renew(node->input(0)));
      for (jit::Value* output : node->outputs()) values_.try_emplace(output, copy.outputs.back());
      graph.nodes.push_back(std::move(copy));
    }
  }

  void copyBlocks(jit::Node* node, GraphNode& copy) {
    const bool isLoop = node->kind() == prim::Loop;
    for (jit::Block* block : node->blocks()) {
      Graph& graph = model_.graphs.emplace_back();
      for (jit::Value* input : block->inputs()) graph.inputs.push_back(define(input));
      copyNodes(block, graph);
      for (jit::Value* output : block->outputs()) graph.outputs.push_back(values_.at(output));
      copy.attributes.push_back(attributeOf(model_, {isLoop                    ? "body"
                                                     : copy.attributes.empty() ? "then"
                                                                               : "else",
                                                     &graph}));
    }
  }

  GraphNode nodeFor(jit::Node* node) {
    const bool isPlain = node->kind() == prim::Constant || node->kind() == prim::ListConstruct ||
                         !node->blocks().empty();
    const Operator* op = isPlain ? nullptr : &operators_.find(node);
    FlatGraph::Operator flat{{node->kind().toQualString(), "", {}}};
    if (op != nullptr && op->schema != nullptr) flat = {op->signature, op->operands};
    std::string& name = flat.signature.name;
    if (op != nullptr && op->schema != nullptr) name = op->schema->name();
    if (changesList(node) && name.ends_with('_')) name = functionalName(name);
    const std::string& overload = flat.signature.overload;
    const std::string_view key =
        result_.graph.operators.try_emplace(overload.empty() ? name : name + "." + overload, flat)
            .first->first;
    GraphNode copy(model_.memory.get());
    copy.domain = key.substr(0, key.find("::"));
    copy.op = key.substr(key.find("::") + 2);
    copy.origin = &model_.origins.emplace_back(
        node->kind() == prim::Constant ? "" : modulePathOf(node), [node] { return siteOf(node); });
    if (!isPlain && bridge_.isLoweredByUser(node)) {
      result_.graph.ownLowerings[copy.origin] = bridge_.loweringOf(node);
    }
    return copy;
  }

  /// False for a constant that is no tensor, or whose fact holds all of it.
  bool addWeight(jit::Value* constant) {
    const Fact& fact = findings_.of(constant);
    if (!fact.isTensor()) return false;
    const at::Tensor tensor = constant->node()->t(c10::attr::value);
    const auto named = source_.weightNames.find(tensor.unsafeGetTensorImpl());
    if (named == source_.weightNames.end() && isConstant(fact.tensor())) return false;
    if (tensor.layout() != at::kStrided || tensor.is_meta() || tensor.is_nested() ||
        tensor.is_quantized() || tensor.is_complex()) {
      refuseExport(constant->uses().at(0).user,
                   "it reads a weight that is no plain tensor; make that dense and real");
    }
    const auto [entry, isNew] = weights_.try_emplace(tensor.unsafeGetTensorImpl());
    if (const ValueId twin = isNew ? findTwin(tensor) : kAbsent; twin != kAbsent) {
      entry->second = twin;
    } else if (isNew) {
      Initializer& weight = model_.main().initializers.emplace_back();
      entry->second = weight.value = add(fact);
      weight.fact = fact;
      weight.weight = weightOf(tensor);
      model_[weight.value].name =
          named == source_.weightNames.end() ? "/constant" : model_.keep(named->second);
    }
    values_[constant] = entry->second;
    return true;
  }

  /// An earlier weight with the same bytes, as when each layer holds its own copy of a mask.
  ValueId findTwin(const at::Tensor& tensor) {
    constexpr size_t kLeastBytes = 1 << 16;
    if (options_.weightsMayChange() || tensor.nbytes() < kLeastBytes || !tensor.is_cpu() ||
        !tensor.is_contiguous() || tensor.is_neg()) {
      return kAbsent;
    }
    const std::string_view bytes(static_cast<const char*>(tensor.const_data_ptr()),
                                 tensor.nbytes());
    const auto [first, isNew] = byContent_.try_emplace(
        {tensor.scalar_type(), tensor.sizes().vec(), bytes}, tensor.unsafeGetTensorImpl());
    return isNew ? kAbsent : weights_.at(first->second);
  }

  void namePorts(Graph& main) {
    std::unordered_map<ValueId, size_t> order;
    for (const void* tensor : source_.weightOrder) {
      if (!weights_.contains(tensor) ||
          !order.try_emplace(weights_.at(tensor), order.size()).second)
        continue;
      // Of twins, the first in the state dict gives the name.
      if (const auto named = source_.weightNames.find(tensor); named != source_.weightNames.end())
        model_[weights_.at(tensor)].name = model_.keep(named->second);
    }
    std::ranges::stable_sort(main.initializers, {}, [&](const Initializer& weight) {
      return order.contains(weight.value) ? order.at(weight.value) : SIZE_MAX;
    });
    ValueIds named = main.inputs;
    Names weights;
    for (const Initializer& weight : std::span(main.initializers).first(order.size())) {
      named.push_back(weight.value);
      weights.emplace_back(model_[weight.value].name);
    }
    std::tie(result_.inputNames, result_.outputNames) = source_.namePorts(options_, weights);
    for (size_t i = 0; i < named.size(); ++i) {
      if (i < result_.inputNames.size()) model_[named[i]].name = model_.keep(result_.inputNames[i]);
      if (i >= main.inputs.size() && options_.weightsMayChange())
        result_.replaceable.emplace(model_[named[i]].name);
    }
  }

  ExportGraph& source_;
  const ExportOptions& options_;
  Bridge& bridge_;
  OperatorCache operators_;
  Findings findings_;
  std::optional<Findings> withDefaults_;
  Flattened result_;
  Model& model_ = result_.graph.model;
  /// For a list that is changed, its latest version.
  std::unordered_map<const jit::Value*, ValueId> values_;
  std::unordered_map<const void*, ValueId> weights_;
  std::map<std::tuple<at::ScalarType, std::vector<int64_t>, std::string_view>, const void*>
      byContent_;
};

}  // namespace

Flattened flattenGraph(ExportGraph& source, const ExportOptions& options, Bridge& bridge) {
  refuseTuples(*source.graph());
  return Flattener(source, options, bridge).run();
}

}  // namespace shapeprop
