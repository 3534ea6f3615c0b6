#include "passes/diagnosis.h"

#include <format>

#include "csrc/shape/clash.h"
#include "passes/source.h"

namespace shapeprop {
namespace {

using FactOf = std::function<Fact(const jit::Value*)>;

constexpr size_t kMaxOperandsShown = 6;

/// One dim of a tensor.
struct Place {
  const jit::Value* value = nullptr;
  TensorFact tensor;
  int64_t axis = 0;

  int64_t fromEnd() const { return tensor.rank() - axis; }
};

/// The dims of the node's tensor operands that are `size`.
std::vector<Place> placesOf(Expr size, const jit::Node* node, const FactOf& factOf) {
  std::vector<Place> places;
  for (const jit::Value* input : node->inputs()) {
    if (input->node()->kind() == prim::ListConstruct) {
      std::ranges::copy(placesOf(size, input->node(), factOf), std::back_inserter(places));
    }
    const Fact fact = factOf(input);
    for (int64_t axis = 0; fact.isTensor() && fact.tensor().shape && axis < fact.tensor().rank();
         ++axis) {
      if (fact.tensor().dim(axis).simplified() == size.simplified()) {
        places.push_back({input, fact.tensor(), axis});
      }
    }
  }
  return places;
}

/// "fc.weight"
std::string attributeName(const jit::Node* node) {
  const jit::Node* owner = node->input()->node();
  const std::string& name = node->s(c10::attr::name);
  return owner->kind() == prim::GetAttr ? attributeName(owner) + "." + name : name;
}

/// Follows a size back through the operators that pass it on.
std::string originOf(Place place, const FactOf& factOf) {
  const Expr size = place.tensor.dim(place.axis);
  for (;;) {
    const jit::Node* node = place.value->node();
    const std::string dim = std::format("dim {} of ", place.axis);
    if (node->kind() == prim::GetAttr) return dim + "the attribute '" + attributeName(node) + "'";
    if (node->kind() == prim::Constant) return dim + "a tensor constant";
    if (node == node->owningGraph()->param_node()) {
      return dim + "the input '" + place.value->debugNameBase() + "'";
    }
    const std::vector<Place> earlier = placesOf(size, node, factOf);
    // An equal number on another axis is a coincidence, unless it is the only one.
    auto source = std::ranges::find(earlier, place.fromEnd(), &Place::fromEnd);
    if (source == earlier.end() && earlier.size() == 1) source = earlier.begin();
    if (source == earlier.end()) {
      return dim + Fact(place.tensor).str() + ", made by " + siteOf(node).str();
    }
    place = *source;
  }
}

std::string origins(const jit::Node* node, const Clash& clash, const FactOf& factOf) {
  const std::vector<Place> firsts = placesOf(clash.first, node, factOf);
  const std::vector<Place> seconds = placesOf(clash.second, node, factOf);
  const auto line = [&](const Place& place) {
    return std::format("\n  {} comes from {}", place.tensor.dim(place.axis).simplified().str(),
                       originOf(place, factOf));
  };
  // Sizes that must match most often lie on one axis of two operands.
  for (const bool aligned : {true, false}) {
    for (const Place& first : firsts) {
      for (const Place& second : seconds) {
        if (first.value != second.value && (!aligned || first.fromEnd() == second.fromEnd())) {
          return line(first) + line(second);
        }
      }
    }
  }
  return (firsts.empty() ? "" : line(firsts[0])) + (seconds.empty() ? "" : line(seconds[0]));
}

}  // namespace

std::string diagnose(const jit::Node* node, const Contradiction& error, const FactOf& factOf) {
  std::string text = siteOf(node).str() + ": " + error.what();
  size_t shown = 0;
  for (const jit::Value* input : node->inputs()) {
    const Fact operand = factOf(input);
    const bool isShortList = operand.is(Fact::Kind::List) && operand.hasItems() &&
                             operand.items().size() <= kMaxOperandsShown;
    if ((operand.isTensor() || isShortList) && shown++ < kMaxOperandsShown) {
      text += (shown > 1 ? ", " : "\n  operands: ") + operand.str();
    }
  }
  const auto* clash = dynamic_cast<const Clash*>(&error);
  return clash == nullptr ? text : text + origins(node, *clash, factOf);
}

}  // namespace shapeprop
