#include "passes/scripts/scripts.h"

#include <torch/csrc/jit/frontend/resolver.h>
#include <torch/csrc/jit/frontend/sugared_value.h>
#include <torch/version.h>

#include <mutex>
#include <numbers>
#include <ranges>

#include "csrc/shape/dtype.h"
#include "passes/program.h"
#include "passes/scripts/sources.h"

namespace shapeprop {
namespace {

struct Script {
  std::string source;
  /// Each has a unit of its own, since it may be compiled while its caller is.
  std::shared_ptr<jit::CompilationUnit> unit;
  std::shared_ptr<jit::Graph> inlined;
};

class Library {
 public:
  static Library& instance() {
    static auto* const library = new Library;
    return *library;
  }

  jit::Function& function(const std::string& name);
  jit::Graph& body(const std::string& name);

  std::map<std::string, Script> scripts;
  std::map<Role, std::multimap<std::string, std::string>> byOperator;

 private:
  Library();
  void enter(std::string_view decorator, const std::string& function);

  std::recursive_mutex mutex_;
};

/// `torch` or `math`: aten's operators, and named constants.
struct Namespace : jit::BuiltinModule {
  Namespace() : BuiltinModule("aten") {}

  std::shared_ptr<jit::SugaredValue> attr(const jit::SourceRange& place, jit::GraphFunction& caller,
                                          const std::string& field) override {
    static const std::map<std::string, double> kNumbers{
        {"pi", std::numbers::pi}, {"inf", INFINITY}, {"nan", NAN}};
    const auto constant = [&](const c10::IValue& value) {
      return std::make_shared<jit::SimpleValue>(caller.graph()->insertConstant(value, place));
    };
    if (kNumbers.contains(field)) return constant(kNumbers.at(field));
    // 214 for torch 2.14. A file follows the release that exports it.
    if (field == "RELEASE") return constant(100 * TORCH_VERSION_MAJOR + TORCH_VERSION_MINOR);
    const auto dtype = parseDType(field);
    if (dtype && torchName(*dtype) == field) return constant(static_cast<int64_t>(*dtype));
    return BuiltinModule::attr(place, caller, field);
  }
};

struct Names : jit::Resolver {
  std::shared_ptr<jit::SugaredValue> resolveValue(const std::string& name,
                                                  jit::GraphFunction& /*caller*/,
                                                  const jit::SourceRange& /*place*/) override {
    if (name == "torch" || name == "math") return std::make_shared<Namespace>();
    if (name == "shapeprop" || name == "torchvision")
      return std::make_shared<jit::BuiltinModule>(name);
    Library& library = Library::instance();
    if (!library.scripts.contains(name)) return nullptr;
    return std::make_shared<jit::FunctionValue>(&library.function(name));
  }

  c10::TypePtr resolveType(const std::string& name, const jit::SourceRange& /*place*/) override {
    if (name == "Number") return c10::NumberType::get();
    const c10::TypePtr tensor = c10::TensorType::get();
    if (name == "Complex") return c10::TupleType::create({tensor, tensor});
    if (name != "IntegerLayer") return nullptr;
    return c10::TupleType::create({tensor, tensor, tensor, tensor, c10::IntType::get()});
  }
};

Library::Library() {
  std::string decorator;
  std::string* source = nullptr;
  for (const auto part : std::views::split(scriptSources(), '\n')) {
    const std::string_view line(part.begin(), part.end());
    if (line.starts_with("def ")) {
      const std::string name(line.substr(4, line.find('(') - 4));
      if (scripts.contains(name)) throw std::logic_error("two scripts are named " + name);
      source = &scripts[name].source;
      if (!decorator.empty()) enter(std::exchange(decorator, ""), name);
    } else if (line.starts_with('@') || !decorator.empty()) {
      decorator += line;
      continue;
    } else if (!line.empty() && line[0] != ' ' && line[0] != ')') {
      source = nullptr;
    }
    if (source != nullptr) source->append(line).push_back('\n');
  }
}

void Library::enter(std::string_view decorator, const std::string& function) {
  static const std::map<std::string_view, Role> kRoles{
      {"@decomposes", Role::Decomposition},
      {"@decomposes_complex", Role::ComplexDecomposition},
      {"@differentiates", Role::Derivative}};
  auto& entries = byOperator[kRoles.at(decorator.substr(0, decorator.find('(')))];
  for (bool isQuoted = false; const auto piece : std::views::split(decorator, '"')) {
    if (!std::exchange(isQuoted, !isQuoted)) continue;
    for (const auto word : std::views::split(piece, ' ')) {
      const std::string name(word.begin(), word.end());
      entries.emplace(name.find("::") == std::string::npos ? "aten::" + name : name, function);
    }
  }
}

jit::Function& Library::function(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  Script& script = scripts.at(name);
  if (!script.unit) {
    auto unit = std::make_shared<jit::CompilationUnit>();
    unit->define(std::nullopt, script.source, std::make_shared<Names>(), nullptr);
    script.unit = std::move(unit);
  }
  return script.unit->get_function(name);
}

jit::Graph& Library::body(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<jit::Graph>& inlined = scripts.at(name).inlined;
  if (!inlined) inlined = Program::of(function(name)).graph;
  return *inlined;
}

}  // namespace

std::vector<std::string> scriptsFor(Role role, const std::string& name,
                                    const std::string& overload) {
  const auto& entries = Library::instance().byOperator.at(role);
  const std::string exact = name + "." + (overload.empty() ? "default" : overload);
  const auto [first, last] = entries.equal_range(entries.contains(exact) ? exact : name);
  const auto functions = std::views::values(std::ranges::subrange(first, last));
  return {functions.begin(), functions.end()};
}

std::vector<std::string> operatorsWithScripts(Role role) {
  const auto names = std::views::keys(Library::instance().byOperator.at(role));
  return {names.begin(), names.end()};
}

std::vector<std::string> scriptNames() {
  const auto names = std::views::keys(Library::instance().scripts);
  return {names.begin(), names.end()};
}

const c10::FunctionSchema& schemaOfScript(const std::string& name) {
  return Library::instance().function(name).getSchema();
}

Values insertScript(jit::Graph& graph, const std::string& name,
                    at::ArrayRef<jit::Value*> arguments) {
  Values results = jit::insertGraph(graph, Library::instance().body(name), arguments);
  if (results.front()->type()->kind() != c10::TypeKind::TupleType) return results;
  return graph.insertNode(graph.createTupleUnpack(results.front()))->outputs().vec();
}

}  // namespace shapeprop
