#include "passes/functionalize/storage_model.h"

#include "passes/functionalize/layouts.h"
#include "passes/scripts/scripts.h"
#include "passes/specialize/builder.h"
#include "passes/specialize/variables.h"

namespace shapeprop {
namespace {

using Role = StoragePlan::Role;

class StorageModel {
 public:
  StorageModel(jit::Graph& graph, const StoragePlan& plan, OperatorCache& operators)
      : graph_(graph), plan_(plan), operators_(operators), buffers_(plan.classes().size()) {
    // Asked now, since reads add uses.
    forEachNode(graph.block(), [&](jit::Node* node) {
      if (plan.isTemporary(node)) temporaries_.insert(node);
    });
  }

  void walk(jit::Block* block) {
    const std::vector<jit::Node*> nodes(block->nodes().begin(), block->nodes().end());
    {
      const InsertBefore here(block->param_node()->next());
      for (size_t i = 0; i < buffers_.size(); ++i) {
        const auto& [dtype, home] = plan_.classes()[i];
        if (home != block) continue;
        buffers_[i] = call("empty_buffer", {graph_.insertConstant(static_cast<int64_t>(dtype))});
      }
      for (jit::Value* input : block->inputs()) define(input);
    }
    for (jit::Node* node : nodes) rewrite(node);
    replaceOperands(block->return_node());
  }

 private:
  jit::Value* call(const std::string& script, at::ArrayRef<jit::Value*> arguments) {
    return insertScript(graph_, script, arguments)[0];
  }

  jit::Value*& bufferOf(jit::Value* member) { return buffers_[plan_.classOf(member).value()]; }

  jit::Value* positionsOf(jit::Value* member) const {
    const auto found = positions_.find(member);
    return found == positions_.end() ? member : found->second;
  }

  /// Calls a script that takes the buffer first, and gives the new buffer and the positions.
  void allocate(jit::Value* member, const std::string& script, std::vector<jit::Value*> arguments) {
    arguments.insert(arguments.begin(), bufferOf(member));
    const Values results = insertScript(graph_, script, arguments);
    bufferOf(member) = results[0];
    positions_[member] = results[1];
  }

  void define(jit::Value* value) {
    if (!plan_.classOf(value)) return;
    if (!plan_.isNew(value)) {
      value->setType(c10::unshapedType(value->type()));
    } else if (jit::Value* model = plan_.layoutOf(value)) {
      allocate(value, "allocate_like", {value, positionsOf(model)});
    } else {
      allocate(value, "allocate", {value});
    }
  }

  jit::Value* read(jit::Value* value) {
    if (plan_.classOf(value)) {
      const bool isList = value->type()->kind() == c10::TypeKind::ListType;
      return call(isList ? "load_each" : "load", {bufferOf(value), positionsOf(value)});
    }
    if (!holdsMembers(value)) return value;
    jit::Node* copy = graph_.createClone(value->node(), std::bind_front(&StorageModel::read, this));
    return graph_.insertNode(copy)->output();
  }

  bool holdsMembers(jit::Value* value) const {
    return temporaries_.contains(value->node()) &&
           std::ranges::any_of(value->node()->inputs(), [&](jit::Value* part) {
             return plan_.classOf(part) || holdsMembers(part);
           });
  }

  void replaceOperands(jit::Node* node) {
    const InsertBefore here(node);
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      jit::Value* operand = node->input(i);
      node->replaceInput(i, plan_.passesOn(node, i) ? positionsOf(operand) : read(operand));
    }
  }

  /// The member that the node writes, or null.
  jit::Value* targetOf(jit::Node* node) {
    if (plan_.roleOf(node) != Role::Writes) return nullptr;
    jit::Value* target = node->input(operators_.find(node).writes[0]);
    return plan_.classOf(target) ? target : nullptr;
  }

  /// The buffers that exist before `node`, and that its blocks change.
  std::vector<Variable> changedInside(jit::Node* node) {
    std::set<size_t> changed;
    for (jit::Block* block : node->blocks()) {
      forEachNode(block, [&](jit::Node* inner) {
        if (jit::Value* target = targetOf(inner)) changed.insert(plan_.classOf(target).value());
        for (jit::Value* output : inner->outputs()) {
          const auto index = plan_.classOf(output);
          if (index && (plan_.isNew(output) || plan_.roleOf(inner) == Role::ViewsOrCopies))
            changed.insert(*index);
        }
      });
    }
    std::vector<Variable> variables;
    for (const size_t index : changed) {
      jit::Block* home = plan_.classes()[index].home;
      if (home->param_node()->findCommonAncestorBlockWith(node) == home)
        variables.push_back({&buffers_[index], c10::TensorType::get()});
    }
    return variables;
  }

  void rewrite(jit::Node* node) {
    // Its readers make it again, from the elements as they are then.
    if (temporaries_.contains(node)) return;
    const std::vector<jit::Value*> operands = node->inputs().vec();
    jit::Value* target = targetOf(node);
    replaceOperands(node);
    threadThrough(node, changedInside(node), std::bind_front(&StorageModel::walk, this));

    jit::Node* next = node->next();
    const jit::WithInsertPoint after(next);
    for (jit::Value* output : node->outputs()) define(output);
    const Role role = plan_.roleOf(node);
    if (target != nullptr) {
      jit::Value* values = node->input(operators_.find(node).writes[0]);
      bufferOf(target) = call("put_at", {bufferOf(target), positionsOf(target), values});
    } else if (role == Role::ViewsOrCopies && plan_.classOf(operands[0])) {
      const char* test = viewsOnlyDense(node->kind()) ? "are_consecutive" : "are_strided";
      allocate(node->output(), "view_or_copy", {node->output(), call(test, {node->output()})});
    } else if (role == Role::AsksContiguity && plan_.classOf(operands[0])) {
      jit::Value* answer = call("are_consecutive", {node->input(0)});
      node->output()->replaceAllUsesWith(graph_.insert(c10::aten::Bool, {answer}));
    }
    for (jit::Node* made = node->next(); made != next; made = made->next())
      made->copyMetadata(node);
  }

  jit::Graph& graph_;
  const StoragePlan& plan_;
  OperatorCache& operators_;
  std::unordered_set<jit::Node*> temporaries_;
  /// The latest buffer of each class.
  std::vector<jit::Value*> buffers_;
  /// Any other member now is its own positions.
  std::unordered_map<jit::Value*, jit::Value*> positions_;
};

}  // namespace

void modelStorage(jit::Graph& graph, const StoragePlan& plan, OperatorCache& operators) {
  StorageModel(graph, plan, operators).walk(graph.block());
}

}  // namespace shapeprop
