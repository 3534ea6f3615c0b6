#include "passes/generalize/literals.h"

#include <format>

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

constexpr int kMaxStoredDepth = 8;

bool isStoredAt(const jit::Value* value, int depth) {
  const jit::Node* node = value->node();
  if (node->kind() == prim::Constant || node->kind() == prim::GetAttr) return true;
  return depth < kMaxStoredDepth && !node->inputs().empty() && node->blocks().empty() &&
         std::ranges::all_of(
             node->inputs(), [&](const jit::Value* input) { return isStoredAt(input, depth + 1); });
}

}  // namespace

bool isStored(const jit::Value* value) { return isStoredAt(value, 0); }

std::string_view Step::nameOf(size_t argument) const {
  if (schema == nullptr || argument >= schema->arguments().size()) return {};
  return schema->arguments()[argument].name();
}

const Fact* Step::find(std::string_view name) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (nameOf(i) == name) return &arguments[i];
  }
  return nullptr;
}

std::string Literal::str() const {
  if (kind == Kind::Number) return std::format("{:g}", number);
  if (kind == Kind::Tensor) return "a constant " + describe(stated);
  return stated.size() == 1 ? stated.front().str() : describe(stated);
}

std::string Literal::str(size_t reading) const {
  if (keeps(reading)) return str();
  const auto& [sizes, cost, formula] = readings[reading];
  if (kind == Kind::Tensor) return patterns[reading]->name + " " + describe(sizes);
  return sizes.size() == 1 ? formula.str(sizes.front()) : describe(sizes);
}

Fact revised(const Fact& argument, const Literal& literal, const Reading& reading) {
  const Dims& sizes = reading.sizes;
  if (sizes == literal.stated) return argument;
  if (argument.isTensor()) {
    TensorFact tensor = argument.tensor();
    if (literal.kind == Literal::Kind::Tensor)
      return TensorFact(tensor.dtype, sizes, Layout::packed());
    tensor.extremes.reset();
    if (literal.firstElement == Literal::kEveryElement) tensor.contents.reset();
    if (tensor.contents) {
      Fact& element = tensor.contents->at(literal.firstElement);
      element =
          element.is(Kind::Int) && reading.formula == PowerLaw() ? Fact(sizes.front()) : Fact();
    }
    return tensor;
  }
  if (literal.kind == Literal::Kind::Number) return argument;
  if (!argument.hasItems()) return sizes.front();
  Facts items = argument.items();
  std::ranges::copy(sizes, items.begin() + static_cast<ptrdiff_t>(literal.firstElement));
  return Fact::list(std::move(items));
}

}  // namespace shapeprop
