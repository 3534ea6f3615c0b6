// Between the text of a test and real TorchScript: compiling, making inputs, reading values.

#include "test/passes/harness/jit_support.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randint.h>
#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/frontend/sugared_value.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/import_source.h>

#include <random>
#include <sstream>

#include "passes/analysis.h"
#include "passes/types.h"

namespace shapeprop::testing {
namespace {

using Kind = Fact::Kind;

/// Supplies the names that Python would: `torch`, `fork`, and the script's classes.
class Names : public jit::Resolver {
 public:
  Names(const std::shared_ptr<jit::CompilationUnit>& unit, const std::string& classes)
      : classes_(classes),
        importer_(
            unit, &constants_,
            [this](const std::string&) { return std::make_shared<jit::Source>(classes_); },
            caffe2::serialize::kProducedFileFormatVersion) {}

  std::shared_ptr<jit::SugaredValue> resolveValue(const std::string& name,
                                                  jit::GraphFunction& /*caller*/,
                                                  const jit::SourceRange& where) override {
    if (name == "torch") return std::make_shared<jit::BuiltinModule>("aten");
    if (name == "fork") return jit::SpecialFormValue::create(prim::fork);
    if (name == "annotate") return jit::SpecialFormValue::create(prim::annotate);
    if (name == "RuntimeError") return std::make_shared<jit::ExceptionValue>(name);
    const c10::TypePtr type = resolveType(name, where);
    return type ? std::make_shared<jit::ClassValue>(type->expect<c10::ClassType>()) : nullptr;
  }

  c10::TypePtr resolveType(const std::string& name, const jit::SourceRange& /*where*/) override {
    if (classes_.find("class " + name + ":") == std::string::npos) return nullptr;
    return importer_.loadType(c10::QualifiedName("__torch__." + name));
  }

 private:
  std::string classes_;
  std::vector<c10::IValue> constants_;
  jit::SourceImporter importer_;
};

jit::Module makeModule(const Script& script, const std::string& name,
                       const std::shared_ptr<jit::CompilationUnit>& unit) {
  jit::Module module(c10::QualifiedName(name), unit, /*shouldMangle=*/true);
  for (const auto& [attribute, expression] : script.attributes) {
    const Compiled maker = compile("def f():\n  return " + expression + "\n");
    const c10::TypePtr type = maker.entry().getSchema().returns()[0].type();
    module.register_attribute(attribute, c10::unshapedType(type), maker.entry()({}));
  }
  for (const auto& [attribute, part] : script.submodules) {
    module.register_module(attribute, makeModule(part, name + "_" + attribute, unit));
  }
  module.define(script.source, std::make_shared<Names>(unit, script.classes));
  return module;
}

TensorFact observeTensor(const at::Tensor& tensor) {
  TensorFact fact(dtypeOf(tensor.scalar_type()),
                  Dims(tensor.sizes().begin(), tensor.sizes().end()));
  fact.layout = {tensor.is_contiguous(), false,
                 Dims(tensor.strides().begin(), tensor.strides().end()), tensor.storage_offset()};
  const bool floating = tensor.is_floating_point();
  if (floating && tensor.numel() > TensorFact::kMaxContents) return fact;
  const at::Tensor flat = tensor.to(floating ? at::kDouble : at::kLong).contiguous();
  Facts& elements = fact.contents.emplace();
  if (floating) {
    for (const double value : std::span(flat.const_data_ptr<double>(), flat.numel())) {
      elements.emplace_back(Real(value));
    }
    return fact;
  }
  const std::span values(flat.const_data_ptr<int64_t>(), flat.numel());
  for (const int64_t value : values) {
    elements.push_back(fact.dtype == DType::Bool ? Fact::boolean(value != 0) : Expr(value));
  }
  if (!values.empty()) fact.extremes = {std::ranges::min(values), std::ranges::max(values)};
  return fact;
}

}  // namespace

Compiled compile(const Script& script) try {
  auto unit = std::make_shared<jit::CompilationUnit>();
  if (script.source.find("def forward(") == std::string::npos) {
    unit->define(std::nullopt, script.source, std::make_shared<Names>(unit, script.classes),
                 nullptr);
    return {unit, std::nullopt};
  }
  std::stringstream file;
  makeModule(script, "Model", unit).save(file);
  jit::Module loaded = jit::load(file);
  // A loaded tensor cannot grow, and a failed attempt leaves it larger than its storage.
  for (const auto& [name, value] : loaded.named_attributes(/*recurse=*/false)) {
    if (value.isTensor()) loaded.setattr(name, value.toTensor().clone());
  }
  return {nullptr, loaded};
} catch (const jit::ErrorReport& error) {
  throw CompileError(error.what());
}

Fact observe(const c10::IValue& value) {
  if (value.isInt()) return Expr(value.toInt());
  if (value.isBool()) return Fact::boolean(value.toBool());
  if (value.isDouble()) return Real(value.toDouble());
  if (value.isNone()) return Fact::none();
  if (value.isString()) return Fact::string(value.toStringRef());
  if (value.isDevice()) return Fact::device(value.toDevice().str());
  if (value.isTensor()) return observeTensor(value.toTensor());
  RecordFact record;
  if (value.isList() || value.isTuple()) {
    for (const c10::IValue& item :
         value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef()) {
      record.values.push_back(observe(item));
    }
    return value.isList() ? Fact::list(record.values) : Fact::tuple(record.values);
  }
  if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) {
      record.keys.push_back(observe(entry.key()));
      record.values.push_back(observe(entry.value()));
    }
    return Fact::dict(record);
  }
  if (!value.isObject()) return {};
  const c10::ivalue::Object& object = value.toObjectRef();
  for (size_t slot = 0; slot < object.slots().size(); ++slot) {
    record.keys.push_back(Fact::string(object.type()->getAttributeName(slot)));
    // A field holds None until the constructor sets it.
    record.values.push_back(object.getSlot(slot).isNone() ? Fact() : observe(object.getSlot(slot)));
  }
  return Fact::object(record);
}

Inputs::Inputs(const Compiled& compiled, const std::vector<std::string>& specs,
               const Domain& domain)
    : random_(at::detail::createCPUGenerator()) {
  const auto& all = compiled.entry().getSchema().arguments();
  arguments_.assign(all.begin() + (compiled.module ? 1 : 0), all.end());
  std::vector<Parameter> parameters;
  for (const c10::Argument& argument : arguments_) {
    parameters.push_back({argument.name(), sketchOf(*argument.type()), std::nullopt});
    if (argument.default_value()) parameters.back().defaultValue = Fact();
  }
  const SymbolMap::Guard guard(map_);
  bound_ = bindInputs(parameters, specs, domain);
}

std::vector<Sizes> Inputs::chooseSizes(int count) const {
  static constexpr std::array kSteps{0, 1, 1, 2, 2, 3, 3, 4, 5, 7};
  std::mt19937 random(1);
  std::vector<Sizes> chosen;
  for (int attempt = 0; attempt < 8 * count && std::ssize(chosen) < count; ++attempt) {
    Sizes sizes;
    for (const Expr input : map_->pool().inputs()) {
      const SymbolInfo& symbol = input.node()->symbol;
      const int64_t step = attempt == 0 ? 0 : kSteps[random() % kSteps.size()];
      sizes[symbol.name] = std::min(symbol.range.lo + step, symbol.range.hi);
    }
    // With no symbol, runs still differ in their data and in the module's state.
    const bool isNew = sizes.empty() || std::ranges::find(chosen, sizes) == chosen.end();
    if (isNew && accepts(*map_, sizes) != false) chosen.push_back(sizes);
  }
  return chosen;
}

jit::Stack Inputs::make(const Compiled& compiled, const Sizes& sizes, size_t seed) {
  valuation_ = valuationOf(sizes);
  random_.set_current_seed(seed);
  shares_ = seed % 2 == 1;
  made_.clear();
  jit::Stack stack;
  if (compiled.module) stack.emplace_back(compiled.module->_ivalue());
  for (size_t i = 0; i < bound_.size(); ++i) {
    stack.push_back(bound_[i].given ? make(bound_[i].fact, arguments_[i].type())
                                    : arguments_[i].default_value().value());
  }
  return stack;
}

c10::IValue Inputs::make(const Fact& fact, const c10::TypePtr& type) {
  if (fact.isNone()) return {};
  if (type->kind() == c10::TypeKind::OptionalType) return make(fact, type->containedType(0));
  if (fact.is(Kind::Int)) return evaluate(fact.integer(), valuation_).value();
  if (fact.is(Kind::Bool)) return evaluate(fact.truth(), valuation_).value();
  if (fact.is(Kind::Float)) return fact.real().constant().value_or(1.5);
  if (fact.is(Kind::Str)) return fact.text();
  if (fact.isTensor()) return make(fact.tensor());
  c10::impl::GenericList items(type->containedType(0));
  for (const Fact& item : fact.items()) {
    items.push_back(make(item, type->containedType(fact.is(Kind::List) ? 0 : items.size())));
  }
  return fact.is(Kind::List) ? c10::IValue(items) : c10::ivalue::Tuple::create(items.vec());
}

at::Tensor Inputs::make(const TensorFact& fact) {
  std::vector<int64_t> shape;
  for (const Expr dim : fact.dims()) shape.push_back(evaluate(dim, valuation_).value());
  at::Tensor& tensor = made_[{fact.dtype, shape}];
  if (!tensor.defined() || !shares_) {
    tensor = at::randint(0, 3, shape, random_).to(static_cast<c10::ScalarType>(fact.dtype));
  }
  return tensor;
}

std::vector<std::string> propagatedTypes(const Script& script,
                                         const std::vector<std::string>& inputs,
                                         const std::string& op) {
  const Compiled compiled = compile(script);
  const auto graph = jit::toGraphFunction(compiled.entry()).graph()->copy();
  propagateShapes(graph, {inputs, {}}, compiled.module);
  graph->lint();
  std::map<int64_t, char> letters;
  std::vector<std::string> types;
  forEachNode(graph->block(), [&](jit::Node* node) {
    if (node->kind().toQualString() != op) return;
    const auto& type = node->output()->type()->expectRef<c10::TensorType>();
    std::string& text = types.emplace_back(type.scalarType() ? toString(*type.scalarType()) : "?");
    for (const auto& dim :
         type.symbolic_sizes().sizes().value_or(std::vector<c10::ShapeSymbol>())) {
      const auto letter = [&] {
        return letters.try_emplace(dim.value(), 'a' + letters.size()).first->second;
      };
      text += " " + (dim.is_static() ? std::to_string(dim.value()) : std::string(1, letter()));
    }
  });
  return types;
}

std::shared_ptr<SymbolMap> publishedMap(const Script& script,
                                        const std::vector<std::string>& inputs) {
  const Compiled compiled = compile(script);
  const Analysis analysis = analyze(compiled.program(), {inputs, {}});
  analysis.publish();
  return analysis.map;
}

std::string inferThroughDispatcher(const Script& script, const std::vector<std::string>& inputs) {
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("shapeprop::infer", "");
  jit::Stack stack{compile(script).module.value()._ivalue(), inputs};
  op.schema().checkAndNormalizeInputs(stack);
  op.callBoxed(stack);
  return stack.back().toStringRef();
}

}  // namespace shapeprop::testing
