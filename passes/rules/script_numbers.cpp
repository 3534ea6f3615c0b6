// TorchScript's operators on ints, floats, bools and strings.

#include <algorithm>

#include "csrc/shape/kernels/slice.h"
#include "csrc/shape/merge.h"
#include "csrc/shape/scalar.h"
#include "passes/rules/script.h"

namespace shapeprop::aten {
namespace {

using Kind = Fact::Kind;
using enum BinaryOp;

DType commonType(const Fact& a, const Fact& b) { return promote(scalarType(a), scalarType(b)); }

Rule arithmetic(BinaryOp op) {
  return [op](const Call& call) {
    return compute(op, call[0], call[1], commonType(call[0], call[1]));
  };
}

Rule inFloats(BinaryOp op) {
  return [op](const Call& call) { return compute(op, call[0], call[1], DType::Float64); };
}

Rule unary(UnaryOp op) {
  return [op](const Call& call) { return compute(op, call[0], scalarType(call[0])); };
}

Rule shift(BinaryOp op) {
  return [op](const Call& call) {
    const auto bits = call[1].is(Kind::Int) ? call[1].integer().constant() : std::nullopt;
    if (!call[0].is(Kind::Int) || !bits || *bits < 0 || *bits > 32) return Fact();
    return compute(op, call[0], Expr(int64_t{1} << *bits), DType::Int64);
  };
}

/// `math.floor` and `math.ceil` give ints.
Rule rounding(Rounding mode) {
  return [mode](const Call& call) -> Fact {
    if (!call[0].is(Kind::Float)) return call[0];
    const auto rounded = toInteger(call[0].real(), mode);
    return rounded ? Fact(*rounded) : Fact();
  };
}

Rule conversion(DType dtype) {
  return [dtype](const Call& call) { return convert(call[0], dtype); };
}

Fact fold(BinaryOp op, const Facts& numbers) {
  Fact total = numbers.front();
  for (const Fact& number : std::span(numbers).subspan(1)) {
    total = compute(op, total, number, commonType(total, number));
  }
  return total;
}

/// `min(a, b)` or `min(list)`.
Rule extremum(BinaryOp op) {
  return [op](const Call& call) {
    if (call[1].is(Kind::List)) throw Undecidable("either list may be the result");
    if (call.size() == 2) return fold(op, {call[0], call[1]});
    demand(ge(call[0].asList().length, 1), "the list is empty");
    return call[0].hasItems() ? fold(op, call[0].items()) : sample(call[0].asList());
  };
}

/// `sum`, `any` and `all` of a list.
Rule foldList(BinaryOp op, const Fact& start) {
  return [op, start](const Call& call) {
    if (!call[0].hasItems()) return Fact();
    Facts numbers{start};
    for (const Fact& item : call[0].items()) {
      numbers.push_back(op == Add ? item : convert(item, DType::Bool));
    }
    return fold(op, numbers);
  };
}

Fact add(const Call& call) {
  if (call[0].is(Kind::Str) && call[1].is(Kind::Str))
    return Fact::string(call.text(0) + call.text(1));
  return arithmetic(Add)(call);
}

/// Whether two values are the same object, which `is` asks mostly about None.
Cond isSame(const Fact& a, const Fact& b) {
  const auto mayBeNone = [](const Fact& fact) {
    return fact.isUnknown() || fact.is(Kind::Optional) || fact.is(Kind::Never);
  };
  if (mayBeNone(a) || mayBeNone(b)) return freshBool();
  if (a.isNone() || b.isNone()) return Cond(a.isNone() && b.isNone());
  if (a.is(Kind::Bool) && b.is(Kind::Bool)) return areEqual(a, b);
  if (a.id() == 0 || b.id() == 0 || a.is(Kind::Float)) return freshBool();
  if (a.id() == b.id()) return Cond(true);
  // Aliasing that a loop has yet to reveal makes the loop walk again.
  return SymbolMap::instance().heap().mayBeSameObject(a.id(), b.id()) ? freshBool() : Cond(false);
}

/// Fills in the values, so that an error that the model raises reads as it would at run time.
/// Only what prints the same in both places gives a known string.
Fact format(const Call& call) {
  if (!call[0].is(Kind::Str)) return {};
  std::string text = call.text(0);
  size_t at = 0;
  for (const Fact& argument : call.arguments().subspan(1)) {
    const bool isInt = argument.is(Kind::Int) && argument.integer().constant();
    at = text.find("{}", at);
    if (at == std::string::npos || (!isInt && !argument.is(Kind::Str))) return {};
    const std::string value = isInt ? argument.str() : argument.text();
    text.replace(at, 2, value);
    at += value.size();
  }
  return Fact::string(text);
}

Fact toString(const Call& call) {
  if (call[0].is(Kind::Str) || call[0].is(Kind::Device)) return Fact::string(call.text(0));
  return call[0].is(Kind::Int) && call.integer(0).constant() ? Fact::string(call[0].str()) : Fact();
}

/// A member of an enum is an object of two fields: its name and its value.
Fact enumField(const Fact& member, size_t field) {
  return member.is(Kind::Object) && member.record().known ? member.record().values[field] : Fact();
}

Cond sameMember(const Call& call) { return areEqual(enumField(call[0], 1), enumField(call[1], 1)); }

Fact deviceType(const Call& call) {
  if (!call[0].is(Kind::Device)) return {};
  return Fact::string(call.text(0).substr(0, call.text(0).find(':')));
}

Fact unknown(const Call& /*call*/) { return {}; }

const Rules kRules(
    Operands::Script,
    {
        {"add", add},
        {"sub", arithmetic(Subtract)},
        {"mul", arithmetic(Multiply)},
        {"div", inFloats(TrueDivide)},
        {"floordiv", arithmetic(FloorDivide)},
        {"remainder", arithmetic(Remainder)},
        {"divmod.int",
         [](const Call& call) {
           return Fact::tuple({arithmetic(FloorDivide)(call), arithmetic(Remainder)(call)});
         }},
        {"fmod", inFloats(Fmod)},
        {"pow", inFloats(Power)},
        {"pow.int_to_int", arithmetic(Power)},
        {"__lshift__", shift(Multiply)},
        {"__rshift__", shift(FloorDivide)},
        {"prim::min", extremum(Min)},
        {"prim::max", extremum(Max)},
        {"sum", foldList(Add, Expr(0))},
        {"any", foldList(Or, Cond(false))},
        {"all", foldList(And, Cond(true))},
        {"lt", arithmetic(Less)},
        {"le", arithmetic(LessEqual)},
        {"gt", arithmetic(Greater)},
        {"ge", arithmetic(GreaterEqual)},
        {"eq", [](const Call& call) { return areEqual(call[0], call[1]); }},
        {"ne", [](const Call& call) { return !areEqual(call[0], call[1]); }},
        {"__is__", [](const Call& call) { return isSame(call[0], call[1]); }},
        {"__isnot__", [](const Call& call) { return !isSame(call[0], call[1]); }},
        {"__and__", arithmetic(And)},
        {"__or__", arithmetic(Or)},
        {"__xor__", arithmetic(Xor)},
        {"__not__", unary(UnaryOp::Not)},
        {"neg", unary(UnaryOp::Negate)},
        {"prim::abs", unary(UnaryOp::Abs)},
        {"floor", rounding(Rounding::Floor)},
        {"ceil", rounding(Rounding::Ceil)},
        {"round",
         [](const Call& call) { return compute(UnaryOp::Round, call[0], DType::Float64); }},
        {"sqrt", [](const Call& call) { return compute(UnaryOp::Sqrt, call[0], DType::Float64); }},
        {"Int", conversion(DType::Int64)},
        {"Float", conversion(DType::Float64)},
        {"Bool", conversion(DType::Bool)},
        {"__range_length",
         [](const Call& call) {
           return rangeLength(call.integer(0), call.integer(1), call.integer(2));
         }},
        {"__derive_index",
         [](const Call& call) { return call.integer(1) + call.integer(0) * call.integer(2); }},
        {"eq.enum", sameMember},
        {"ne.enum", [](const Call& call) { return !sameMember(call); }},
        {"prim::EnumName", [](const Call& call) { return enumField(call[0], 0); }},
        {"prim::EnumValue", [](const Call& call) { return enumField(call[0], 1); }},
        {"format", format},
        {"str", toString},
        {"prim::type", deviceType},
        {"device",
         [](const Call& call) {
           return call[0].is(Kind::Str) ? Fact::device(call.text(0)) : Fact();
         }},
        {"prim::unchecked_unwrap_optional _unwrap_optional",
         [](const Call& call) { return call[0]; }},
        // The domain has no autocast but the model's own.
        {"is_autocast_enabled is_autocast_cpu_enabled", [](const Call&) { return Cond(false); }},
        {"is_scripting", [](const Call&) { return Cond(true); }},
        // These neither fail on sizes nor keep their arguments.
        {"log log2 log10 log1p exp expm1 sin cos tan tanh erf isnan isinf isfinite degrees radians "
         "asin acos atan sinh cosh asinh acosh atanh "
         "fabs lower upper strip startswith endswith join replace warn prim::Print is_grad_enabled "
         "set_grad_enabled "
         "percentFormat",
         unknown},
    });

}  // namespace

Cond areEqual(const Fact& a, const Fact& b) {
  if (a.isNumber() && b.isNumber()) {
    const Fact equal = compute(Equal, a, b, commonType(a, b));
    return equal.is(Kind::Bool) ? equal.truth() : freshBool();
  }
  if (a.is(b.kind()) && (a.is(Kind::Str) || a.is(Kind::Device))) return Cond(a.text() == b.text());
  if (a.hasItems() && b.hasItems()) {
    Cond all(a.items().size() == b.items().size());
    for (size_t i = 0; !all.isFalse() && i < a.items().size(); ++i) {
      all = all && areEqual(a.items()[i], b.items()[i]);
    }
    return all;
  }
  if (a.is(Kind::List) && b.is(Kind::List))
    return eq(a.asList().length, b.asList().length) && freshBool();
  return a.isNone() || b.isNone() ? isSame(a, b) : freshBool();
}

}  // namespace shapeprop::aten
