#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace shapeprop {

/// An input spec as typed. What `[B,3]` means depends on the parameter that it is bound to.
struct Spec {
  enum class Form : uint8_t {
    /// A name, a number or an expression, in `text`.
    Bare,
    Quoted,
    /// `text[items]` or `text(items)`; `text` is the dtype, or empty.
    Group,
    /// `{key: value}`; `items` holds keys and values in turn.
    Braces,
  };

  Form form = Form::Bare;
  std::string text;
  std::vector<Spec> items;
};

struct NamedSpec {
  /// Empty if it binds by position.
  std::string name;
  Spec spec;
};

/// Reads `[NAME (':' | '=')] VALUE`. Throws `UsageError`.
NamedSpec parseSpec(std::string_view text);

}  // namespace shapeprop
