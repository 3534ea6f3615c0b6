#include "passes/differentiate/dependence.h"

#include "passes/functionalize/alias_analysis.h"

namespace shapeprop {
namespace {

bool mayHoldFloats(const Fact& fact) {
  if (fact.isTensor()) return !isInteger(fact.tensor().dtype) && fact.tensor().dtype != DType::Bool;
  if (fact.hasItems()) return std::ranges::any_of(fact.items(), mayHoldFloats);
  return !fact.isNumber() && !fact.isNone() && !fact.is(Fact::Kind::Str) &&
         !fact.is(Fact::Kind::Device);
}

bool writesOperand(const jit::Node* node) {
  const c10::FunctionSchema* schema = node->kind().is_aten() ? node->maybeSchema() : nullptr;
  return schema != nullptr && schema->is_mutable();
}

bool mayViewOperand(const jit::Node* node) {
  const c10::FunctionSchema* schema = node->kind().is_aten() ? node->maybeSchema() : nullptr;
  return schema != nullptr && !schema->returns().empty() &&
         schema->returns()[0].alias_info() != nullptr && passesGradient(node, 0);
}

/// The node of the graph's own block that is, or holds, `node`.
const jit::Node* statementOf(const jit::Node* node) {
  const jit::Node* owner = node->owningBlock()->owningNode();
  return owner == nullptr ? node : statementOf(owner);
}

bool isMadeInside(const jit::Value* value, const jit::Node* outer) {
  const jit::Node* node = value->node()->owningBlock()->owningNode();
  while (node != nullptr && node != outer) node = node->owningBlock()->owningNode();
  return node != nullptr;
}

}  // namespace

bool passesGradient(const jit::Node* node, size_t position) {
  const std::string_view name = node->kind().toUnqualString();
  if (name == "detach" || name.ends_with("_like") || name.starts_with("new_")) return false;
  const bool takesModel = name.ends_with("_as") || name == "to";
  return name != "size" && (!takesModel || position == 0);
}

bool changesContainer(const jit::Node* node) {
  return !node->inputs().empty() && !node->input(0)->type()->containedTypes().empty() &&
         writesOperand(node);
}

bool mayChange(const jit::Value* value) {
  const c10::TypeKind kind = value->type()->kind();
  if (kind != c10::TypeKind::ListType && kind != c10::TypeKind::DictType) return false;
  const jit::Node* maker = value->node();
  const bool isNew = maker->kind() == prim::ListConstruct || maker->kind() == prim::Constant ||
                     (maker->kind().is_aten() && maker->kind() != c10::aten::__getitem__ &&
                      !changesContainer(maker));
  return !isNew || std::ranges::any_of(value->uses(), [](const jit::Use& use) {
    const c10::Symbol user = use.user->kind();
    return user.is_aten() ? changesContainer(use.user) : user != prim::ListUnpack;
  });
}

Dependence::Dependence(jit::Graph& graph, const Findings& findings, Values sources,
                       const jit::Value* barrier)
    : findings_(findings),
      sources_(std::move(sources)),
      barrier_(barrier),
      dependent_(sources_.begin(), sources_.end()) {
  const auto progress = [&] { return std::pair(dependent_.size(), firstWrite_); };
  for (decltype(progress()) before; std::exchange(before, progress()) != progress();) {
    for (jit::Node* node : graph.nodes()) visit(node);
  }
}

bool Dependence::isReadBy(jit::Node* node) const {
  for (size_t i = 0; i < node->inputs().size(); ++i) {
    if (reaches(node, i)) return true;
  }
  return std::ranges::any_of(node->blocks(), [&](jit::Block* block) {
    return isReadBy(block->return_node()) ||
           std::any_of(block->nodes().begin(), block->nodes().end(),
                       std::bind_front(&Dependence::isReadBy, this));
  });
}

bool Dependence::reaches(const jit::Node* node, size_t position) const {
  const jit::Value* operand = node->input(position);
  return passesGradient(node, position) &&
         (has(operand) || (firstWrite_ != nullptr && mayHoldTensors(*operand->type()) &&
                           mayChange(operand) && !statementOf(node)->isBefore(firstWrite_)));
}

void Dependence::copy(const jit::Value* from, const jit::Value* to) {
  if (dependent_.contains(from)) dependent_.insert(to);
}

void Dependence::visit(jit::Node* node) {
  if (node->kind() == prim::Loop) return visitLoop(node);
  for (jit::Block* side : node->blocks()) {
    for (jit::Node* inner : side->nodes()) visit(inner);
    for (const jit::Value* output : node->outputs()) {
      if (reaches(side->return_node(), output->offset())) mark(output);
    }
  }
  if (!node->blocks().empty() || !isReadBy(node)) return;
  for (const jit::Value* output : node->outputs()) mark(output);
  if (changesContainer(node)) {
    if (firstWrite_ == nullptr || statementOf(node)->isBefore(firstWrite_))
      firstWrite_ = statementOf(node);
  } else if (writesOperand(node)) {
    for (const jit::Value* target = node->input(0); target != nullptr;
         target = mayViewOperand(target->node()) ? target->node()->input(0) : nullptr) {
      mark(target);
    }
  }
}

void Dependence::visitLoop(jit::Node* loop) {
  jit::Block* body = loop->blocks()[0];
  // A source that each trip makes anew is another tensor on the next.
  const bool outlivesTrips = !std::ranges::all_of(
      sources_, [&](const jit::Value* source) { return isMadeInside(source, loop); });
  const auto isDependent = [&](size_t i) {
    return reaches(loop, i + 2) || reaches(body->return_node(), i + 1);
  };
  for (size_t i = 0; outlivesTrips && i < loop->outputs().size(); ++i) {
    if (!isDependent(i)) continue;
    mark(body->inputs()[i + 1]);
    carried_.insert(body->inputs()[i + 1]);
  }
  for (jit::Node* inner : body->nodes()) visit(inner);
  for (const jit::Value* output : loop->outputs()) {
    if (isDependent(output->offset())) mark(output);
  }
}

void Dependence::mark(const jit::Value* value) {
  if (value != barrier_ && mayHoldFloats(findings_.of(value))) dependent_.insert(value);
}

}  // namespace shapeprop
