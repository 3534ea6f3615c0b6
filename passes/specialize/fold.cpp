#include "passes/specialize/fold.h"

#include "passes/source.h"
#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;
using c10::TypeKind;

/// A loop that only computes on tensors is better kept, unless it is this short.
constexpr int64_t kMaxPlainTrips = 8;
constexpr int64_t kMaxTrips = 256;
constexpr int64_t kMaxUnrolledNodes = 100000;
/// Nested loops multiply. Those that would take the graph past this stay loops.
constexpr int64_t kMaxGraphNodes = 200000;
/// A size whose expression is larger than this is cheaper to read from its tensor.
constexpr int kMaxRebuiltSize = 48;

bool isContainer(const c10::Type& type) {
  return type.kind() == TypeKind::ListType || type.kind() == TypeKind::TupleType ||
         type.kind() == TypeKind::DictType;
}

bool computesTensors(jit::Block* block) {
  return std::ranges::any_of(allNodes(block), [](jit::Node* node) {
    return node->kind().is_aten() && !node->outputs().empty() &&
           node->output(0)->type()->kind() == TypeKind::TensorType;
  });
}

/// Whether unrolling could turn a container, a dynamic call or a shape into something plain.
bool gainsFromUnrolling(jit::Node* loop, const Findings& findings) {
  const auto changesKind = [&](jit::Value* carried) {
    const Fact& fact = findings.of(carried);
    return fact.isTensor() ? !fact.tensor().shape : !fact.isNumber();
  };
  const auto usesContainer = [&](jit::Node* node) {
    const c10::Symbol kind = node->kind();
    return kind == c10::aten::__getitem__ || kind == c10::aten::append ||
           kind == prim::TupleIndex || kind == c10::aten::_set_item || kind == c10::aten::insert ||
           kind == c10::aten::pop || kind == c10::Symbol::aten("extend") ||
           kind == prim::ModuleContainerIndex;
  };
  jit::Block* body = loop->blocks()[0];
  return !computesTensors(body) || std::ranges::any_of(body->inputs(), changesKind) ||
         std::ranges::any_of(allNodes(body), usesContainer);
}

bool onlyAffectsPython(const jit::Node* node) {
  static const c10::Symbol kSetGradEnabled = c10::Symbol::aten("set_grad_enabled");
  static const c10::Symbol kRetainGrad = c10::Symbol::aten("retain_grad");
  static const c10::Symbol kAssert = c10::Symbol::aten("_assert_async");
  static const c10::Symbol kStartRange =
      c10::Symbol::fromQualString("profiler::_record_function_enter_new");
  static const c10::Symbol kEndRange =
      c10::Symbol::fromQualString("profiler::_record_function_exit");
  if (node->kind() == kStartRange) return !node->hasUses();
  return node->kind() == kEndRange || node->kind() == c10::aten::warn ||
         node->kind() == prim::Print || node->kind() == kSetGradEnabled ||
         node->kind() == kRetainGrad || node->kind() == kAssert;
}

c10::TypePtr plainType(const Fact& fact) {
  if (fact.isTensor()) return c10::TensorType::get();
  return fact.is(Kind::Int) ? c10::IntType::get() : c10::TypePtr();
}

class Folder {
 public:
  /// For each tensor and int in the containers that a branch yields: what it is after the branches
  /// have joined, and its value on one side, or null.
  using Members = std::vector<std::pair<Fact, jit::Value*>>;

  Folder(const Analysis& analysis, Builder& builder, OperatorCache& operators)
      : findings_(analysis.findings),
        graph_(*analysis.program.graph),
        builder_(builder),
        operators_(operators),
        backEnd_(analysis.backEnd.get()) {}

  /// Returns the values that it found for the members of the block's results.
  Members foldBlock(jit::Block* block) {
    const Builder::Scope scope(builder_);
    const std::vector<jit::Node*> nodes(block->nodes().begin(), block->nodes().end());
    for (jit::Value* input : block->inputs())
      foldValue(input, nodes.empty() ? block->return_node() : nodes[0]);
    if (backEnd_ != nullptr && block == graph_.block()) offerMembersOfInputs();
    for (jit::Node* node : nodes) foldNode(node);
    jit::Node* const owner = block->owningNode();
    if (owner == nullptr) rebuildContainers(block->return_node());
    Members members;
    if (owner == nullptr || owner->kind() != prim::If) return members;
    const InsertBefore here(block->return_node());
    for (size_t i = 0; i < block->outputs().size(); ++i) {
      const jit::Value* merged = owner->output(i);
      if (merged->type()->containedTypes().empty()) continue;
      findMembers(findings_.of(merged), findings_.at(block->return_node(), i), members);
    }
    return members;
  }

  Folded result;

 private:
  void foldNode(jit::Node* node) {
    if (node->kind() == prim::If && inlineDecided(node)) return;
    if (node->kind() == prim::Loop && unroll(node)) return;
    if (backEnd_ != nullptr && !backEnd_->isLoweredByUser(node) && dropIfNeedless(node)) return;
    const std::vector<jit::Value*> outputs = node->outputs().vec();
    if (node->kind() == prim::If) {
      foldBranches(node);
    } else if (node->kind() == prim::Loop) {
      foldBlock(node->blocks()[0]);
    } else if (onlyReadsContainers(node)) {
      rebuildContainers(node);
    }
    jit::Node* const next = node->next();
    for (jit::Value* output : outputs) foldValue(output, next);
    if (node->outputs().size() == 1) unpackNewList(node->output());
  }

  void offerMembersOfInputs() {
    const jit::WithInsertPoint top(graph_.block()->nodes().front());
    for (jit::Value* input : graph_.inputs()) {
      if (input->hasUses()) offerMembers(input, findings_.of(input));
    }
  }

  /// Gives a value to each tensor in a container, before anything can replace it there.
  void offerMembers(jit::Value* container, const Fact& fact) {
    if (container->type()->kind() == TypeKind::OptionalType &&
        (fact.isTensor() || !membersOf(fact).empty())) {
      container = graph_.insertUncheckedCast(container, container->type()->containedType(0));
      builder_.offer(container, fact);
    }
    const Facts items = membersOf(fact);
    if (items.empty() || !isContainer(*container->type())) return;
    const bool isDict = fact.is(Kind::Dict);
    std::vector<jit::Value*> members;
    if (isDict) {
      for (const Fact& key : fact.record().keys) {
        const c10::IValue held =
            key.is(Kind::Str) ? c10::IValue(key.text()) : key.integer().value();
        members.push_back(graph_.insert(c10::aten::__getitem__, {container, held}));
      }
    } else {
      jit::Node* unpack = fact.is(Kind::Tuple) ? graph_.createTupleUnpack(container)
                                               : graph_.createListUnpack(container, items.size());
      members = graph_.insertNode(unpack)->outputs().vec();
    }
    for (size_t i = 0; i < items.size(); ++i) {
      builder_.offer(members[i], items[i]);
      offerMembers(members[i], items[i]);
    }
  }

  /// Also yields the members of containers one by one, so that their readers can do without them.
  void foldBranches(jit::Node* node) {
    const Members first = foldBlock(node->blocks()[0]);
    const Members second = foldBlock(node->blocks()[1]);
    // `flag and True` is a branch too.
    for (jit::Value* output : node->outputs()) {
      const Fact& fact = findings_.of(output);
      if (fact.is(Kind::Bool) && fact == findings_.of(node->input()) && fits(node->input(), output))
        output->replaceAllUsesWith(node->input());
    }
    for (size_t i = 0; i < first.size(); ++i) {
      const Fact& merged = first[i].first;
      if (first[i].second == nullptr || second[i].second == nullptr) continue;
      node->blocks()[0]->registerOutput(first[i].second);
      node->blocks()[1]->registerOutput(second[i].second);
      builder_.offer(node->addOutput()->setType(plainType(merged)), merged);
    }
  }

  void findMembers(const Fact& merged, const Fact& own, Members& members) {
    if (const c10::TypePtr type = plainType(merged)) {
      const bool isNew = merged.isTensor() ? merged.id() != own.id() : !(merged == own);
      members.emplace_back(merged,
                           isNew && own.is(merged.kind()) ? builder_.build(own, type) : nullptr);
    }
    const Facts items = membersOf(merged);
    const Facts ownItems = membersOf(own);
    for (size_t i = 0; i < items.size(); ++i) {
      findMembers(items[i], ownItems.size() == items.size() ? ownItems[i] : Fact(), members);
    }
  }

  /// Replaces `value` by an earlier or a simpler one, made before `position`.
  void foldValue(jit::Value* value, jit::Node* position) {
    const Fact& fact = findings_.of(value);
    if (fact.is(Kind::Never)) return;
    jit::Value* better = builder_.find(fact);
    if (better == nullptr && value->hasUses() && isWorthBuilding(value, fact)) {
      const InsertBefore here(position);
      better = builder_.build(fact, value->type());
    }
    if (better != nullptr && better != value && fits(better, value)) {
      value->replaceAllUsesWith(better);
      replaced_.try_emplace(better, fact);
    } else {
      builder_.offer(value, fact);
    }
  }

  static bool fits(jit::Value* replacement, jit::Value* value) {
    const bool isTensor = value->type()->kind() == TypeKind::TensorType;
    return isTensor ? replacement->type()->kind() == TypeKind::TensorType
                    : c10::unshapedType(replacement->type())
                          ->isSubtypeOf(*c10::unshapedType(value->type()));
  }

  static bool isWorthBuilding(jit::Value* value, const Fact& fact) {
    if (value->node()->kind() == prim::Constant) return false;
    const auto small = [](Expr expr) {
      expr = expr.simplified();
      return expr.isConstant() ||
             (expr.dependsOnlyOnInputs() && expr.node()->size <= kMaxRebuiltSize);
    };
    if (fact.is(Kind::Int)) return small(fact.integer()) || value->node()->kind() == prim::GetAttr;
    if (fact.is(Kind::Bool)) return fact.truth().simplified().allExprs(small);
    // A container has an identity, and what it holds may change.
    return !fact.is(Kind::List) && !fact.is(Kind::Dict) && !fact.is(Kind::Tuple);
  }

  /// Whether the node would do the same with a copy of each container that it is given.
  bool onlyReadsContainers(jit::Node* node) {
    if (node->kind() == prim::ListUnpack || node->kind() == prim::TupleUnpack) return true;
    if (std::ranges::none_of(node->inputs(),
                             [](auto* input) { return isContainer(*input->type()); })) {
      return false;
    }
    const Operator& op = operators_.find(node);
    if (op.operands == aten::Operands::Tensors) return !op.opaque;
    const auto holdsNoContainer = [](jit::Value* input) {
      return std::ranges::none_of(input->type()->containedTypes(),
                                  [](auto& t) { return isContainer(*t); });
    };
    return op.rule && op.writes.empty() && std::ranges::all_of(node->inputs(), holdsNoContainer) &&
           node->kind() != c10::aten::__is__ && node->kind() != c10::aten::__isnot__;
  }

  void rebuildContainers(jit::Node* user) {
    const InsertBefore here(user);
    for (size_t i = 0; i < user->inputs().size(); ++i) {
      jit::Value* input = user->input(i);
      const Fact& fact = findings_.at(user, i);
      if (fact.isUnknown() || isUnpackedAtOnce(input, user)) continue;
      if (jit::Value* rebuilt = builder_.build(fact, input->type())) user->replaceInput(i, rebuilt);
    }
  }

  static bool isUnpackedAtOnce(jit::Value* list, jit::Node* user) {
    return user->kind() == prim::ListUnpack && user->prev() == list->node();
  }

  /// Gives a value to each tensor that `split` or the like returns in a list.
  void unpackNewList(jit::Value* list) {
    const Fact& fact = findings_.of(list);
    if (!fact.is(Kind::List) || !fact.hasItems() || !list->hasUses() ||
        !list->type()->isSubtypeOf(*c10::ListType::ofTensors()) ||
        operators_.find(list->node()).operands != aten::Operands::Tensors) {
      return;
    }
    jit::Node* unpack = graph_.createListUnpack(list, fact.items().size());
    unpack->insertAfter(list->node())->copyMetadata(list->node());
    for (size_t i = 0; i < fact.items().size(); ++i)
      builder_.offer(unpack->output(i), fact.items()[i]);
  }

  bool dropIfNeedless(jit::Node* node) {
    if (node->kind() == prim::unchecked_cast && *node->input()->type() == *node->output()->type()) {
      node->output()->replaceAllUsesWith(node->input());
      builder_.offer(node->input(), findings_.of(node->output()));
      node->destroy();
      return true;
    }
    if (!onlyAffectsPython(node) && !isDisabledAutocast(node)) {
      if (node->outputs().size() != 1 || !node->kind().is_aten()) return false;
      // Where it stands decides what autograd records.
      if (node->kind() == c10::aten::requires_grad_ && takesGradients(graph_)) return false;
      const Operator& op = operators_.find(node);
      Facts arguments;
      for (jit::Value* input : node->inputs()) arguments.push_back(factOf(input));
      const Fact& fact = findings_.of(node->output());
      if (op.schema == nullptr || !returnsOperand({op.signature, arguments, 1}, fact)) return false;
      node->output()->replaceAllUsesWith(node->input(0));
      builder_.offer(node->input(0), fact);
    }
    for (jit::Value* output : node->outputs()) {
      if (output->hasUses())
        output->replaceAllUsesWith(builder_.build(Fact::none(), output->type()));
    }
    node->destroy();
    return true;
  }

  bool isDisabledAutocast(jit::Node* node) const {
    if (node->kind() != prim::Enter && node->kind() != prim::Exit) return false;
    const Fact& manager = findings_.of(node->input());
    const RecordFact& fields = SymbolMap::instance().heap().cell(manager.id()).record();
    const auto slot = fields.find(Fact::string("_enabled"));
    return slot && fields.values[*slot] == Fact::boolean(false);
  }

  /// The fact of an operand, which this pass may just have replaced by a value of its own.
  const Fact& factOf(jit::Value* value) const {
    const auto found = replaced_.find(value);
    return found == replaced_.end() ? findings_.of(value) : found->second;
  }

  bool inlineDecided(jit::Node* node) {
    const auto survives = [&](jit::Block* block) {
      return backEnd_ != nullptr ? findings_.isCompleted(block) : findings_.isEntered(block);
    };
    const bool first = survives(node->blocks()[0]);
    if (first == survives(node->blocks()[1])) return false;
    jit::Block* kept = node->blocks()[first ? 0 : 1];
    if (computesTensors(node->blocks()[first ? 1 : 0]))
      result.removedBranches.push_back(siteOf(node));
    const std::vector<jit::Node*> nodes(kept->nodes().begin(), kept->nodes().end());
    for (jit::Node* inner : nodes) inner->moveBefore(node);
    for (size_t i = 0; i < node->outputs().size(); ++i)
      node->output(i)->replaceAllUsesWith(kept->outputs()[i]);
    for (jit::Node* inner : nodes) foldNode(inner);
    node->destroy();
    return true;
  }

  bool unroll(jit::Node* loop) {
    const auto trips = findings_.tripsOf(loop);
    jit::Block* body = loop->blocks()[0];
    if (!trips || *trips > kMaxTrips || *trips * std::ssize(allNodes(body)) > kMaxUnrolledNodes ||
        (*trips > kMaxPlainTrips && !gainsFromUnrolling(loop, findings_))) {
      return false;
    }
    if (!size_) size_ = std::ssize(allNodes(graph_.block()));
    const int64_t grown = *size_ + (*trips - 1) * std::ssize(allNodes(body));
    if (grown > std::max(*size_, kMaxGraphNodes)) return false;
    size_ = grown;
    std::vector<jit::Value*> carried = loop->inputs().slice(2).vec();
    for (int64_t trip = 0; trip < *trips; ++trip) {
      std::unordered_map<jit::Value*, jit::Value*> copies{
          {body->inputs()[0], builder_.constant(trip)}};
      for (size_t i = 0; i < carried.size(); ++i) copies[body->inputs()[i + 1]] = carried[i];
      const auto copyOf = [&](jit::Value* value) {
        return copies.contains(value) ? copies.at(value) : value;
      };
      for (jit::Node* node : body->nodes()) {
        jit::Node* copy = graph_.createClone(node, copyOf)->insertBefore(loop);
        for (size_t i = 0; i < node->outputs().size(); ++i)
          copies[node->output(i)] = copy->output(i);
      }
      std::ranges::transform(body->outputs().slice(1), carried.begin(), copyOf);
    }
    for (size_t i = 0; i < carried.size(); ++i) loop->output(i)->replaceAllUsesWith(carried[i]);
    loop->destroy();
    return result.unrolled = true;
  }

  const Findings& findings_;
  jit::Graph& graph_;
  Builder& builder_;
  OperatorCache& operators_;
  BackEnd* backEnd_;
  std::unordered_map<jit::Value*, Fact> replaced_;
  /// About how many nodes the graph has, once a loop has been unrolled.
  std::optional<int64_t> size_;
};

}  // namespace

bool returnsOperand(const aten::Call& call, const Fact& result) {
  const std::string& name = call.name();
  if (!call[0].isTensor() || !result.isTensor()) return false;
  if (call.takes("train") && name.find("dropout") != std::string::npos) {
    return call["train"] == Fact::boolean(false) || call["p"] == Fact(Real(0));
  }
  if (name == "aten::requires_grad_") return true;
  const TensorFact& operand = call.tensor(0);
  if (name == "aten::flatten" || name.starts_with("aten::atleast_"))
    return operand.shape && result.tensor().shape && operand.rank() == result.tensor().rank();
  if (name == "aten::positive" || name == "aten::real" || name == "aten::conj")
    return operand.dtype != DType::Unknown && !isComplex(operand.dtype);
  if (name == "aten::contiguous") {
    // The fact of the operand is from where it was made.
    const Heap& heap = SymbolMap::instance().heap();
    const auto mayBeOperand = [&](ObjectId id) { return heap.mayBeSameObject(id, call[0].id()); };
    return operand.layout.contiguous && result.tensor().layout.contiguous &&
           (call[0].id() == 0 ? heap.structureWrites().empty()
                              : std::ranges::none_of(heap.structureWrites(), mayBeOperand));
  }
  const bool converts = name == "aten::to" || name == "aten::type_as" || name == "aten::cpu";
  return converts && operand.dtype != DType::Unknown && operand.dtype == result.tensor().dtype &&
         (call["copy"].isNone() || call["copy"] == Fact::boolean(false)) &&
         call["memory_format"].isNone();
}

Folded fold(const Analysis& analysis, Builder& builder, OperatorCache& operators) {
  const SymbolMap::Guard guard(analysis.map);
  Folder folder(analysis, builder, operators);
  folder.foldBlock(analysis.program.graph->block());
  return std::move(folder.result);
}

}  // namespace shapeprop
