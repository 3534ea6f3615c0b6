#include "passes/specialize/branches.h"

#include <format>

#include "passes/scripts/scripts.h"
#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/rewrite.h"

namespace shapeprop {
namespace {

constexpr size_t kMaxCopiedNodes = 2000;

/// Whether some tensor in it has no one rank, which includes one that may be None.
bool lacksRank(const Fact& fact) {
  if (fact.is(Fact::Kind::Optional) && fact.inner().isTensor()) return true;
  if (fact.is(Fact::Kind::List) && !fact.hasItems()) return lacksRank(fact.asList().element);
  return fact.isTensor() ? !fact.tensor().shape : std::ranges::any_of(membersOf(fact), lacksRank);
}

bool lacksDtype(const Fact& fact) {
  if (fact.is(Fact::Kind::List) && !fact.hasItems()) return lacksDtype(fact.asList().element);
  return fact.isTensor() ? fact.tensor().dtype == DType::Unknown
                         : std::ranges::any_of(membersOf(fact), lacksDtype);
}

/// A file holds no strings, so one that a branch picks is as open as a rank.
bool lacksText(const Fact& fact) { return fact.isUnknown(); }

/// One of the three above.
using Lacks = bool (*)(const Fact&);

/// The node of `block` that is, or holds, `node`.
jit::Node* statementOf(jit::Node* node, const jit::Block* block) {
  while (node->owningBlock() != block) node = node->owningBlock()->owningNode();
  return node;
}

/// The nodes of `block` that read the `open` values, or what is made from them and lacks the same.
std::unordered_set<jit::Node*> readersOfOpen(std::vector<jit::Value*> open, Lacks lacks,
                                             const jit::Block* block, const Findings& findings) {
  std::unordered_set<jit::Node*> readers;
  while (!open.empty()) {
    const jit::Value* value = open.back();
    open.pop_back();
    for (const jit::Use& use : value->uses()) {
      jit::Node* reader = statementOf(use.user, block);
      if (!readers.insert(reader).second) continue;
      std::ranges::copy_if(reader->outputs(), std::back_inserter(open),
                           [&](jit::Value* result) { return lacks(findings.of(result)); });
    }
  }
  return readers;
}

/// Whether the operator's lowering may need the rank of its operand.
bool needsRank(const jit::Node* node) {
  static const std::set<std::string_view> kNames{
      "t",          "transpose",  "swapaxes",   "movedim", "numpy_T", "mT",      "flatten",
      "unflatten",  "ravel",      "unfold",     "tile",    "hstack",  "vstack",  "diagonal",
      "atleast_1d", "atleast_2d", "atleast_3d", "diag",    "median",  "nonzero", "index_put_"};
  if (!node->kind().is_aten() || node->kind() == c10::aten::size) return false;
  const c10::FunctionSchema* schema = node->maybeSchema();
  return kNames.contains(node->kind().toUnqualString()) ||
         (schema != nullptr && node->kind() != c10::aten::unsqueeze &&
          (schema->argumentIndexWithName("dim") || schema->argumentIndexWithName("dims")));
}

/// The last node that computes on a tensor whose rank, or dtype, the branch has lost; else the
/// branch itself.
jit::Node* lastReaderOfOpen(jit::Node* branch, Lacks lacks, const Findings& findings) {
  std::vector<jit::Value*> open;
  for (size_t i = 0; i < branch->outputs().size(); ++i) {
    const auto hasIt = [&](jit::Block* side) { return !lacks(findings.of(side->outputs()[i])); };
    const Fact& merged = findings.of(branch->output(i));
    const bool isText = branch->output(i)->type()->kind() == c10::TypeKind::StringType;
    if ((isText || merged.isTensor() || merged.is(Fact::Kind::Optional)) && lacks(merged) &&
        std::ranges::all_of(branch->blocks(), hasIt)) {
      open.push_back(branch->output(i));
    }
  }
  jit::Node* last = branch;
  for (jit::Node* reader : readersOfOpen(open, lacks, branch->owningBlock(), findings)) {
    const bool computes = reader->kind().is_aten() || !reader->blocks().empty();
    if (computes && reader->isAfter(last)) last = reader;
  }
  return last;
}

void copyIntoSides(jit::Node* branch, const std::vector<jit::Node*>& tail) {
  jit::Graph& graph = *branch->owningGraph();
  std::vector<jit::Value*> needed;
  const auto isLater = [&](const jit::Use& use) { return use.user->isDominatedBy(tail.back()); };
  for (jit::Node* node : tail) {
    std::ranges::copy_if(node->outputs(), std::back_inserter(needed), [&](jit::Value* value) {
      return std::ranges::any_of(value->uses(), isLater);
    });
  }
  for (jit::Block* side : branch->blocks()) {
    const jit::WithInsertPoint before(branch);
    std::unordered_map<jit::Value*, jit::Value*> copies{
        {branch->input(), graph.insertConstant(side == branch->blocks()[0])}};
    const auto copyOf = [&](jit::Value* value) {
      return copies.contains(value) ? copies.at(value) : value;
    };
    for (jit::Value* output : branch->outputs())
      copies[output] = copyOf(side->outputs()[output->offset()]);
    for (jit::Node* node : tail) {
      jit::Node* copy = side->appendNode(graph.createClone(node, copyOf));
      for (jit::Value* output : node->outputs()) copies[output] = copy->output(output->offset());
    }
    for (jit::Value* value : needed) side->registerOutput(copies.at(value));
  }
  for (jit::Value* value : needed)
    value->replaceAllUsesWith(branch->addOutput()->setType(value->type()));
  std::for_each(tail.rbegin(), tail.rend(), std::mem_fn(&jit::Node::destroy));
}

/// An argument such as `is_causal` that is only known at run time, or null.
jit::Value* openFlag(jit::Node* node, const Operator& op, const Findings& findings) {
  if (op.schema == nullptr || op.opaque || op.operands != aten::Operands::Tensors) return nullptr;
  const auto optionalFlag = c10::OptionalType::create(c10::BoolType::get());
  // A first argument is an operand, as in `torch.tensor(flag)`.
  for (size_t i = 1; i < std::min(node->inputs().size(), op.schema->arguments().size()); ++i) {
    jit::Value* flag = node->input(i);
    const Fact& fact = findings.of(flag);
    const bool takesFlag = op.schema->arguments()[i].type()->isSubtypeOf(*optionalFlag);
    if (takesFlag && fact.is(Fact::Kind::Bool) && !fact.truth().isDecided() &&
        flag->type()->kind() == c10::TypeKind::BoolType && flag->node()->kind() != prim::Constant) {
      return flag;
    }
  }
  return nullptr;
}

}  // namespace

bool branchOnFlags(const Analysis& analysis, OperatorCache& operators) {
  jit::Graph& graph = *analysis.program.graph;
  bool changed = false;
  for (jit::Node* node : allNodes(graph.block())) {
    jit::Value* flag = openFlag(node, operators.find(node), analysis.findings);
    if (flag == nullptr) continue;
    jit::Node* branch = graph.create(prim::If, {flag}, 0)->insertBefore(node)->copyMetadata(node);
    branch->addBlock();
    branch->addBlock();
    copyIntoSides(branch, {node});
    changed = true;
  }
  return changed;
}

bool branchOnSqueezes(const Analysis& analysis, OperatorCache& operators) {
  return rewriteNodes(analysis, operators, [](const Rewrite& rewrite) {
    jit::Node* node = rewrite.node;
    if (node->kind() != c10::aten::squeeze || !lacksRank(rewrite.result())) return Values();
    const int64_t rank = rewrite.call.tensor(0).rank();
    const auto readers =
        readersOfOpen({node->output()}, lacksRank, node->owningBlock(), rewrite.findings);
    if (std::ranges::none_of(readers, needsRank)) return Values();
    const Axes axes = rewrite.call.takes("dim") ? rewrite.call.axes("dim") : allAxes(rank);
    jit::Graph& graph = rewrite.graph();
    return insertScript(graph, "squeeze_by_branches", {node->input(0), graph.insertConstant(axes)});
  });
}

bool yieldChangedContainers(jit::Graph& graph) {
  bool changed = false;
  forEachNode(graph.block(), [&](jit::Node* branch) {
    if (branch->kind() != prim::If) return;
    const auto yield = [&](jit::Node* write) {
      if (write->kind() != c10::aten::_set_item) return;
      jit::Value* container = write->input(0);
      const auto isLater = [&](const jit::Use& use) { return use.user->isDominatedBy(branch); };
      if (std::ranges::none_of(container->uses(), isLater)) return;
      jit::Value* result = branch->addOutput()->setType(container->type());
      container->replaceAllUsesDominatedByNodeWith(branch, result);
      for (jit::Block* side : branch->blocks()) side->registerOutput(container);
      changed = true;
    };
    for (jit::Block* side : branch->blocks()) forEachNode(side, yield);
  });
  return changed;
}

bool joinTypesLater(const Analysis& analysis) {
  for (jit::Node* branch : allNodes(analysis.program.graph->block())) {
    if (branch->kind() != prim::If) continue;
    const jit::Node* last = branch;
    for (const Lacks lacks : {lacksText, lacksRank, lacksDtype}) {
      if (last == branch) last = lastReaderOfOpen(branch, lacks, analysis.findings);
    }
    if (last == branch) continue;
    std::vector<jit::Node*> tail{branch->next()};
    while (tail.back() != last) tail.push_back(tail.back()->next());
    if (tail.size() > kMaxCopiedNodes) {
      refuseExport(
          branch,
          "its sides give different ranks, dtypes, strings or None, on which too much code "
          "depends; decide it in the input spec, or make the sides agree");
    }
    // Constants stay where every later reader can see them.
    for (jit::Node* node : tail) {
      if (node->kind() == prim::Constant) node->moveBefore(branch);
    }
    std::erase_if(tail, [](const jit::Node* node) { return node->kind() == prim::Constant; });
    copyIntoSides(branch, tail);
    return true;
  }
  return false;
}

void refuseChangingDtypes(const Analysis& analysis) {
  const auto check = [&](jit::Node* node, jit::Value* first, jit::Value* second) {
    const Fact& a = analysis.findings.of(first);
    const Fact& b = analysis.findings.of(second);
    if (!a.isTensor() || !b.isTensor() || lacksDtype(a) || a.tensor().dtype == b.tensor().dtype)
      return;
    // A loop's variable that starts with a dtype only loses it to a trip that gives another.
    if (lacksDtype(b) && (node->kind() == prim::If || !analysis.findings.withoutRule().empty()))
      return;
    refuseExport(node, std::format("it gives a tensor that is {} in some runs and has another "
                                   "dtype in others; convert it with .to()",
                                   a.str()));
  };
  forEachNode(analysis.program.graph->block(), [&](jit::Node* node) {
    const auto blocks = node->blocks();
    for (size_t i = 0; i < node->outputs().size(); ++i) {
      if (node->kind() == prim::If) check(node, blocks[0]->outputs()[i], blocks[1]->outputs()[i]);
      if (node->kind() == prim::Loop) check(node, node->input(i + 2), blocks[0]->outputs()[i + 1]);
    }
  });
}

}  // namespace shapeprop
