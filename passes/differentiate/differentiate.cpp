#include "passes/differentiate/differentiate.h"

#include <ranges>

#include "passes/decompose/decompose.h"
#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/script_call.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

bool isGradient(const jit::Node* node) { return node->kind() == op::grad; }
bool isTensor(const jit::Value* value) {
  return value->type()->kind() == c10::TypeKind::TensorType;
}

bool mayHoldFloats(const Fact& fact) {
  if (fact.isTensor()) return !isInteger(fact.tensor().dtype) && fact.tensor().dtype != DType::Bool;
  if (fact.hasItems()) return std::ranges::any_of(fact.items(), mayHoldFloats);
  return !fact.isNumber() && !fact.isNone() && !fact.is(Fact::Kind::Str) &&
         !fact.is(Fact::Kind::Device);
}

/// Whether the result follows the elements of the operand, and not just its shape or dtype.
bool passesGradient(const jit::Node* node, size_t position) {
  const std::string_view name = node->kind().toUnqualString();
  if (name == "detach" || name == "data" || name.ends_with("_like") || name.starts_with("new_"))
    return false;
  const bool takesModel = name.ends_with("_as") || name == "to";
  return name != "size" && (!takesModel || position == 0);
}

Values membersOf(jit::Value* list, const jit::Node* user) {
  if (list->node()->kind() != prim::ListConstruct) {
    refuseExport(user,
                 "it takes a gradient through a list that is open at run time; stack its members");
  }
  return list->node()->inputs().vec();
}

class Differentiator {
 public:
  Differentiator(const Analysis& analysis, OperatorCache& operators, jit::Node* request)
      : findings_(analysis.findings),
        graph_(*analysis.program.graph),
        builder_(analysis),
        operators_(operators),
        request_(request) {}

  void run() {
    const Facts arguments = argumentsOf(request_, findings_);
    const aten::Call call(operators_.find(request_).signature, arguments, 1);
    const Values outputs = membersOf(request_->input(0), request_);
    const Values inputs = membersOf(request_->input(1), request_);
    const std::vector<jit::Node*> path = findDependents(inputs);
    {
      const InsertBefore here(request_);
      const Values seeds =
          call.given("grad_outputs") ? membersOf(request_->input(2), request_) : Values();
      for (size_t i = 0; i < outputs.size(); ++i) {
        const bool isSeeded = !seeds.empty() && !findings_.of(seeds.at(i)).isNone();
        accumulate(outputs[i], isSeeded
                                   ? graph_.insertUncheckedCast(seeds[i], c10::TensorType::get())
                                   : graph_.insert(op::ones_like, {outputs[i]}));
      }
      for (jit::Node* node : std::views::reverse(path)) propagate(node);
    }
    const jit::WithInsertPoint before(request_);
    Values results;
    for (jit::Value* input : inputs) {
      jit::Value* gradient = gradients_[input];
      if (gradient == nullptr && !call.flag("allow_unused")) {
        refuseExport(request_, "no output depends on one of its inputs; leave that input out");
      }
      results.push_back(gradient == nullptr         ? graph_.insertConstant({})
                        : call.flag("create_graph") ? gradient
                                                    : graph_.insert(op::detach, {gradient}));
    }
    request_->output()->replaceAllUsesWith(
        insertContainer(graph_, request_->output()->type(), results));
    request_->destroy();
  }

 private:
  /// The nodes of the request's block that depend on the inputs, in order.
  std::vector<jit::Node*> findDependents(const Values& inputs) {
    dependent_.insert(inputs.begin(), inputs.end());
    std::vector<jit::Node*> path;
    for (jit::Node* node : allNodes(graph_.block())) {
      if (node == request_) break;
      if (!request_->isDominatedBy(node) || !readsDependent(node)) continue;
      path.push_back(node);
      for (jit::Value* output : node->outputs()) {
        if (mayHoldFloats(findings_.of(output))) dependent_.insert(output);
      }
    }
    return path;
  }

  bool readsDependent(jit::Node* node) const {
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      if (dependent_.contains(node->input(i)) && passesGradient(node, i)) return true;
    }
    return std::ranges::any_of(node->blocks(), [&](jit::Block* block) {
      return readsDependent(block->return_node()) ||
             std::ranges::any_of(std::vector(block->nodes().begin(), block->nodes().end()),
                                 std::bind_front(&Differentiator::readsDependent, this));
    });
  }

  void accumulate(jit::Value* value, jit::Value* gradient) {
    if (!dependent_.contains(value)) return;
    if (!isTensor(value)) {
      const Values members = membersOf(value, value->uses().at(0).user);
      for (int64_t i = 0; i < std::ssize(members); ++i)
        accumulate(members[i], graph_.insert(op::__getitem__, {gradient, i}));
      return;
    }
    jit::Value* fitted = insertScript(graph_, "gradient_like", {gradient, value})[0];
    jit::Value*& total = gradients_[value];
    total = total == nullptr ? fitted : graph_.insert(op::add, {total, fitted});
  }

  /// For a list, it is made of those of the values that the list is unpacked into.
  jit::Value* gradientOf(jit::Value* result) {
    if (isTensor(result)) return gradients_[result];
    Values pieces;
    for (const jit::Use& use : result->uses()) {
      if (use.user->kind() != prim::ListUnpack || !request_->isDominatedBy(use.user)) continue;
      pieces.resize(use.user->outputs().size());
      for (jit::Value* piece : use.user->outputs()) {
        jit::Value* own = gradients_[piece];
        jit::Value*& total = pieces[piece->offset()];
        if (own != nullptr) total = total == nullptr ? own : graph_.insert(op::add, {total, own});
      }
    }
    if (std::ranges::count(pieces, nullptr) == std::ssize(pieces)) return nullptr;
    for (int64_t i = 0; i < std::ssize(pieces); ++i) {
      if (pieces[i] == nullptr)
        pieces[i] = graph_.insert(op::zeros_like, {graph_.insert(op::__getitem__, {result, i})});
    }
    return insertList(graph_, pieces);
  }

  void propagate(jit::Node* node) {
    // The node that made the list, or that takes it, sees to these.
    if (node->kind() == prim::ListUnpack ||
        (node->kind() == prim::ListConstruct && gradientOf(node->output()) == nullptr))
      return;
    Values seeds;
    for (jit::Value* output : node->outputs()) seeds.push_back(gradientOf(output));
    const auto needed = std::ssize(seeds) - std::ranges::count(seeds, nullptr);
    if (needed == 0) return;
    if (!node->blocks().empty()) {
      refuseExport(
          node, "a gradient is taken through it; decide it in the input spec, or use torch.where");
    }
    if (node->kind() == prim::unchecked_cast && isTensor(node->input()))
      return accumulate(node->input(), seeds[0]);
    const Operator& found = operators_.find(node);
    const Facts arguments = argumentsOf(node, findings_);
    const aten::Call call(found.signature, arguments, node->outputs().size());
    const Rewrite rewrite{node, found, call, findings_, builder_};
    if (node->kind() == op::einsum)
      return accumulate(node->input(1), differentiateEinsum(rewrite, seeds[0]));
    ScriptCall script{rewrite, Role::Derivative};
    script.leading = {seeds[0], node->output(0)};
    const Values results =
        found.schema != nullptr && needed == 1 && seeds[0] != nullptr ? script.insert() : Values();
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      if (!dependent_.contains(node->input(i)) || !passesGradient(node, i)) continue;
      if (i >= results.size())
        rewrite.refuse(
            "a gradient is taken through it, and it has no derivative; write it with other "
            "operators");
      accumulate(node->input(i), results[i]);
    }
  }

  const Findings& findings_;
  jit::Graph& graph_;
  Builder builder_;
  OperatorCache& operators_;
  jit::Node* request_;
  std::unordered_set<jit::Value*> dependent_;
  std::unordered_map<jit::Value*, jit::Value*> gradients_;
};

}  // namespace

void detachWithoutGradients(jit::Graph& graph) {
  static const c10::Symbol kSwitch = c10::Symbol::aten("set_grad_enabled");
  const std::vector<jit::Node*> nodes = allNodes(graph.block());
  if (std::ranges::none_of(nodes, isGradient)) return;
  std::vector<bool> modes{true};
  for (jit::Node* node : nodes) {
    if (node->kind() == kSwitch) {
      // A `with` block ends by setting the mode that it found.
      if (const auto mode = jit::constant_as<bool>(node->input())) {
        modes.push_back(*mode);
      } else if (modes.size() > 1) {
        modes.pop_back();
      } else {
        refuseExport(node, "it switches gradients by a flag; use `with torch.no_grad()`");
      }
    }
    if (modes.back() || !node->kind().is_aten()) continue;
    const c10::FunctionSchema* schema = node->maybeSchema();
    for (jit::Value* output : node->outputs()) {
      if (!isTensor(output)) continue;
      if (schema != nullptr && schema->is_mutable()) {
        refuseExport(node,
                     "it writes in place under no_grad, in a model that takes gradients; assign a "
                     "new tensor instead");
      }
      jit::Node* detach = graph.create(op::detach, {output})->insertAfter(node)->copyMetadata(node);
      output->replaceAllUsesAfterNodeWith(detach, detach->output());
    }
  }
}

bool differentiate(const Analysis& analysis, OperatorCache& operators) {
  const std::vector<jit::Node*> nodes = allNodes(analysis.program.graph->block());
  const auto request = std::ranges::find_if(nodes, isGradient);
  if (request == nodes.end()) return false;
  const SymbolMap::Guard guard(analysis.map);
  try {
    Differentiator(analysis, operators, *request).run();
  } catch (const Undecidable& error) {
    refuseExport(*request, std::string(error.what()) + "; make its flags constants");
  }
  return true;
}

}  // namespace shapeprop
