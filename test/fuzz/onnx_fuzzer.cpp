// Any bytes are refused with one of our errors, or else become a well-formed model.

#include "export/annotate/annotate.h"
#include "export/proto/model_file.h"
#include "test/fuzz/require.h"

namespace shapeprop::fuzz {
namespace {

std::optional<std::string> annotated(std::string_view model, bool simplify) {
  try {
    return onnx_side::annotate(model, {{}, {}, simplify}).model;
  } catch (const UsageError&) {
    return std::nullopt;
  } catch (const ModelError&) {
    return std::nullopt;
  }
}

void check(std::string_view model) {
  // The length picks the mode, so that the input stays a plain ONNX file.
  const auto result = annotated(model, model.size() % 2 == 0);
  if (!result) return;
  try {
    const onnx_side::ModelFile reopened(*result);
  } catch (const UsageError& error) {
    require(false, std::string("the result is ill-formed: ") + error.what());
  }
}

}  // namespace
}  // namespace shapeprop::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  shapeprop::fuzz::check({data, size});
  return 0;
}
