#include "export/ir/attributes.h"

namespace shapeprop::onnx_side {

Attribute attributeOf(const Model& model, const Setting& setting) {
  using enum Attribute::Kind;
  Attribute attribute;
  attribute.name = model.keep(setting.name);
  if (const auto* integer = std::get_if<int64_t>(&setting.data)) {
    attribute.integer = *integer;
  } else if (const auto* real = std::get_if<double>(&setting.data)) {
    attribute.kind = Float;
    attribute.real = static_cast<float>(*real);
  } else if (const auto* text = std::get_if<std::string_view>(&setting.data)) {
    attribute.kind = Text;
    attribute.text = model.keep(*text);
  } else if (const auto* integers = std::get_if<std::vector<int64_t>>(&setting.data)) {
    attribute.kind = Integers;
    attribute.integers = model.keepAll(*integers);
  } else if (const auto* texts = std::get_if<std::vector<std::string_view>>(&setting.data)) {
    std::vector<std::string_view> kept;
    for (const std::string_view each : *texts) kept.push_back(model.keep(each));
    attribute.kind = Texts;
    attribute.texts = model.keepAll(kept);
  } else if (const auto* tensor = std::get_if<Fact>(&setting.data)) {
    attribute.kind = Tensor;
    attribute.value = *tensor;
  } else {
    attribute.kind = Subgraph;
    attribute.graph = std::get<Graph*>(setting.data);
  }
  return attribute;
}

}  // namespace shapeprop::onnx_side
