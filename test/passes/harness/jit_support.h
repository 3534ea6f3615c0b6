#pragma once

#include "csrc/shape/requirements.h"
#include "passes/program.h"
#include "test/passes/harness/trial.h"

namespace shapeprop::testing {

/// A compiled script. Each has a state of its own.
struct Compiled {
  std::shared_ptr<jit::CompilationUnit> unit;
  std::optional<jit::Module> module;

  jit::Function& entry() const {
    return module ? module->get_method("forward").function() : unit->get_function("f");
  }
  Program program() const { return module ? Program::of(*module) : Program::of(entry()); }
};

Compiled compile(const Script& script);

/// A real value as a fact of constants. Unknown for a variable that has not been set.
Fact observe(const c10::IValue& value);

/// Makes real inputs from the specs, apart from the analysis, which may find that none can run.
class Inputs {
 public:
  Inputs(const Compiled& compiled, const std::vector<std::string>& specs, const Domain& domain);

  /// The least sizes first, then random ones near them.
  std::vector<Sizes> chooseSizes(int count) const;
  /// With an odd seed, one tensor serves for all the inputs of its type and shape.
  jit::Stack make(const Compiled& compiled, const Sizes& sizes, size_t seed);

 private:
  c10::IValue make(const Fact& fact, const c10::TypePtr& type);
  at::Tensor make(const TensorFact& fact);

  std::shared_ptr<SymbolMap> map_ = std::make_shared<SymbolMap>();
  std::vector<c10::Argument> arguments_;
  std::vector<BoundInput> bound_;
  at::Generator random_;

  // For one set of inputs.
  Valuation valuation_;
  bool shares_ = false;
  std::map<std::pair<DType, std::vector<int64_t>>, at::Tensor> made_;
};

}  // namespace shapeprop::testing
