#include "passes/specialize/specialize.h"

#include "passes/specialize/pipeline.h"

namespace shapeprop {

Program specialize(Program program, const Request& request) {
  Pipeline pipeline(std::move(program), {request.inputs, request.domain.promised()});
  pipeline.fold();
  return pipeline.program();
}

}  // namespace shapeprop
