// Any specs and assumptions are bound, or refused with a UsageError. Each line of the input is a
// spec, or after '!' an assumption.

#include <sstream>

#include "csrc/shape/inputs.h"
#include "csrc/shape/symbol_map.h"
#include "test/fuzz/require.h"

namespace shapeprop::fuzz {
namespace {

using Kind = Fact::Kind;

std::vector<Parameter> parameters() {
  const TypeSketch tensor{Kind::Tensor, {}};
  const TypeSketch integer{Kind::Int, {}};
  return {{"any", {}, Fact::none()},
          {"x", tensor, Fact::none()},
          {"n", integer, Fact::none()},
          {"scale", {Kind::Float, {}}, Fact::none()},
          {"flag", {Kind::Bool, {}}, Fact::none()},
          {"mask", {Kind::Optional, {tensor}}, Fact::none()},
          {"list", {Kind::List, {tensor}}, Fact::none()},
          {"pair", {Kind::Tuple, {tensor, integer}}, Fact::none()},
          {"dict", {Kind::Dict, {{Kind::Str, {}}, tensor}}, Fact::none()}};
}

void bindLines(const std::string& text) {
  std::vector<std::string> specs;
  Domain domain;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('!')) {
      domain.assumptions.push_back(line.substr(1));
    } else {
      specs.push_back(line);
    }
  }
  const SymbolMap::Guard guard;
  try {
    for (const BoundInput& input : bindInputs(parameters(), specs, domain)) {
      require(!input.fact.isUnknown(), input.name + " is bound to " + input.fact.str());
    }
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): the one way to refuse.
  }
}

}  // namespace
}  // namespace shapeprop::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  shapeprop::fuzz::bindLines({data, size});
  return 0;
}
