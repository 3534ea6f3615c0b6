#include "passes/decompose/complex.h"

#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/view_as_real.h>

#include <ranges>

#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"
#include "passes/specialize/script_call.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

bool holdsComplex(const Fact& fact) {
  if (fact.is(Fact::Kind::List) && !fact.hasItems()) return holdsComplex(fact.asList().element);
  return fact.isTensor() ? isComplex(fact.tensor().dtype)
                         : std::ranges::any_of(membersOf(fact), holdsComplex);
}

bool isComplexTensor(const Fact& fact) { return fact.isTensor() && holdsComplex(fact); }

bool isComplexNumber(const jit::Value* value) {
  return value->type()->kind() == c10::TypeKind::ComplexType;
}

bool mayBeComplexInside(const std::string& name) {
  return name == "aten::stft" || name.starts_with("aten::fft_irfft") ||
         name.starts_with("aten::fft_hfft");
}

/// For an operator that does the same to each part: the operands that it does so to.
std::optional<std::vector<size_t>> linearIn(std::string_view name) {
  static const std::vector<std::pair<std::string_view, std::vector<size_t>>> kOperators{
      {"select slice narrow index index_select gather take masked_select flip fliplr flipud rot90 "
       "roll "
       "t transpose swapaxes permute movedim moveaxis mT numpy_T reshape view flatten unflatten "
       "ravel "
       "squeeze unsqueeze expand broadcast_to repeat tile repeat_interleave clone contiguous "
       "detach "
       "alias resolve_conj resolve_neg neg sum mean cumsum diagonal diag diag_embed tril triu "
       "trace "
       "unfold pixel_shuffle pixel_unshuffle fft_fftshift fft_ifftshift atleast_1d atleast_2d "
       "atleast_3d "
       "reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d zero zeros_like "
       "empty_like "
       "cat concat stack hstack vstack size numel dim len",
       {0}},
      {"copy slice_scatter select_scatter diagonal_scatter reshape_as view_as expand_as", {0, 1}},
      {"index_put", {0, 2}},
      {"scatter scatter_add index_add index_copy", {0, 3}},
      {"where", {1, 2}}};
  for (const auto& [names, operands] : kOperators) {
    for (const auto word : std::views::split(names, ' ')) {
      if (std::ranges::equal(word, name)) return operands;
    }
  }
  return std::nullopt;
}

class Splitter {
 public:
  explicit Splitter(const Analysis& analysis) : findings_(analysis.findings) {}

  Values operator()(const Rewrite& rewrite) {
    const bool isConcerned = holdsComplex(rewrite.result()) ||
                             std::ranges::any_of(rewrite.call.arguments(), holdsComplex) ||
                             std::ranges::any_of(rewrite.node->inputs(), isComplexNumber) ||
                             mayBeComplexInside(rewrite.call.name());
    if (!isConcerned || rewrite.op.operands != aten::Operands::Tensors) return {};
    Values values;
    try {
      values = split(rewrite);
    } catch (const Undecidable&) {  // NOLINT(bugprone-empty-catch): refused below.
    }
    if (values.empty())
      rewrite.refuse("ONNX cannot do that with a complex tensor; use torch.view_as_real first");
    if (!rewrite.result().isTensor()) return {values[0]};
    jit::Graph& graph = rewrite.graph();
    const DType dtype = rewrite.result().tensor().dtype;
    if (dtype == DType::Unknown)
      rewrite.refuse("its dtype is not known; make the complex number with torch.complex");
    for (jit::Value*& part : values) part = insertCast(graph, part, realOf(dtype));
    if (!isComplex(dtype)) return {values[0]};
    if (values.size() == 1) values.push_back(graph.insert(op::zeros_like, {values[0]}));
    parts_[rewrite.node->output(0)] = values;
    return {graph.insert(op::stack, {insertList(graph, values), -1})};
  }

 private:
  /// A real operand gets zeros for its imaginary part.
  Values partsOf(jit::Value* value) const {
    jit::Graph& graph = *value->owningGraph();
    if (parts_.contains(value)) return parts_.at(value);
    const bool isComplex = holdsComplex(findings_.of(value)) || isComplexNumber(value);
    if (const auto held = isComplex ? jit::toIValue(value) : std::nullopt) {
      const at::Tensor tensor = held->isTensor()
                                    ? held->toTensor().detach().resolve_conj()
                                    : at::scalar_tensor(held->toScalar(), at::kComplexDouble);
      return {graph.insertConstant(at::real(tensor).clone()),
              graph.insertConstant(at::imag(tensor).clone())};
    }
    if (isComplexNumber(value)) throw Undecidable("a complex number is not a constant");
    if (isComplex)
      return {graph.insert(op::select, {value, -1, 0}), graph.insert(op::select, {value, -1, 1})};
    if (value->type()->kind() != c10::TypeKind::TensorType) {
      value = graph.insert(op::scalar_tensor, {value}, {{"dtype", c10::IValue(at::kDouble)}});
    }
    return {value, graph.insert(op::zeros_like, {value})};
  }

  /// Of a tensor, or of each member of a list.
  jit::Value* partOf(jit::Value* value, size_t part) const {
    jit::Graph& graph = *value->owningGraph();
    if (value->type()->kind() != c10::TypeKind::ListType) return partsOf(value)[part];
    if (value->node()->kind() != prim::ListConstruct) {
      return insertScript(graph, "parts_of_each",
                          {value, graph.insertConstant(static_cast<int64_t>(part))})[0];
    }
    Values members;
    for (jit::Value* member : value->node()->inputs()) members.push_back(partsOf(member)[part]);
    return insertList(graph, members);
  }

  Values onEachPart(const Rewrite& rewrite, const std::vector<size_t>& positions) const {
    jit::Graph& graph = rewrite.graph();
    // A part need not have the layout that a view of the whole had.
    const c10::Symbol own = rewrite.node->kind();
    const c10::Symbol kind = own == op::view      ? op::reshape
                             : own == op::view_as ? op::reshape_as
                                                  : own;
    Values results;
    for (size_t part = 0; part < 2; ++part) {
      Values operands = rewrite.node->inputs().vec();
      for (const size_t position : positions)
        operands.at(position) = partOf(operands.at(position), part);
      if (const auto dtype = rewrite.op.schema->argumentIndexWithName("dtype"))
        operands[*dtype] = graph.insertConstant({});
      jit::Node* copy = graph.insertNode(graph.create(kind, operands));
      if (copy->maybeOperator() == nullptr)
        refuseExport(rewrite.node, "ONNX cannot do that with a complex tensor");
      results.push_back(copy->output()->setType(c10::unshapedType(rewrite.node->output()->type())));
    }
    return results;
  }

  /// `split` and the like cut the pairs themselves.
  static Values cut(const Rewrite& rewrite) {
    const int64_t axis = rewrite.call.constant("dim");
    Values operands = rewrite.node->inputs().vec();
    operands[rewrite.op.schema->argumentIndexWithName("dim").value()] =
        rewrite.graph().insertConstant(axis < 0 ? axis - 1 : axis);
    jit::Value* pieces = rewrite.repeatWith(operands)[0];
    return {pieces->setType(c10::ListType::ofTensors())};
  }

  Values einsum(const Rewrite& rewrite) const {
    jit::Graph& graph = rewrite.graph();
    jit::Value* operands = rewrite.node->input(1);
    return insertScript(graph, "complex_einsum",
                        {rewrite.node->input(0), partOf(operands, 0), partOf(operands, 1)});
  }

  /// A factory of a complex dtype makes the real part.
  static Values make(const Rewrite& rewrite) {
    Values operands = rewrite.node->inputs().vec();
    const auto real = static_cast<at::ScalarType>(realOf(rewrite.result().tensor().dtype));
    operands[rewrite.op.schema->argumentIndexWithName("dtype").value()] =
        rewrite.graph().insertConstant(real);
    return rewrite.repeatWith(operands);
  }

  Values split(const Rewrite& rewrite) const {
    static const std::set<std::string_view> kCuts{"split", "split_with_sizes", "chunk", "unbind",
                                                  "tensor_split"};
    static const std::set<std::string_view> kFactories{"zeros",     "ones",     "empty",    "eye",
                                                       "new_zeros", "new_ones", "new_empty"};
    const std::string_view name = rewrite.node->kind().toUnqualString();
    if (name == "einsum") return einsum(rewrite);
    if (kCuts.contains(name)) return cut(rewrite);
    if (kFactories.contains(name)) return make(rewrite);
    if (name == "to" || name == "_to_copy" || name == "type_as" || name == "chalf")
      return partsOf(rewrite.node->input(0));
    if (const auto positions = linearIn(name); positions && rewrite.call.overload() != "dtype")
      return onEachPart(rewrite, *positions);
    ScriptCall script{rewrite, Role::ComplexDecomposition};
    script.partsOf = std::bind_front(&Splitter::partsOf, this);
    return script.insert();
  }

  const Findings& findings_;
  std::unordered_map<jit::Value*, Values> parts_;
};

/// A lowering of the user's takes and gives pairs, though its operator's rule says otherwise.
bool adaptUsersLowering(jit::Node* node, const std::vector<bool>& isComplexOperand,
                        const Findings& findings) {
  jit::Graph& graph = *node->owningGraph();
  bool changed = false;
  for (size_t i = 0; i < node->inputs().size(); ++i) {
    if (!isComplexOperand[i]) continue;
    node->replaceInput(
        i, graph.create(op::view_as_complex, {node->input(i)})->insertBefore(node)->output());
    changed = true;
  }
  for (jit::Value* output : node->outputs()) {
    if (!isComplexTensor(findings.of(output))) continue;
    jit::Node* pairs = graph.create(op::view_as_real, {output})->insertAfter(node);
    output->replaceAllUsesAfterNodeWith(pairs, pairs->output());
    changed = true;
  }
  return changed;
}

}  // namespace

void wrapComplexNumbers(jit::Graph& graph) {
  for (jit::Node* node : allNodes(graph.block())) {
    for (size_t i = 1; i < node->inputs().size(); ++i) {
      jit::Value* number = node->input(i);
      if (!isComplexNumber(number) || number->node()->kind() != prim::Constant) continue;
      const at::Tensor wrapped =
          at::scalar_tensor(jit::toIValue(number).value().toScalar(), at::kComplexDouble);
      wrapped.unsafeGetTensorImpl()->set_wrapped_number(true);
      const jit::WithInsertPoint before(node);
      node->replaceInput(i, insertTensor(graph, wrapped));
      if (node->maybeOperator() == nullptr) node->replaceInput(i, number);
    }
  }
}

bool decomposeComplex(const Analysis& analysis, OperatorCache& operators) {
  const SymbolMap::Guard guard(analysis.map);
  jit::Graph& graph = *analysis.program.graph;
  std::vector<jit::Node*> constants;
  std::vector<std::pair<jit::Node*, std::vector<bool>>> users;
  forEachNode(graph.block(), [&](jit::Node* node) {
    if (node->kind() == prim::Constant &&
        node->output()->type()->kind() == c10::TypeKind::TensorType &&
        holdsComplex(analysis.findings.of(node->output()))) {
      constants.push_back(node);
    }
    if (analysis.backEnd->isLoweredByUser(node)) {
      std::vector<bool>& isComplexOperand = users.emplace_back(node, std::vector<bool>()).second;
      for (jit::Value* input : node->inputs())
        isComplexOperand.push_back(isComplexTensor(analysis.findings.of(input)));
    }
  });
  bool changed = rewriteNodes(analysis, operators, Splitter(analysis));
  for (jit::Node* node : constants) {
    node->t_(c10::attr::value, at::view_as_real(node->t(c10::attr::value).detach().resolve_conj()));
    node->output()->setType(c10::TensorType::get());
  }
  for (const auto& [node, isComplexOperand] : users)
    changed |= adaptUsersLowering(node, isComplexOperand, analysis.findings);
  const auto isComplexInput = [](const BoundInput& input) { return holdsComplex(input.fact); };
  changed |= !constants.empty() || std::ranges::any_of(analysis.inputs, isComplexInput);
  if (changed) replaceViewsByReshapes(analysis);
  return changed;
}

}  // namespace shapeprop
