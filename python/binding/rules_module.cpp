// shapeprop._rules: shape rules written in Python.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "csrc/shape/kernels/broadcast.h"
#include "csrc/shape/merge.h"
#include "passes/aliasing.h"
#include "passes/rules/call.h"
#include "python/binding/errors.h"

namespace py = pybind11;

namespace shapeprop {
namespace {

/// One run of a Python rule. Its expressions belong to an analysis that may not outlive it.
class RuleRun {
 public:
  RuleRun() : previous_(std::exchange(current(), ++count())) {}
  RuleRun(const RuleRun&) = delete;
  RuleRun& operator=(const RuleRun&) = delete;
  ~RuleRun() { current() = previous_; }

  /// 0 outside a rule.
  static uint64_t& current() {
    thread_local uint64_t id = 0;
    return id;
  }

  static void demandCurrent(uint64_t id) {
    if (id == 0 || id != current()) throw UsageError("sizes exist only while their rule runs");
  }

 private:
  /// Guarded by the GIL.
  static uint64_t& count() {
    static uint64_t runs = 0;
    return runs;
  }

  uint64_t previous_;
};

/// An expression or a condition in Python's hands.
template <typename T>
struct Lent {
  T value;
  uint64_t run = RuleRun::current();

  const T& get() const {
    RuleRun::demandCurrent(run);
    return value;
  }
};

using Size = std::variant<int64_t, Lent<Expr>>;
using Truth = std::variant<bool, Lent<Cond>>;

Expr exprOf(const Size& size) {
  return size.index() == 0 ? Expr(std::get<0>(size)) : std::get<1>(size).get();
}

Cond condOf(const Truth& truth) {
  return truth.index() == 0 ? Cond(std::get<0>(truth)) : std::get<1>(truth).get();
}

Size lend(Expr expr) {
  const auto value = expr.constant();
  return value ? Size(*value) : Size(Lent<Expr>{expr});
}

Truth lend(const Cond& condition) {
  return condition.isDecided() ? Truth(condition.isTrue()) : Truth(Lent<Cond>{condition});
}

Dims dimsOf(const std::vector<Size>& sizes) {
  Dims dims;
  for (const Size& size : sizes) dims.push_back(exprOf(size));
  return dims;
}

py::tuple lend(const Dims& dims) {
  py::list sizes;
  for (const Expr dim : dims) sizes.append(lend(dim));
  return {sizes};
}

py::object tensorClass() { return py::module_::import("shapeprop.rules").attr("Tensor"); }

/// Throws `Undecidable` for an argument that is known too little to call a rule with.
py::object toPython(const Fact& fact) {
  using Kind = Fact::Kind;
  if (fact.isNone()) return py::none();
  if (fact.is(Kind::Int)) return py::cast(lend(fact.integer()));
  if (fact.is(Kind::Bool)) return py::cast(lend(fact.truth().simplified()));
  if (fact.is(Kind::Str) || fact.is(Kind::Device)) return py::str(fact.text());
  if (fact.is(Kind::Float) && fact.real().constant()) return py::float_(*fact.real().constant());
  if (fact.isTensor() && fact.tensor().dtype != DType::Unknown) {
    const py::object dtype =
        py::module_::import("torch").attr(py::str(torchName(fact.tensor().dtype)));
    return tensorClass()(dtype, lend(fact.tensor().dims()));
  }
  if (fact.is(Kind::List) || fact.is(Kind::Tuple)) {
    py::list items;
    for (const Fact& item : elementsOf(fact)) items.append(toPython(item));
    return fact.is(Kind::List) ? py::object(items) : py::tuple(items);
  }
  if (fact.isTensor()) throw Undecidable("a dtype is not known");
  return py::ellipsis();
}

Fact fromPython(const py::handle& value) {
  if (value.is_none()) return Fact::none();
  if (value.is(py::ellipsis())) return {};
  if (py::isinstance<py::bool_>(value) || py::isinstance<Lent<Cond>>(value)) {
    return condOf(value.cast<Truth>());
  }
  if (py::isinstance<py::int_>(value) || py::isinstance<Lent<Expr>>(value)) {
    return exprOf(value.cast<Size>());
  }
  if (py::isinstance(value, tensorClass())) {
    const Dims shape = dimsOf(value.attr("shape").cast<std::vector<Size>>());
    for (const Expr size : shape) demand(ge(size, 0), "a size is negative");
    const auto dtype = parseDType(py::str(value.attr("dtype")).cast<std::string>());
    return TensorFact(dtype.value_or(DType::Unknown), shape);
  }
  if (!py::isinstance<py::list>(value) && !py::isinstance<py::tuple>(value)) {
    throw UsageError("a rule cannot return " + py::repr(value).cast<std::string>());
  }
  Facts items;
  for (const py::handle item : value) items.push_back(fromPython(item));
  return py::isinstance<py::list>(value) ? Fact::list(std::move(items))
                                         : Fact::tuple(std::move(items));
}

/// Our exceptions cross the Python frames of a rule as the module's own, and are restored here.
Fact callRule(const py::function& rule, const aten::Call& call) {
  const RuleRun run;
  try {
    py::list arguments;
    for (const Fact& argument : call.arguments()) arguments.append(toPython(argument));
    return fromPython(rule(*arguments));
  } catch (const py::error_already_set& error) {
    const auto module = py::module_::import("shapeprop._rules");
    const auto message = [&] { return py::str(error.value()).cast<std::string>(); };
    if (error.matches(module.attr("Contradiction"))) throw Contradiction(message());
    if (error.matches(module.attr("Undecidable"))) throw Undecidable(message());
    throw;
  }
}

void registerPythonRule(const std::string& names, py::function rule) {
  // The pass copies and drops rules without holding the GIL.
  const std::shared_ptr<py::function> shared(new py::function(std::move(rule)),
                                             [](py::function* held) {
                                               const py::gil_scoped_acquire gil;
                                               delete held;
                                             });
  aten::registerRule(names, [shared](const aten::Call& call) {
    const py::gil_scoped_acquire gil;
    return callRule(*shared, call);
  });
}

template <Expr (*Divide)(Expr, Expr)>
Expr checkedDivision(Expr a, Expr b) {
  demand(ne(b, 0), "integer division by zero");
  return Divide(a, b);
}

void bindSizes(py::module_& module) {
  py::class_<Lent<Expr>> size(module, "Dim");
  const auto arithmetic = [&](const std::string& name, Expr (*apply)(Expr, Expr)) {
    size.def(
        ("__" + name + "__").c_str(),
        [apply](const Lent<Expr>& a, const Size& b) { return lend(apply(a.get(), exprOf(b))); },
        py::is_operator());
    size.def(("__r" + name + "__").c_str(),
             [apply](const Lent<Expr>& b, int64_t a) { return lend(apply(a, b.get())); },
             py::is_operator());
  };
  arithmetic("add", operator+);
  arithmetic("sub", operator-);
  arithmetic("mul", operator*);
  arithmetic("floordiv", checkedDivision<floorDiv>);
  arithmetic("mod", checkedDivision<mod>);
  for (const auto& [name, compare] : {std::pair("__eq__", &eq),
                                      {"__ne__", &ne},
                                      {"__lt__", &lt},
                                      {"__le__", &le},
                                      {"__gt__", &gt},
                                      {"__ge__", &ge}}) {
    size.def(
        name,
        [test = compare](const Lent<Expr>& a, const Size& b) {
          return lend(test(a.get(), exprOf(b)));
        },
        py::is_operator());
  }
  size.def("__neg__", [](const Lent<Expr>& a) { return lend(-a.get()); })
      .def("__abs__", [](const Lent<Expr>& a) { return lend(abs(a.get())); })
      .def("__bool__",
           [](const Lent<Expr>& a) { return py::bool_(py::cast(lend(ne(a.get(), 0)))); })
      .def("__index__",
           [](const Lent<Expr>& a) {
             if (const auto value = a.get().constant()) return *value;
             throw Undecidable(a.get().str() + " is not a constant");
           })
      .def("__repr__", [](const Lent<Expr>& a) { return a.get().str(); });
}

void bindConditions(py::module_& module) {
  const auto both = [](const Lent<Cond>& a, const Truth& b) { return lend(a.get() && condOf(b)); };
  const auto either = [](const Lent<Cond>& a, const Truth& b) {
    return lend(a.get() || condOf(b));
  };
  py::class_<Lent<Cond>>(module, "Condition")
      .def("__and__", both)
      .def("__rand__", both)
      .def("__or__", either)
      .def("__ror__", either)
      .def("__bool__",
           [](const Lent<Cond>& a) {
             const Cond now = a.get().simplified();
             if (!now.isDecided()) throw Undecidable(now.str() + " depends on the sizes");
             return now.isTrue();
           })
      .def("__repr__", [](const Lent<Cond>& a) { return a.get().str(); });
}

void bindHelpers(py::module_& module) {
  module.def("require", [](const Truth& condition, const std::string& failure) {
    RuleRun::demandCurrent(RuleRun::current());
    demand(condOf(condition), failure);
  });
  module.def("fresh_size", [](const std::optional<Size>& limit) {
    RuleRun::demandCurrent(RuleRun::current());
    return lend(limit ? freshSize(exprOf(*limit)) : freshSize());
  });
  module.def("select", [](const Truth& condition, const Size& a, const Size& b) {
    return lend(select(condOf(condition), exprOf(a), exprOf(b)));
  });
  module.def("broadcast", [](const std::vector<Size>& a, const std::vector<Size>& b) {
    return lend(broadcast(dimsOf(a), dimsOf(b)));
  });
}

}  // namespace
}  // namespace shapeprop

PYBIND11_MODULE(_rules, module) {
  using namespace shapeprop;
  translateErrors();
  py::register_local_exception<Contradiction>(module, "Contradiction");
  py::register_local_exception<Undecidable>(module, "Undecidable");
  bindSizes(module);
  bindConditions(module);
  bindHelpers(module);
  module.def("register_rule", &registerPythonRule);
  module.def("tensor_rule_names", [] { return aten::ruleNames(aten::Operands::Tensors); });
  module.def("script_rule_names", [] { return aten::ruleNames(aten::Operands::Script); });
  module.def("aliases_unannotated", &aliasesUnannotated);
}
