#include "passes/functionalize/storage_plan.h"

#include "passes/functionalize/alias_analysis.h"
#include "passes/functionalize/layouts.h"
#include "passes/functionalize/result_layouts.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

bool isTensor(const jit::Value* value) {
  return value->type()->kind() == c10::TypeKind::TensorType;
}

bool isTensorList(const jit::Value* value) {
  return value->type()->kind() == c10::TypeKind::ListType &&
         value->type()->containedType(0)->kind() == c10::TypeKind::TensorType;
}

/// Whether the node moves the members of a list without looking at them.
bool movesMembers(const jit::Node* node) {
  static const std::set<std::string_view> kNames{
      "ListConstruct", "ListUnpack", "__getitem__", "_set_item", "append", "insert",
      "pop",           "extend",     "add",         "add_",      "slice",  "list",
      "copy",          "len",        "reverse",     "clear",     "Delete"};
  return kNames.contains(node->kind().toUnqualString());
}

/// Whether each result is a view of a member of the list that is the last operand to hold tensors.
bool viewsMembers(jit::Node* node, const Findings& findings) {
  if (node->kind() != op::einsum)
    return node->kind() == op::meshgrid || node->kind() == op::broadcast_tensors;
  const Fact& operands = findings.at(node, 1);
  const auto rankOf = [](const Fact& fact) {
    return fact.isTensor() && fact.tensor().shape ? std::ssize(*fact.tensor().shape) : -1;
  };
  // One that keeps every dim is a permutation.
  const auto rank = rankOf(findings.of(node->output()));
  return operands.hasItems() && operands.items().size() == 1 && rank >= 0 &&
         rankOf(operands.items()[0]) == rank;
}

bool takesUsualFormat(jit::Node* node, const Findings& findings) {
  return (node->kind() != op::contiguous && node->kind() != op::is_contiguous) ||
         node->inputs().size() == 1 || findings.of(node->input(1)) == Fact(Expr(0));
}

/// Whether an element comes out the same however often the write visits it.
bool isIdempotent(const jit::Node* write) {
  const c10::Symbol kind = write->kind();
  return kind == op::fill_ || kind == op::zero_ || kind == op::relu_ || kind == op::abs_ ||
         (kind == op::clamp_ && std::ranges::none_of(write->inputs().slice(1), isTensor));
}

}  // namespace

StoragePlan::StoragePlan(const Analysis& analysis, OperatorCache& operators)
    : findings_(analysis.findings), operators_(operators) {
  jit::Graph& graph = *analysis.program.graph;
  for (jit::Value* input : graph.inputs()) {
    if (!isTensor(input)) exclude(input);
  }
  forEachNode(graph.block(), [&](jit::Node* node) { classify(node); });
}

void StoragePlan::exclude(at::ArrayRef<jit::Value*> values) {
  excluded_.insert(values.begin(), values.end());
}

void StoragePlan::flow(jit::Node* user, size_t position, jit::Value* to) {
  jit::Value* from = user->input(position);
  if (!mayHoldTensors(*from->type()) || !mayHoldTensors(*to->type())) return;
  passed_.emplace(user, position);
  sources_[to].push_back(from);
  // What is put in a list is also in each other name of that list.
  if (!isTensor(from) && !isTensor(to)) sources_[from].push_back(to);
  neighbours_[to].push_back(from);
  neighbours_[from].push_back(to);
}

bool StoragePlan::isTemporary(jit::Node* node) const {
  const c10::Symbol kind = node->kind();
  if (kind != prim::ListConstruct && kind != prim::TupleConstruct && kind != prim::DictConstruct)
    return false;
  return std::ranges::all_of(node->output()->uses(), [&](const jit::Use& use) {
    if (use.user == node->owningGraph()->return_node() || isTemporary(use.user)) return true;
    const Operator& user = operators_.find(use.user);
    const auto hasIt = [&](const std::vector<size_t>& positions) {
      return std::ranges::count(positions, use.offset) > 0;
    };
    return user.operands == aten::Operands::Tensors && !hasIt(user.writes) &&
           (std::ranges::none_of(user.aliases, hasIt) || makesCopy(use.user, findings_));
  });
}

void StoragePlan::classifyBlocks(jit::Node* node) {
  const size_t shift = node->kind() == prim::Loop ? 1 : 0;
  for (size_t i = 0; i < node->outputs().size(); ++i) {
    for (jit::Block* block : node->blocks()) {
      flow(block->return_node(), i + shift, node->output(i));
      if (shift == 0) continue;
      flow(block->return_node(), i + 1, block->inputs()[i + 1]);
      flow(node, i + 2, block->inputs()[i + 1]);
      flow(node, i + 2, node->output(i));
    }
  }
}

void StoragePlan::classifyContainer(jit::Node* node) {
  if (isTemporary(node) || node->kind() == prim::Uninitialized) return;
  const bool unpacks = node->kind() == prim::ListUnpack || node->kind() == prim::TupleUnpack;
  // The members of an input are separate tensors, like the inputs themselves.
  const bool opensInput = unpacks && node->input()->uses().size() == 1 &&
                          node->input()->node() == node->owningGraph()->param_node();
  if (opensInput || node->kind() == prim::Constant) {
    for (jit::Value* output : node->outputs()) {
      if (!isTensor(output)) exclude(output);
    }
    return;
  }
  if (!movesMembers(node)) {
    exclude(node->inputs());
    exclude(node->outputs());
    return;
  }
  const bool changesFirst = !operators_.find(node).writes.empty();
  for (size_t i = 0; i < node->inputs().size(); ++i) {
    passed_.emplace(node, i);
    for (jit::Value* output : node->outputs()) flow(node, i, output);
    if (i > 0 && changesFirst) flow(node, i, node->input(0));
  }
}

void StoragePlan::classify(jit::Node* node) {
  const c10::Symbol kind = node->kind();
  const Operator& found = operators_.find(node);
  takesGradients_ |= kind == op::grad;
  if (kind == prim::If || kind == prim::Loop) {
    classifyBlocks(node);
  } else if (found.operands == aten::Operands::Script) {
    classifyContainer(node);
  } else if (!found.writes.empty()) {
    roles_[node] = Role::Writes;
    if (kind.is_aten() && found.writes.size() == 1 && isTensor(node->input(found.writes[0])))
      return;
    for (const size_t position : found.writes) exclude(node->input(position));
    exclude(node->outputs());
  } else if (kind == op::size || kind == op::numel || kind == op::dim) {
    passed_.emplace(node, 0);
  } else if (kind == op::is_contiguous) {
    roles_[node] = Role::AsksContiguity;
    passed_.emplace(node, 0);
  } else if (viewsOrCopies(kind)) {
    const Cond isView = givesView(node, findings_);
    if (!isView.isDecided()) roles_[node] = Role::ViewsOrCopies;
    if (!isView.isFalse()) flow(node, 0, node->output());
  } else if (givesViews(node, found, findings_)) {
    flow(node, 0, node->output());
  } else if (viewsMembers(node, findings_)) {
    flow(node, kind == op::einsum ? 1 : 0, node->output());
  } else {
    for (size_t i = 0; i < std::min(found.aliases.size(), node->outputs().size()); ++i) {
      const bool aliases = !found.aliases[i].empty() && !makesCopy(node, findings_);
      if (aliases || !isTensor(node->output(i))) exclude(node->output(i));
      if (!aliases) continue;
      for (const size_t position : found.aliases[i]) exclude(node->input(position));
    }
  }
}

StoragePlan::Values StoragePlan::sourcesOf(jit::Value* value, bool repeats) const {
  Values found{value};
  std::unordered_set seen{value};
  for (size_t i = 0; i < found.size(); ++i) {
    const auto sources = sources_.find(found[i]);
    if (sources == sources_.end() || (repeats && viewsOnlyDense(found[i]->node()->kind())))
      continue;
    std::ranges::copy_if(sources->second, std::back_inserter(found),
                         [&](jit::Value* source) { return seen.insert(source).second; });
  }
  return found;
}

bool StoragePlan::canWrite(jit::Node* write, jit::Value* target) const {
  const auto isConstant = [](jit::Value* value) { return value->node()->kind() == prim::Constant; };
  if (std::ranges::any_of(sourcesOf(target), isConstant)) return false;
  const Operator& found = operators_.find(write);
  const bool isOut = found.form == Operator::Form::Out;
  if (isOut) {
    // It may resize its target.
    const Fact& before = findings_.of(target);
    const Fact& after = findings_.of(write->output(0));
    if (!before.isTensor() || !after.isTensor() || !before.tensor().shape ||
        before.tensor().shape != after.tensor().shape) {
      return false;
    }
  }
  const std::string& name = found.schema->name();
  const bool raisesIfExpanded =
      write->kind() == op::copy_ || isElementwise(isOut ? name : functionalName(name));
  return isIdempotent(write) ||
         std::ranges::none_of(sourcesOf(target, true), [&](jit::Value* source) {
           const c10::Symbol kind = source->node()->kind();
           return mayRepeatElements(source->node(), findings_) &&
                  (!raisesIfExpanded || kind == op::unfold || kind == op::as_strided);
         });
}

bool StoragePlan::includeLayout(jit::Value* tensor) {
  const auto isPlain = [&](jit::Value* value) {
    jit::Node* maker = value->node();
    // A `reshape` that is a new tensor has copied its operand.
    return isContiguous(value, Fact::none(), findings_).isTrue() ||
           (isNew(value) && viewsOrCopies(maker->kind()) && takesUsualFormat(maker, findings_));
  };
  const auto repeats = [&](jit::Value* value) {
    return mayRepeatElements(value->node(), findings_);
  };
  for (jit::Value* source : sourcesOf(tensor)) {
    if (!isNew(source) || !layouts_.emplace(source, nullptr).second || isPlain(source)) continue;
    jit::Value* model = layoutSourceOf(source, findings_);
    if (model == nullptr) return false;
    while (jit::Value* earlier = layoutSourceOf(model, findings_)) model = earlier;
    if (isPlain(model)) continue;
    layouts_[source] = model;
    if (std::ranges::any_of(sourcesOf(model, true), repeats) || !include(model) ||
        !includeLayout(model)) {
      return false;
    }
  }
  return true;
}

bool StoragePlan::include(jit::Value* tensor) {
  // A gradient is taken by the identity of a tensor, and stops at `detach`.
  if (takesGradients_) return false;
  const size_t index = classes_.size();
  if (!members_.emplace(tensor, index).second) return true;
  Values members{tensor};
  Class made{DType::Unknown, tensor->node()->owningBlock()};
  for (size_t i = 0; i < members.size(); ++i) {
    jit::Value* member = members[i];
    if (excluded_.contains(member) || (!isTensor(member) && !isTensorList(member))) return false;
    made.home = made.home->param_node()->findCommonAncestorBlockWith(member->node());
    if (const Fact& fact = findings_.of(member); isTensor(member) && !fact.is(Fact::Kind::Never)) {
      const DType dtype = fact.isTensor() ? fact.tensor().dtype : DType::Unknown;
      if (member->node()->kind() != prim::Uninitialized) {
        if (dtype == DType::Unknown || isQuantized(dtype)) return false;
        if (made.dtype != DType::Unknown && made.dtype != dtype) return false;
        made.dtype = dtype;
      }
    }
    std::ranges::copy_if(neighbours_[member], std::back_inserter(members),
                         [&](jit::Value* other) { return members_.emplace(other, index).second; });
  }
  if (made.dtype == DType::Unknown) return false;
  classes_.push_back(made);
  for (jit::Value* member : members) {
    for (const auto& [user, position] : member->uses()) {
      const Role role = roleOf(user);
      if (role == Role::Writes) {
        if (operators_.find(user).writes[0] == position && !canWrite(user, member)) return false;
      } else if (role != Role::Reads && position == 0) {
        if (!takesUsualFormat(user, findings_) || !includeLayout(member)) return false;
      }
    }
  }
  return true;
}

std::optional<size_t> StoragePlan::classOf(jit::Value* value) const {
  const auto found = members_.find(value);
  return found == members_.end() ? std::nullopt : std::optional(found->second);
}

bool StoragePlan::isNew(jit::Value* member) const {
  return isTensor(member) && !sources_.contains(member) &&
         member->node()->kind() != prim::Uninitialized;
}

jit::Value* StoragePlan::layoutOf(jit::Value* member) const {
  const auto found = layouts_.find(member);
  return found == layouts_.end() ? nullptr : found->second;
}

StoragePlan::Role StoragePlan::roleOf(jit::Node* node) const {
  const auto found = roles_.find(node);
  return found == roles_.end() ? Role::Reads : found->second;
}

}  // namespace shapeprop
