#include "export/annotate/inputs.h"

#include <algorithm>
#include <format>
#include <set>

#include "csrc/expr/parser.h"
#include "csrc/shape/defaults.h"
#include "csrc/shape/inputs.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/spec_syntax.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop::onnx_side {
namespace {

using Kind = Fact::Kind;
using DimSource = std::function<Expr(const DeclaredDim&)>;

/// Converters write these for "any size", on dims that have nothing to do with each other.
bool isPlaceholder(std::string_view name) {
  return name.empty() || name == "?" || name == "*" || name == "-1" || name == "None";
}

bool isPlainTensor(const Value& value) {
  return value.declared && value.declared->containers.empty();
}

/// `open` gives the dims that are no constants, except in a sequence, whose elements may differ.
Fact declaredFact(const Value& value, const DimSource& open) {
  if (!value.declared) return {};
  const auto& [containers, dtype, dims] = *value.declared;
  const bool inSequence = std::ranges::count(containers, Container::Sequence) > 0;
  TensorFact tensor(dtype, std::nullopt);
  if (dims) {
    tensor.shape.emplace();
    int64_t count = 1;
    for (const DeclaredDim& dim : *dims) {
      if (dim.size > 0 && __builtin_mul_overflow(count, dim.size, &count)) {
        throw UsageError("the input '" + std::string(value.name) +
                         "' has a size that overflows 64 bits");
      }
      tensor.shape->push_back(dim.size >= 0 ? dim.size
                              : inSequence  ? currentPool().wildcard(Range::atLeast(0))
                                            : open(dim));
    }
  }
  Fact fact = tensor;
  for (size_t level = containers.size(); level-- > 0;) {
    if (containers[level] == Container::Optional) {
      fact = Fact::optional(fact);
      continue;
    }
    const bool nested = level > 0 && containers[level - 1] == Container::Sequence;
    fact =
        ListFact::summary(nested ? currentPool().wildcard(Range::atLeast(0)) : freshSize(), fact);
  }
  return fact;
}

/// States the dims as they were specified, not as the constraints have since rewritten them. One
/// that can only have one size is fixed, so that a runtime refuses the others.
void declareDims(Model& model, Value& input, const Dims& dims) {
  auto& declared = input.declared->dims.emplace();
  for (const Expr dim : dims) {
    const auto size = dim.constant();
    declared.push_back(size ? DeclaredDim{*size, {}}
                            : DeclaredDim{-1, model.keep(byLabel(dim).str())});
  }
}

/// The spec of each input that has one, bound as `bindInputs` binds them.
std::map<ValueId, Spec> specsByInput(const Model& model, const std::vector<std::string>& texts) {
  ValueIds unbound = requiredInputs(model.main());
  std::vector<NamedSpec> specs;
  for (const std::string& text : texts) {
    try {
      specs.push_back(parseSpec(text));
    } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): `bindInputs` explains it.
    }
  }
  std::ranges::stable_partition(specs, [](const NamedSpec& spec) { return !spec.name.empty(); });
  std::map<ValueId, Spec> bound;
  for (const NamedSpec& spec : specs) {
    const auto input = std::ranges::find_if(
        unbound, [&](ValueId id) { return spec.name.empty() || model[id].name == spec.name; });
    if (input == unbound.end()) continue;
    bound[*input] = spec.spec;
    unbound.erase(input);
  }
  return bound;
}

Fact specifiedInput(Model& model, Value& input, const Spec& spec, const TensorFact& given) {
  if (!isPlainTensor(input)) {
    throw UsageError("the input '" + std::string(input.name) +
                     "' is not a tensor, so it takes no spec");
  }
  const DType dtype = input.declared->dtype;
  if (spec.form == Spec::Form::Group && !spec.text.empty() && given.dtype != dtype) {
    throw UsageError(std::format("the input '{}' is {}, not {}", input.name, shortName(dtype),
                                 shortName(given.dtype)));
  }
  declareDims(model, input, given.dims());
  return TensorFact(dtype, given.shape);
}

/// A spec may have replaced a symbol that a condition is about. Assuming less is sound.
void assumeWhereKnown(const DimReader& reader, const std::vector<std::string>& conditions) {
  for (const std::string& text : conditions) {
    try {
      parseCond(text, knownSymbols(currentPool()));
    } catch (const UsageError&) {
      continue;
    }
    reader.assumeOfEachAxis(text);
  }
}

/// A caller may leave out an input that has an initializer, which need not be in the default range.
void allowInitializers(const Model& model, Domain& domain) {
  for (const Initializer& initializer : model.main().initializers) {
    const auto& declared = model[initializer.value].declared;
    if (!initializer.isDefault || !declared || !declared->dims || !initializer.fact.isTensor()) {
      continue;
    }
    const Dims& sizes = initializer.fact.tensor().dims();
    for (size_t axis = 0; axis < std::min(sizes.size(), declared->dims->size()); ++axis) {
      const DeclaredDim& dim = (*declared->dims)[axis];
      if (dim.size >= 0 || Pool::kDefaultRange.contains(sizes[axis].value())) continue;
      Range& range = domain.defaultRanges.try_emplace(std::string(dim.name), Pool::kDefaultRange)
                         .first->second;
      range = range.hull(Range::point(sizes[axis].value()));
    }
  }
}

/// The other shapes will refer to a dim that had no name.
void nameAnonymousDims(Model& model, const std::map<ValueId, Spec>& specs) {
  std::set<std::string_view> taken;
  std::vector<DeclaredDim*> anonymous;
  for (const ValueId id : model.main().inputs) {
    Value& input = model[id];
    const bool hasSequence =
        input.declared && std::ranges::count(input.declared->containers, Container::Sequence) > 0;
    if (specs.contains(id) || !input.declared || !input.declared->dims || hasSequence) continue;
    for (DeclaredDim& dim : *input.declared->dims) {
      taken.insert(dim.name);
      if (dim.size < 0 && isPlaceholder(dim.name)) anonymous.push_back(&dim);
    }
  }
  for (int count = 0; DeclaredDim* dim : anonymous) {
    do {
      dim->name = model.keep("S" + std::to_string(count++));
    } while (taken.contains(dim->name));
  }
}

/// The tensor that stands for a TorchScript tensor, number or list of numbers.
Fact asTensor(const Fact& fact, DType dtype) {
  if (fact.isNumber()) return scalarTensor(fact, dtype);
  if (fact.isTensor()) return TensorFact(dtype, fact.tensor().shape);
  const auto isInt = [](const Fact& item) { return item.is(Kind::Int); };
  if (!fact.hasItems() || dtype != DType::Int64 || !std::ranges::all_of(fact.items(), isInt)) {
    return {};
  }
  Dims values;
  std::ranges::transform(fact.items(), std::back_inserter(values), &Fact::integer);
  return vectorTensor(values);
}

Fact adoptedInput(Model& model, Value& input) {
  const Fact* known = SymbolMap::instance().find(std::string(input.name));
  if (!input.declared) return {};
  auto& [containers, dtype, dims] = *input.declared;
  if (known == nullptr) {
    // A parameter that is passed in has the dims that the exporter saw. It made up any name.
    for (DeclaredDim& dim : dims ? std::span(*dims) : std::span<DeclaredDim>()) dim.name = {};
    return declaredFact(input, [](const DeclaredDim&) { return freshSize(); });
  }
  const bool isOptional = containers == std::vector{Container::Optional};
  const Fact tensor = asTensor(known->is(Kind::Optional) ? known->inner() : *known, dtype);
  if (tensor.isTensor() && tensor.tensor().shape && (containers.empty() || isOptional)) {
    declareDims(model, input, tensor.tensor().dims());
    return isOptional ? Fact::optional(tensor) : tensor;
  }
  if (!containers.empty()) dims.reset();
  if (containers == std::vector{Container::Sequence} && known->hasItems()) {
    Facts items;
    for (const Fact& item : known->items()) items.push_back(asTensor(item, dtype));
    return Fact::list(std::move(items));
  }
  return declaredFact(input, [](const DeclaredDim&) { return freshSize(); });
}

}  // namespace

ValueIds requiredInputs(const Graph& graph) {
  std::set<ValueId> initialized;
  for (const Initializer& initializer : graph.initializers) initialized.insert(initializer.value);
  ValueIds required;
  std::ranges::copy_if(graph.inputs, std::back_inserter(required),
                       [&](ValueId id) { return !initialized.contains(id); });
  return required;
}

Facts readInputs(Model& model, const AnnotateOptions& options, const Domain& stated) {
  const std::map<ValueId, Spec> specs = specsByInput(model, options.inputs);
  nameAnonymousDims(model, specs);
  Domain domain = options.domain;
  // The metadata does not say which ranges were promised.
  domain.defaultRanges = stated.ranges;
  allowInitializers(model, domain);
  DimReader reader(domain);
  // In a dim such as `2*K`, the file knows `K` for a size even if no dim is just that.
  for (const auto& [name, range] : stated.ranges) reader.notice(name);
  for (const ValueId id : model.main().inputs) {
    const auto& declared = model[id].declared;
    if (specs.contains(id) || !declared || !declared->dims) continue;
    for (const DeclaredDim& dim : *declared->dims) reader.notice(std::string(dim.name));
  }
  const auto read = [&](const DeclaredDim& dim) {
    return reader.readDeclared(std::string(dim.name));
  };
  for (const ValueId id : model.main().inputs) {
    if (!specs.contains(id)) model[id].fact = declaredFact(model[id], read);
  }

  const ValueIds required = requiredInputs(model.main());
  std::vector<Parameter> parameters;
  for (const ValueId id : required)
    parameters.push_back({std::string(model[id].name), {Kind::Tensor, {}}, Fact()});
  Domain ofSpecs = options.domain;
  ofSpecs.assumptions.clear();
  const auto bound = bindInputs(parameters, options.inputs, ofSpecs);
  for (size_t i = 0; i < bound.size(); ++i) {
    if (!bound[i].given) continue;
    Value& input = model[required[i]];
    input.fact = specifiedInput(model, input, specs.at(required[i]), bound[i].fact.tensor());
  }
  assumeWhereKnown(reader, stated.assumptions);
  reader.finish();
  Facts facts;
  for (const ValueId id : model.main().inputs) facts.push_back(model[id].fact);
  return facts;
}

Facts adoptInputs(Model& model) {
  Facts facts;
  for (const ValueId id : model.main().inputs) facts.push_back(adoptedInput(model, model[id]));
  return facts;
}

}  // namespace shapeprop::onnx_side
