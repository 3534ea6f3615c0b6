#include "csrc/shape/inputs.h"

#include <algorithm>
#include <charconv>
#include <format>
#include <ranges>

#include "csrc/expr/excerpt.h"
#include "csrc/expr/parser.h"
#include "csrc/shape/spec_syntax.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;
using Form = Spec::Form;

constexpr size_t kMaxRank = 64;

template <typename Number>
std::optional<Number> asNumber(const std::string& text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value)
                                                                  : std::nullopt;
}

/// The dims of `1x3x224x224` or `Bx3xHxW`. A name that merely has an x in it is not split; nor,
/// where it `mayBeName`, is one such as `box2`.
std::optional<std::vector<Spec>> crossedDims(const std::string& text, bool mayBeName) {
  std::string spelled = text;
  for (size_t at = 0; (at = spelled.find("×", at)) != std::string::npos;)
    spelled.replace(at, 2, "x");
  std::erase(spelled, ' ');
  std::vector<Spec> dims;
  for (const auto part : std::views::split(spelled, 'x')) {
    dims.push_back({Form::Bare, std::string(part.begin(), part.end()), {}});
  }
  const auto isNumber = [](const Spec& dim) { return asNumber<int64_t>(dim.text).has_value(); };
  const auto isSmallLetter = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const bool isName =
      mayBeName && dims.size() == 2 && std::ranges::any_of(dims[0].text, isSmallLetter);
  const bool plausible = dims.size() > 1 && !isName &&
                         std::ranges::none_of(dims, &std::string::empty, &Spec::text) &&
                         std::ranges::any_of(dims, isNumber);
  return plausible ? std::optional(dims) : std::nullopt;
}

/// What a spec must be, for a parameter whose type does not say.
Kind kindOf(const Spec& spec) {
  if (spec.form == Form::Quoted) return Kind::Str;
  if (spec.form == Form::Braces) return Kind::Dict;
  if (spec.form == Form::Group) return spec.text.empty() ? Kind::List : Kind::Tensor;
  if (spec.text == "bool" || spec.text == "True" || spec.text == "False") return Kind::Bool;
  const bool isFloat = asNumber<double>(spec.text) && !asNumber<int64_t>(spec.text);
  return spec.text == "float" || isFloat ? Kind::Float : Kind::Int;
}

class SpecReader {
 public:
  explicit SpecReader(const Domain& domain) : dims_(domain) {}

  void notice(const Spec& spec) {
    if (spec.form == Form::Bare || spec.form == Form::Quoted) dims_.notice(spec.text);
    for (const Spec& item : spec.items) notice(item);
  }

  void finish() const { dims_.finish(); }

  Fact read(const Spec& spec, const TypeSketch& type, const std::string& name) {
    if (spec.form == Form::Bare && (spec.text == "None" || spec.text == "none")) {
      const bool allowed =
          type.kind == Kind::Optional || type.kind == Kind::None || type.kind == Kind::Unknown;
      if (!allowed) throw UsageError("'" + name + "' cannot be None");
      return Fact::none();
    }
    switch (type.kind == Kind::Unknown ? kindOf(spec) : type.kind) {
      case Kind::Optional:
        return read(spec, type.parts.at(0), name);
      case Kind::Tensor:
        return tensor(spec);
      case Kind::List:
      case Kind::Tuple:
        return sequence(spec, type, name);
      case Kind::Dict:
        return dict(spec, type, name);
      case Kind::Int:
        if (word(spec, name, "an int") == "int") return dims_.integer(name);
        return integer(spec.text);
      case Kind::Float:
        if (word(spec, name, "a float") == "float") return Real();
        if (const auto value = asNumber<double>(spec.text)) return Real(*value);
        throw UsageError("'" + name + "' is a float: write 'float', or a number");
      case Kind::Bool:
        return boolean(word(spec, name, "a bool"), name);
      case Kind::Str:
        return Fact::string(spec.form == Form::Quoted ? spec.text : word(spec, name, "a string"));
      default:
        throw UsageError("no spec describes the type of '" + name + "'");
    }
  }

 private:
  static const std::string& word(const Spec& spec, const std::string& name, const char* type) {
    if (spec.form != Form::Bare) throw UsageError("'" + name + "' is " + type);
    return spec.text;
  }

  Expr integer(const std::string& text) {
    const Expr value =
        parseExpr(text, [&](const std::string& symbol) { return dims_.size(symbol); });
    if (!value.dependsOnlyOnInputs()) throw UsageError("the expression is too large");
    return value;
  }

  Fact boolean(const std::string& text, const std::string& name) {
    if (text == "bool") return ge(dims_.flag(name), 1);
    if (text == "True" || text == "true" || text == "1") return Cond(true);
    if (text == "False" || text == "false" || text == "0") return Cond(false);
    throw UsageError("'" + name + "' is a bool: write 'bool', 'True' or 'False'");
  }

  Expr dim(const Spec& spec) {
    if (spec.form == Form::Quoted) return dims_.readQuoted(spec.text);
    if (spec.form == Form::Bare) return dims_.readSpec(spec.text);
    if (spec.form == Form::Group && spec.text.empty() && spec.items.size() == 1) {
      return dim(spec.items.front());
    }
    throw UsageError("a dim is a number, a name or an expression");
  }

  TensorFact tensor(const Spec& spec) {
    std::optional<std::vector<Spec>> dims;
    std::optional<DType> dtype = DType::Float32;
    constexpr std::string_view kStrided = "strided ";
    const bool isStrided = spec.text.starts_with(kStrided);
    if (spec.form == Form::Bare) dims = crossedDims(spec.text, false);
    if (spec.form == Form::Group) {
      const bool single = spec.items.size() == 1 && spec.items[0].form == Form::Bare;
      dims = (single ? crossedDims(spec.items[0].text, true) : std::nullopt).value_or(spec.items);
      if (!spec.text.empty()) dtype = parseDType(spec.text.substr(isStrided ? kStrided.size() : 0));
    }
    if (!dims) throw UsageError("expected a tensor, such as f32[B,3,H,W]");
    if (!dtype || *dtype >= DType::String) {
      throw UsageError("'" + spec.text + "' is not a dtype; try f32, f16, i64 or bool");
    }
    if (dims->size() > kMaxRank) throw UsageError(std::format("it has over {} dims", kMaxRank));
    Dims shape;
    int64_t count = 1;
    for (const Spec& item : *dims) {
      shape.push_back(dim(item));
      if (shape.back().isConstant()) count = checked::mul(count, shape.back().value());
    }
    return {*dtype, shape, isStrided ? Layout() : Layout::packed()};
  }

  Fact sequence(const Spec& spec, const TypeSketch& type, const std::string& name) {
    const bool isTuple = type.kind == Kind::Tuple;
    if (spec.form != Form::Group || !spec.text.empty()) {
      throw UsageError("'" + name + "' is a " +
                       (isTuple ? "tuple: write (A, B)" : "list: write [A, B]"));
    }
    if (isTuple && spec.items.size() != type.parts.size()) {
      throw UsageError(std::format("'{}' is a tuple of {}", name, type.parts.size()));
    }
    Facts items;
    for (size_t i = 0; i < spec.items.size(); ++i) {
      const TypeSketch part = type.parts.empty() ? TypeSketch() : type.parts[isTuple ? i : 0];
      items.push_back(read(spec.items[i], part, name + "." + std::to_string(i)));
    }
    return isTuple ? Fact::tuple(std::move(items)) : Fact::list(std::move(items));
  }

  Fact dict(const Spec& spec, const TypeSketch& type, const std::string& name) {
    if (spec.form != Form::Braces) throw UsageError("'" + name + "' is a dict: write {KEY: A}");
    const auto parts =
        type.parts.empty() ? std::vector<TypeSketch>{{Kind::Str, {}}, {}} : type.parts;
    RecordFact entries;
    for (size_t i = 0; i < spec.items.size(); i += 2) {
      const Fact key = read(spec.items[i], parts[0], name);
      if (entries.find(key)) throw UsageError("the key " + key.str() + " is given twice");
      entries.keys.push_back(key);
      entries.values.push_back(read(spec.items[i + 1], parts[1], name + "." + spec.items[i].text));
    }
    return Fact::dict(std::move(entries));
  }

  DimReader dims_;
};

template <typename Step>
auto explaining(const std::string& text, const Step& step) {
  const auto explained = [&](const std::exception& error) {
    return UsageError("bad input spec " + excerpt(text) + ": " + error.what());
  };
  try {
    return step();
  } catch (const UsageError& error) {
    throw explained(error);
  } catch (const Overflow& error) {
    throw explained(error);
  } catch (const Contradiction& error) {
    throw explained(error);
  }
}

std::string listNames(const std::vector<Parameter>& parameters) {
  std::string names;
  for (const Parameter& parameter : parameters)
    names += (names.empty() ? "" : ", ") + parameter.name;
  return "the model takes (" + names + ")";
}

}  // namespace

std::vector<BoundInput> bindInputs(const std::vector<Parameter>& parameters,
                                   const std::vector<std::string>& specs, const Domain& domain) {
  SpecReader reader(domain);
  std::vector<NamedSpec> parsed;
  for (const std::string& text : specs) {
    reader.notice(parsed.emplace_back(explaining(text, [&] { return parseSpec(text); })).spec);
  }

  std::vector<std::optional<size_t>> specOf(parameters.size());
  for (const bool named : {true, false}) {
    for (size_t i = 0; i < parsed.size(); ++i) {
      if (parsed[i].name.empty() == named) continue;
      const auto position = static_cast<size_t>(
          named
              ? std::ranges::find(parameters, parsed[i].name, &Parameter::name) - parameters.begin()
              : std::ranges::find_if(specOf, std::logical_not<>()) - specOf.begin());
      if (position == parameters.size()) {
        throw UsageError((named ? "there is no input '" + parsed[i].name + "': "
                                : std::string("there are too many input specs: ")) +
                         listNames(parameters));
      }
      if (specOf[position]) throw UsageError("the input '" + parsed[i].name + "' is given twice");
      specOf[position] = i;
    }
  }

  std::vector<BoundInput> inputs;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto& [name, type, defaultValue] = parameters[i];
    if (const auto index = specOf[i]) {
      const auto read = [&, i] {
        return reader.read(parsed[*index].spec, parameters[i].type, parameters[i].name);
      };
      inputs.push_back({name, explaining(specs[*index], read), true});
    } else if (defaultValue) {
      inputs.push_back({name, *defaultValue, false});
    } else {
      throw UsageError("the input '" + name + "' has no spec, such as '" + name +
                       ":f32[B,3,H,W]': " + listNames(parameters));
    }
  }
  reader.finish();
  return inputs;
}

}  // namespace shapeprop
