#pragma once

#include <concepts>

#include "export/ir/graph.h"

namespace shapeprop::onnx_side {

/// An attribute that owns its value, as code writes one: `{"axis", 1}`, `{"mode", "edge"}`.
struct Setting {
  using Data = std::variant<int64_t, double, std::string_view, std::vector<int64_t>,
                            std::vector<std::string_view>, Fact, Graph*>;

  template <std::integral Integer>
  Setting(std::string_view name, Integer value) : name(name), data(static_cast<int64_t>(value)) {}
  Setting(std::string_view name, Data data) : name(name), data(std::move(data)) {}

  std::string_view name;
  Data data;
};

using Settings = std::vector<Setting>;

/// What it points to is kept by the model.
Attribute attributeOf(const Model& model, const Setting& setting);

}  // namespace shapeprop::onnx_side
