#include "export/annotate/claims.h"

#include <algorithm>
#include <format>

#include "csrc/expr/parser.h"
#include "csrc/shape/kernels/axes.h"
#include "csrc/shape/merge.h"
#include "csrc/shape/symbol_map.h"
#include "export/annotate/witnesses.h"

namespace shapeprop::onnx_side {
namespace {

using Kind = Fact::Kind;

constexpr size_t kMaxFalseClaimsShown = 5;

/// The expression that a name stands for, if every name in it is a symbol.
std::optional<Expr> meaningOf(std::string_view name) {
  try {
    return SymbolMap::instance().dimOf(std::string(name));
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

class Declarer {
 public:
  Declarer(Model& model, bool keepUnproved) : model_(model), keepUnproved_(keepUnproved) {}

  void declareAll(const Graph& graph, size_t fixedInputs) {
    for (size_t i = fixedInputs; i < graph.inputs.size(); ++i) declare(model_[graph.inputs[i]]);
    for (const Initializer& initializer : graph.initializers) {
      const bool isInput = initializer.value - graph.firstValue < std::ssize(graph.inputs) &&
                           initializer.value >= graph.firstValue;
      if (!isInput && !initializer.isDefault) declare(model_[initializer.value]);
    }
    for (const GraphNode& node : graph.nodes) {
      for (const Attribute& attribute : node.attributes) {
        // A runtime makes a loop's index and condition as the body declares them.
        if (attribute.graph != nullptr) declareAll(*attribute.graph, node.is("Loop") ? 2 : 0);
      }
      for (const ValueId output : node.outputs) {
        if (output != kAbsent) declare(model_[output]);
      }
    }
  }

  void declare(Value& value) {
    std::optional<DeclaredType>& declared = value.declared;
    if (declared && !keepUnproved_) declared->dims.reset();
    std::vector<Container> containers;
    Fact element = value.fact;
    while (element.is(Kind::Optional) || element.is(Kind::List)) {
      containers.push_back(element.is(Kind::List) ? Container::Sequence : Container::Optional);
      element = element.is(Kind::List) ? summarize(element.asList()) : Fact(element.inner());
    }
    if (!element.isTensor()) return;
    const TensorFact& tensor = element.tensor();
    if (onnxCode(tensor.dtype) == 0 && !declared) return;
    // Where an optional and its element meet, the file knows which of the two a value is.
    const auto isSequence = [](Container container) { return container == Container::Sequence; };
    if (!declared || std::ranges::count_if(declared->containers, isSequence) !=
                         std::ranges::count_if(containers, isSequence)) {
      declared = DeclaredType{std::move(containers), DType::Unknown, std::nullopt};
    }
    if (onnxCode(tensor.dtype) != 0) declared->dtype = tensor.dtype;
    if (!tensor.shape) return;
    declared->dims.emplace().reserve(tensor.dims().size());
    for (const Expr dim : tensor.dims()) declared->dims->push_back(spelled(dim.simplified()));
  }

 private:
  DeclaredDim spelled(Expr dim) {
    // A negative size belongs to a value that is never computed.
    if (dim.isConstant()) return {std::max<int64_t>(dim.value(), -1), {}};
    const auto [entry, isNew] = names_.try_emplace(dim);
    // Equal names are a promise, which a number that changes during a run cannot keep.
    if (isNew && !dim.variesPerIteration() && std::ranges::none_of(dim.symbols(), isWildcard)) {
      entry->second = model_.keep(dim.str());
    }
    return {-1, entry->second};
  }

  Model& model_;
  bool keepUnproved_;
  std::unordered_map<Expr, std::string_view> names_;
};

std::string describe(const DeclaredType& declared) {
  std::string dims = declared.dims ? "" : "...";
  for (const DeclaredDim& dim : declared.dims.value_or(std::vector<DeclaredDim>())) {
    dims += dims.empty() ? "" : ",";
    dims += dim.size >= 0      ? std::to_string(dim.size)
            : dim.name.empty() ? "?"
                               : std::string(dim.name);
  }
  return std::format("{}[{}]", shortName(declared.dtype), dims);
}

class DeclarationChecker {
 public:
  /// Sizes that the model accepts may still not lead into a subgraph.
  bool isFalse(const DeclaredType& declared, const TensorFact& tensor, bool alwaysRuns) {
    const auto known = [](DType dtype) { return dtype != DType::Unknown; };
    if (known(declared.dtype) && known(tensor.dtype) && declared.dtype != tensor.dtype) return true;
    if (!declared.dims || !tensor.shape) return false;
    if (std::ssize(*declared.dims) != tensor.rank()) return true;
    for (size_t axis = 0; const DeclaredDim& dim : *declared.dims) {
      const Expr size = tensor.dims()[axis++].simplified();
      if (dim.size < 0 && (dim.name.empty() || dim.name == "?")) continue;
      const Expr claimed = dim.size >= 0 ? dim.size : claimedBy(dim.name, size, alwaysRuns);
      if (claimed == size || eq(claimed, size).isTrue()) continue;
      if (eq(claimed, size).isFalse()) return true;
      const auto differ = [&](const Valuation& sizes) { return differAt(claimed, size, sizes); };
      if (alwaysRuns && witnesses_.find(differ) != nullptr) return true;
    }
    return false;
  }

 private:
  /// A name that no input has stands for the first dim that bears it.
  Expr claimedBy(std::string_view name, Expr size, bool alwaysRuns) {
    if (const auto known = meanings_.find(name); known != meanings_.end()) return known->second;
    const auto meaning = meaningOf(name);
    if (meaning || alwaysRuns) meanings_[name] = meaning.value_or(size);
    return meaning.value_or(size);
  }

  std::unordered_map<std::string_view, Expr> meanings_;
  Witnesses witnesses_;
};

}  // namespace

void declareFacts(Model& model, bool keepUnproved) {
  Declarer(model, keepUnproved).declareAll(model.main(), model.main().inputs.size());
}

void declareNewFacts(Model& model, size_t first) {
  Declarer declarer(model, false);
  for (size_t id = first; id < model.values.size(); ++id) {
    if (!model.values[id].declared) declarer.declare(model.values[id]);
  }
}

void reserveDeclaredNames(const Model& model) {
  for (const Value& value : model.values) {
    if (!value.declared || !value.declared->dims ||
        (value.fact.isTensor() && value.fact.tensor().shape)) {
      continue;
    }
    for (const DeclaredDim& dim : *value.declared->dims)
      currentPool().reserveName(std::string(dim.name));
  }
}

void adoptOutputNames(const Model& model) {
  for (const ValueId id : model.main().outputs) {
    const Value& output = model[id];
    if (!output.fact.isTensor() || !output.fact.tensor().shape || !output.declared) continue;
    const auto& declared = output.declared->dims;
    const Dims& dims = output.fact.tensor().dims();
    for (size_t axis = 0; declared && declared->size() == dims.size() && axis < dims.size();
         ++axis) {
      const std::string name((*declared)[axis].name);
      const Expr dim = dims[axis].simplified();
      if (dim.isSymbol() && !name.empty() && asIdentifier(name) == name)
        currentPool().setName(dim, name);
    }
  }
}

void checkDeclared(const Model& model, Warnings& warnings) {
  DeclarationChecker checker;
  size_t count = 0;
  const std::function<void(const Graph&)> check = [&](const Graph& graph) {
    for (const GraphNode& node : graph.nodes) {
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph != nullptr && attribute.graph->reach == Reach::Runs)
          check(*attribute.graph);
      }
      for (const ValueId id : node.outputs) {
        if (id == kAbsent || !model[id].declared || !model[id].fact.isTensor()) continue;
        const Value& value = model[id];
        if (checker.isFalse(*value.declared, value.fact.tensor(), &graph == &model.main()) &&
            ++count <= kMaxFalseClaimsShown) {
          warnings.push_back(std::format("'{}' was declared {}, but is {}", value.name,
                                         describe(*value.declared), value.fact.str()));
        }
      }
    }
  };
  check(model.main());
  if (count > kMaxFalseClaimsShown) {
    warnings.push_back(
        std::format("{} more declared types were false", count - kMaxFalseClaimsShown));
  }
}

OutputNames::OutputNames(const Model& model, const ExportFacts& facts, Warnings& warnings) {
  std::map<std::string_view, Expr> introduced;
  const Graph& graph = model.main();
  for (size_t position = 0; position < graph.outputs.size(); ++position) {
    const Value& output = model[graph.outputs[position]];
    const auto names = facts.outputDimNames.find(std::string(output.name));
    if (names == facts.outputDimNames.end() || !output.fact.isTensor() ||
        !output.fact.tensor().shape ||
        std::ranges::count(graph.inputs, graph.outputs[position]) > 0) {
      continue;
    }
    const TensorFact& tensor = output.fact.tensor();
    for (const auto& [axis, name] : names->second) {
      if (axis < -tensor.rank() || axis >= tensor.rank()) {
        warnings.push_back(std::format("the output '{}' has no axis {}", output.name, axis));
        continue;
      }
      const Expr dim = tensor.dim(axis).simplified();
      const auto meaning = introduced.contains(name) ? introduced.at(name) : meaningOf(name);
      if (!meaning) {
        introduced.emplace(name, dim);
        currentPool().reserveName(name);
        if (dim.isSymbol()) currentPool().setName(dim, name);
      } else if (!eq(*meaning, dim).isTrue() && dim.str() != name) {
        warnings.push_back(std::format(
            "axis {} of the output '{}' is not proved to be '{}', so it is written as {}", axis,
            output.name, name, dim.str()));
        continue;
      }
      kept_.push_back({position, normalizeAxis(axis, tensor.rank()), name});
    }
  }
}

void OutputNames::declare(Model& model) const {
  for (const auto& [output, axis, name] : kept_) {
    auto& declared = model[model.main().outputs[output]].declared;
    if (declared && declared->dims) declared->dims->at(axis) = {-1, model.keep(name)};
  }
}

}  // namespace shapeprop::onnx_side
