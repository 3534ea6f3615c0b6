#include "passes/specialize/aggregates.h"

#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

using Types = std::vector<c10::TypePtr>;

bool hasKind(const jit::Value* value, c10::TypeKind kind) { return value->type()->kind() == kind; }

/// The operands that a result of a branch or a loop may be a copy of.
std::vector<jit::Use> feedsOf(jit::Value* result) {
  jit::Node* node = result->node();
  const size_t shift = node->kind() == prim::Loop ? 1 : 0;
  std::vector<jit::Use> feeds;
  for (jit::Block* block : node->blocks())
    feeds.emplace_back(block->return_node(), result->offset() + shift);
  if (shift == 1) feeds.emplace_back(node, result->offset() + 2);
  return feeds;
}

jit::Value* valueAt(const jit::Use& use) { return use.user->input(use.offset); }

/// The variable of the body for a result of a loop.
jit::Value* parameterFor(jit::Value* result) {
  return result->node()->blocks()[0]->inputs()[result->offset() + 1];
}

/// Replaces an operand by its members, which come last.
void spread(const jit::Use& use, const Types& types) {
  jit::Graph& graph = *use.user->owningGraph();
  const jit::WithInsertPoint before(use.user);
  jit::Value* whole = valueAt(use);
  use.user->removeInput(use.offset);
  if (whole->node()->kind() == prim::Uninitialized) {
    for (const c10::TypePtr& type : types)
      use.user->addInput(graph.insertNode(graph.createUninitialized(type))->output());
    return;
  }
  jit::Node* unpack = hasKind(whole, c10::TypeKind::ListType)
                          ? graph.createListUnpack(whole, types.size())
                          : graph.createTupleUnpack(whole);
  for (jit::Value* member : graph.insertNode(unpack)->outputs()) use.user->addInput(member);
}

/// Replaces a result or a parameter by its members, which come last.
void gather(jit::Value* whole, const Types& types) {
  jit::Node* maker = whole->node();
  const bool isList = hasKind(whole, c10::TypeKind::ListType);
  jit::Node* again =
      maker->owningGraph()->create(isList ? prim::ListConstruct : prim::TupleConstruct);
  for (const c10::TypePtr& type : types) again->addInput(maker->addOutput()->setType(type));
  again->insertBefore(maker->kind() == prim::Param ? maker->owningBlock()->nodes().front()
                                                   : maker->next());
  whole->replaceAllUsesWith(again->output()->setType(whole->type()));
  maker->eraseOutput(whole->offset());
}

void split(jit::Value* result, const Types& types) {
  for (const jit::Use& feed : feedsOf(result)) spread(feed, types);
  if (result->node()->kind() == prim::Loop) gather(parameterFor(result), types);
  gather(result, types);
}

bool isBranchOrLoop(const jit::Node* node) {
  return node != nullptr && (node->kind() == prim::If || node->kind() == prim::Loop);
}

/// The result of a branch or a loop that this use feeds, or null.
jit::Value* resultFedBy(const jit::Use& use) {
  if (use.user->kind() == prim::Loop) return use.user->output(use.offset - 2);
  jit::Node* owner = use.user->owningBlock()->owningNode();
  if (use.user->kind() != prim::Return || !isBranchOrLoop(owner)) return nullptr;
  return owner->output(use.offset - (owner->kind() == prim::Loop ? 1 : 0));
}

/// Makes the appends that come before any other use of a new list part of its making.
bool absorbAppends(jit::Node* maker) {
  // Each user, or the branch or the loop around it.
  std::vector<jit::Node*> users;
  for (const jit::Use& use : maker->output()->uses()) {
    jit::Node*& user = users.emplace_back(use.user);
    while (user->owningBlock() != maker->owningBlock()) user = user->owningBlock()->owningNode();
  }
  std::ranges::sort(users, std::mem_fn(&jit::Node::isBefore));
  bool changed = false;
  for (jit::Node* user : users) {
    if (user->kind() != c10::aten::append || user->input(0) != maker->output() || user->hasUses())
      break;
    maker->moveBefore(user);
    maker->addInput(user->input(1));
    user->destroy();
    changed = true;
  }
  return changed;
}

/// The lists that one may be a copy of, or be copied to, by branches and loops.
struct Web {
  explicit Web(jit::Value* start) {
    const auto reach = [&](jit::Value* other) {
      if (other != nullptr && std::ranges::count(names, other) == 0) names.push_back(other);
    };
    reach(start);
    for (size_t next = 0; next < names.size(); ++next) {
      jit::Value* name = names[next];
      jit::Node* owner = name->node()->owningBlock()->owningNode();
      for (const jit::Use& use : name->uses()) reach(resultFedBy(use));
      if (isBranchOrLoop(name->node())) {
        results.push_back(name);
        for (const jit::Use& feed : feedsOf(name)) reach(valueAt(feed));
        if (name->node()->kind() == prim::Loop) reach(parameterFor(name));
      } else if (name->node()->kind() == prim::Param && owner != nullptr) {
        reach(owner->output(name->offset() - 1));
      } else if (name->node()->kind() != prim::Uninitialized) {
        sources.push_back(name);
      }
    }
  }

  std::vector<jit::Value*> names;
  std::vector<jit::Value*> results;
  std::vector<jit::Value*> sources;
};

/// The length of all the lists of the web, if it makes no difference that they are copied.
std::optional<size_t> fixedLength(const Web& web, const Findings& findings,
                                  OperatorCache& operators) {
  const auto isPureOnTensors = [&](const jit::Node* node) {
    const Operator& op = operators.find(node);
    return op.operands == aten::Operands::Tensors && !op.opaque && op.writes.empty();
  };
  const auto onlyReads = [&](const jit::Use& use) {
    const c10::Symbol kind = use.user->kind();
    return resultFedBy(use) != nullptr || kind == prim::ListUnpack || kind == c10::aten::len ||
           kind == c10::aten::__getitem__ || kind == c10::aten::list || isPureOnTensors(use.user) ||
           isOnlyReturned(use.user);
  };
  for (jit::Value* name : web.names) {
    if (!hasKind(name, c10::TypeKind::ListType) || !std::ranges::all_of(name->uses(), onlyReads))
      return std::nullopt;
  }
  std::set<size_t> lengths;
  for (jit::Value* source : web.sources) {
    const jit::Node* maker = source->node();
    const bool hasOneName = maker->kind() == prim::Param || isPureOnTensors(maker);
    if (maker->kind() == prim::ListConstruct) {
      lengths.insert(maker->inputs().size());
    } else if (hasOneName && findings.of(source).hasItems()) {
      lengths.insert(findings.of(source).items().size());
    } else {
      return std::nullopt;
    }
  }
  return lengths.size() == 1 ? std::optional(*lengths.begin()) : std::nullopt;
}

}  // namespace

bool splitTuples(jit::Graph& graph) {
  const auto givesTuple = [](const jit::Use& feed) {
    return hasKind(valueAt(feed), c10::TypeKind::TupleType);
  };
  bool changed = false;
  for (jit::Node* node : allNodes(graph.block())) {
    for (size_t i = 0; isBranchOrLoop(node) && i < node->outputs().size();) {
      jit::Value* result = node->output(i);
      if (hasKind(result, c10::TypeKind::TupleType) &&
          std::ranges::all_of(feedsOf(result), givesTuple)) {
        split(result, result->type()->containedTypes().vec());
        changed = true;
      } else {
        ++i;
      }
    }
  }
  return changed;
}

bool splitCarriedList(const Analysis& analysis, OperatorCache& operators) {
  for (jit::Node* loop : allNodes(analysis.program.graph->block())) {
    if (loop->kind() != prim::Loop) continue;
    for (jit::Value* carried : loop->outputs()) {
      if (!hasKind(carried, c10::TypeKind::ListType)) continue;
      const Web web(carried);
      bool absorbed = false;
      for (jit::Value* source : web.sources) {
        if (source->node()->kind() == prim::ListConstruct)
          absorbed |= absorbAppends(source->node());
      }
      if (const auto length = fixedLength(web, analysis.findings, operators)) {
        const Types types(*length, carried->type()->containedType(0));
        for (jit::Value* result : web.results) split(result, types);
        return true;
      }
      if (absorbed) return true;
    }
  }
  return false;
}

}  // namespace shapeprop
