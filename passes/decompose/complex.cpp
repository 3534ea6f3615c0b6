#include "passes/decompose/complex.h"

#include <ATen/ops/imag.h>
#include <ATen/ops/real.h>
#include <ATen/ops/scalar_tensor.h>

#include "passes/specialize/members.h"
#include "passes/specialize/nodes.h"

namespace shapeprop {
namespace {

namespace op = c10::aten;

using Names = std::set<std::string_view>;

/// These do the same to each part.
const Names& linearOperators() {
  static const Names kNames{
      "select",       "slice",     "narrow", "index",   "index_select", "flip",       "t",
      "transpose",    "permute",   "mT",     "reshape", "view",         "flatten",    "unflatten",
      "squeeze",      "unsqueeze", "expand", "repeat",  "clone",        "contiguous", "detach",
      "resolve_conj", "neg",       "sum",    "mean",    "roll"};
  return kNames;
}

/// How many of the first operands of each template are complex.
std::optional<size_t> complexOperands(std::string_view name) {
  static const std::map<std::string_view, size_t> kCounts{{"view_as_complex", 0},
                                                          {"complex", 0},
                                                          {"polar", 0},
                                                          {"fft_rfft", 0},
                                                          {"stft", 0},
                                                          {"view_as_real", 1},
                                                          {"real", 1},
                                                          {"imag", 1},
                                                          {"conj", 1},
                                                          {"exp", 1},
                                                          {"abs", 1},
                                                          {"angle", 1},
                                                          {"istft", 1},
                                                          {"fft_irfft", 1},
                                                          {"fft_fft", 1},
                                                          {"fft_ifft", 1},
                                                          {"add", 2},
                                                          {"sub", 2},
                                                          {"mul", 2},
                                                          {"div", 2},
                                                          {"matmul", 2},
                                                          {"mm", 2},
                                                          {"bmm", 2}};
  const auto found = kCounts.find(name);
  return found == kCounts.end() ? std::nullopt : std::optional(found->second);
}

bool isComplexConstant(const jit::Value* value) {
  const c10::TypeKind kind = value->type()->kind();
  if (value->node()->kind() != prim::Constant) return false;
  if (kind == c10::TypeKind::ComplexType) return true;
  return kind == c10::TypeKind::TensorType && value->node()->t(c10::attr::value).is_complex();
}

bool makesComplex(const jit::Node* node) {
  const std::string_view name = node->kind().toUnqualString();
  return node->kind().is_aten() && (complexOperands(name) == 0U || name.starts_with("fft_"));
}

bool makesComplexZeros(const Rewrite& rewrite) {
  const c10::Symbol kind = rewrite.node->kind();
  return (kind == op::zeros || kind == op::new_zeros || kind == op::zeros_like) &&
         isComplex(rewrite.result().tensor().dtype);
}

/// These put elements of their second operand into their first.
bool writesInto(std::string_view name) {
  return name == "copy" || name == "slice_scatter" || name == "select_scatter";
}

bool isOnlyReturned(const jit::Node* user) {
  if (user == user->owningGraph()->return_node()) return true;
  const c10::Symbol kind = user->kind();
  return (kind == prim::TupleConstruct || kind == prim::ListConstruct ||
          kind == prim::DictConstruct) &&
         std::ranges::all_of(user->output()->uses(), isOnlyReturned, &jit::Use::user);
}

bool holdsComplexTensor(const Fact& fact) {
  return fact.isTensor() ? isComplex(fact.tensor().dtype)
                         : std::ranges::any_of(membersOf(fact), holdsComplexTensor);
}

/// The values that no operator makes cannot be split: inputs, and what branches and loops yield.
void refuseUnsplittable(const Analysis& analysis) {
  const SymbolMap::Guard guard(analysis.map);
  const auto isUsedComplex = [&](const jit::Value* value) {
    return value->hasUses() && holdsComplexTensor(analysis.findings.of(value));
  };
  jit::Graph& graph = *analysis.program.graph;
  for (const jit::Value* input : graph.inputs()) {
    if (!isUsedComplex(input)) continue;
    throw ModelError("cannot export the complex input '" + input->debugNameBase() +
                     "', since ONNX cannot compute with one; take a real tensor with a last dim of "
                     "2, and call torch.view_as_complex on it in the model");
  }
  forEachNode(graph.block(), [&](jit::Node* node) {
    if (!node->blocks().empty() && std::ranges::any_of(node->outputs(), isUsedComplex)) {
      refuseExport(node, "a complex tensor comes out of it; pass torch.view_as_real of it instead");
    }
  });
}

class Splitter {
 public:
  /// Notes the parts of a complex result, or gives the value that replaces a real one.
  Values operator()(const Rewrite& rewrite) {
    jit::Node* node = rewrite.node;
    const auto holdsComplex = [&](jit::Value* input) {
      return isComplex(input) || (input->node()->kind() == prim::ListConstruct &&
                                  std::ranges::any_of(input->node()->inputs(),
                                                      std::bind_front(&Splitter::isComplex, this)));
    };
    const bool takesComplex = std::ranges::any_of(node->inputs(), holdsComplex);
    if (!takesComplex && !makesComplex(node) && !makesComplexZeros(rewrite)) {
      if (rewrite.op.operands == aten::Operands::Tensors && node->kind().is_aten() &&
          holdsComplexTensor(rewrite.result())) {
        rewrite.refuse("ONNX cannot make a complex tensor that way; use torch.complex");
      }
      return {};
    }
    Values values = split(rewrite, node->kind().toUnqualString());
    if (values.empty() && takesComplex) {
      rewrite.refuse("ONNX cannot do that to a complex tensor; use torch.view_as_real first");
    }
    if (values.size() != 2) return values;
    parts_[node->output()] = values;
    returnAsReal(node->output());
    return {};
  }

  /// A result is returned in the form of `view_as_real`.
  void returnAsReal(jit::Value* value) {
    const jit::use_list uses = value->uses();
    for (const auto& [user, position] : uses) {
      if (!isOnlyReturned(user)) continue;
      const Values& parts = parts_.try_emplace(value, partsOf(value)).first->second;
      user->replaceInput(position,
                         complexTemplates().insert(*user->owningGraph(), "view_as_real", parts)[0]);
    }
  }

  bool foundAny() const { return !parts_.empty(); }

 private:
  static Values insert(const Rewrite& rewrite, std::string_view name, const Values& arguments) {
    return complexTemplates().insert(rewrite.graph(), name, arguments);
  }

  bool isComplex(jit::Value* value) const {
    return parts_.contains(value) || isComplexConstant(value);
  }

  /// A real operand gets zeros for its imaginary part.
  Values partsOf(jit::Value* value) const {
    jit::Graph& graph = *value->owningGraph();
    if (parts_.contains(value)) return parts_.at(value);
    if (isComplexConstant(value)) {
      const c10::IValue held = jit::toIValue(value).value();
      const at::Tensor tensor = held.isTensor()
                                    ? held.toTensor().detach().resolve_conj()
                                    : at::scalar_tensor(held.toScalar(), at::kComplexDouble);
      return {graph.insertConstant(at::real(tensor).clone()),
              graph.insertConstant(at::imag(tensor).clone())};
    }
    if (value->type()->kind() != c10::TypeKind::TensorType) {
      value = graph.insert(op::scalar_tensor, {value}, {{"dtype", c10::IValue(at::kDouble)}});
    }
    return {value, graph.insert(op::zeros_like, {value})};
  }

  /// The node itself, once for each part in place of its operand at `position`.
  static Values repeat(const Rewrite& rewrite, const Values& operands, size_t position = 0) {
    Values results;
    for (jit::Value* operand : operands) {
      // A part need not have the layout that a view of the whole had.
      const c10::Symbol kind =
          rewrite.node->kind() == op::view ? op::reshape : rewrite.node->kind();
      jit::Node* copy =
          rewrite.graph().insertNode(rewrite.graph().create(kind, rewrite.node->inputs()));
      copy->replaceInput(position, operand);
      results.push_back(copy->output()->setType(c10::unshapedType(rewrite.node->output()->type())));
    }
    return results;
  }

  Values join(const Rewrite& rewrite) const {
    std::array<Values, 2> pieces;
    for (jit::Value* piece : rewrite.node->input(0)->node()->inputs()) {
      const Values parts = partsOf(piece);
      for (size_t i = 0; i < 2; ++i) pieces[i].push_back(parts[i]);
    }
    jit::Graph& graph = rewrite.graph();
    Values lists;
    for (const Values& each : pieces) {
      lists.push_back(graph.insertNode(graph.createList(c10::TensorType::get(), each))->output());
    }
    return repeat(rewrite, lists);
  }

  static Values zeros(const Rewrite& rewrite) {
    const TensorFact& result = rewrite.result().tensor();
    jit::Value* sizes = rewrite.builder.build(result.dims());
    if (sizes == nullptr) return {};
    const c10::IValue dtype(static_cast<at::ScalarType>(realOf(result.dtype)));
    return insert(rewrite, "zeros", {sizes, rewrite.graph().insertConstant(dtype)});
  }

  Values write(const Rewrite& rewrite) const {
    const Values sources = partsOf(rewrite.node->input(1));
    const Values results = repeat(rewrite, partsOf(rewrite.node->input(0)));
    for (size_t i = 0; i < results.size(); ++i) results[i]->node()->replaceInput(1, sources[i]);
    return results;
  }

  Values einsum(const Rewrite& rewrite) const {
    const auto operands = rewrite.node->input(1)->node()->inputs();
    if (operands.size() != 2) return {};
    Values arguments = partsOf(operands[0]);
    std::ranges::copy(partsOf(operands[1]), std::back_inserter(arguments));
    arguments.push_back(rewrite.node->input(0));
    return insert(rewrite, "einsum", arguments);
  }

  Values stft(const Rewrite& rewrite) const {
    const aten::Call& call = rewrite.call;
    if (call.flag("center") || call.flag("align_to_window") ||
        std::ranges::any_of(rewrite.node->inputs(), std::bind_front(&Splitter::isComplex, this))) {
      return {};
    }
    Values arguments = rewrite.node->inputs().slice(0, 5).vec();
    arguments.insert(arguments.end(), {rewrite.input("normalized"), rewrite.input("onesided")});
    const Values parts = insert(rewrite, "stft", arguments);
    return call.flag("return_complex") ? parts : insert(rewrite, "view_as_real", parts);
  }

  Values split(const Rewrite& rewrite, std::string_view name) const {
    const aten::Call& call = rewrite.call;
    auto inputs = rewrite.node->inputs();
    if (name == "stft") return stft(rewrite);
    if (makesComplexZeros(rewrite)) return zeros(rewrite);
    if (writesInto(name)) return isComplex(inputs[0]) ? write(rewrite) : Values();
    if (name == "einsum") return einsum(rewrite);
    if (name == "cat" || name == "stack") return join(rewrite);
    if (name == "size" || name == "numel") return repeat(rewrite, {partsOf(inputs[0])[0]});
    if (call.given("dtype") || call.given("rounding_mode") || call.flag("return_complex"))
      return {};
    const bool scales = (name == "mul" || name == "div") && !isComplex(inputs[1]);
    if (scales || linearOperators().contains(name)) return repeat(rewrite, partsOf(inputs[0]));
    if (name == "istft") inputs = inputs.slice(0, inputs.size() - 1);

    const auto count = complexOperands(name);
    if (!count || rewrite.op.operands != aten::Operands::Tensors) return {};
    Values arguments;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool isOperand = i < *count;
      const Fact& fact = call[i];
      // Such as the result of a custom operator.
      const bool unsplit = fact.isTensor() && shapeprop::isComplex(fact.tensor().dtype);
      if (isComplex(inputs[i]) ? !isOperand : unsplit) return {};
      std::ranges::copy(isOperand ? partsOf(inputs[i]) : Values{inputs[i]},
                        std::back_inserter(arguments));
    }
    return insert(rewrite, name, arguments);
  }

  std::unordered_map<jit::Value*, Values> parts_;
};

}  // namespace

bool decomposeComplex(const Analysis& analysis, OperatorCache& operators) {
  refuseUnsplittable(analysis);
  Splitter splitter;
  const bool replaced = rewriteNodes(analysis, operators, std::ref(splitter));
  for (jit::Node* node : allNodes(analysis.program.graph->block())) {
    if (node->kind() != prim::Constant || !isComplexConstant(node->output())) continue;
    const jit::WithInsertPoint before(node);
    splitter.returnAsReal(node->output());
  }
  return replaced || splitter.foundAny();
}

}  // namespace shapeprop
