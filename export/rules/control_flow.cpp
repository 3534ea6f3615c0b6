// Operators that run a subgraph.

#include <algorithm>
#include <limits>

#include "csrc/shape/branch.h"
#include "csrc/shape/kernels/contents.h"
#include "csrc/shape/loop.h"
#include "csrc/shape/merge.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

using Kind = Fact::Kind;

Cond truthOf(const Fact& condition) {
  const Fact element = condition.isTensor() ? soleElement(condition.tensor()) : Fact();
  return element.is(Kind::Bool) ? element.truth() : freshBool();
}

Fact branch(const Call& call) {
  const Cond holds = truthOf(call[0]).simplified();
  Graph& whenTrue = call.graph("then_branch");
  Graph& whenFalse = call.graph("else_branch");
  demand(whenTrue.outputs.size() == call.resultCount() &&
             whenFalse.outputs.size() == call.resultCount(),
         "each branch must have as many outputs as the node");
  if (holds.isDecided()) {
    // Runtimes check the side that is never taken too, against the shapes that we write.
    Graph& dead = holds.isTrue() ? whenFalse : whenTrue;
    walkAssuming(Cond(true), [&] { return call.walk(dead, {}, Cond(false)); });
    if (dead.reach == Reach::Runs) dead.reach = Reach::Never;
  }
  return Fact::tuple(walkBranches(
      holds, [&] { return call.walk(whenTrue, {}, holds); },
      [&] { return call.walk(whenFalse, {}, !holds); }));
}

/// One output of every trip, stacked. Symbols from `mark` on belong to a single trip.
Fact stacked(const Fact& each, Expr trips, int64_t axis, int mark) {
  if (!each.isTensor()) return {};
  if (!each.tensor().shape) return TensorFact(each.tensor().dtype, std::nullopt);
  // After no trip at all, ONNX Runtime makes each dim 0 that is not a constant.
  const bool runs = ge(trips, 1).isTrue();
  Dims dims;
  for (const Expr dim : each.tensor().dims()) {
    dims.push_back(dim.isConstant() || (runs && dim.predates(mark)) ? dim : freshSize());
  }
  return TensorFact(each.tensor().dtype, withDim(unsqueeze(dims, {axis}), axis, trips));
}

/// The index and the condition reach a body with the rank that it declares.
TensorFact bodyScalar(const Call& call, ValueId input, DType dtype, const Fact& number) {
  const auto& declared = call.value(input).declared;
  const bool isVector = declared && declared->dims && !declared->dims->empty();
  return filledTensor(dtype, isVector ? Dims{1} : Dims(), number);
}

Fact loop(const Call& call) {
  Graph& body = call.graph("body");
  const Facts initial = call.inputs(2);
  const size_t states = initial.size() + 1;
  demand(body.inputs.size() == states + 1 && body.outputs.size() >= states,
         "the body does not take and give the loop's variables");
  const int mark = currentPool().symbolCount();
  Loop loop;
  loop.identity = &body;
  loop.maxTrips = call.given(0) ? call.integer(0) : std::numeric_limits<int64_t>::max();
  loop.enter = call.given(1) ? truthOf(call[1]) : Cond(true);
  // The condition is carried too, since the body may change its rank.
  loop.carried = {bodyScalar(call, body.inputs[1], DType::Bool, Cond(true))};
  loop.carried.insert(loop.carried.end(), initial.begin(), initial.end());
  const Cond reached = loop.enter && gt(loop.maxTrips, 0);
  Facts last(body.outputs.size());
  loop.body = [&](Expr index, const Facts& carried) {
    Facts inputs{bodyScalar(call, body.inputs[0], DType::Int64, index)};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    last.assign(last.size(), Fact());
    last = call.walk(body, inputs, reached);
    Iteration next{truthOf(last[0]), {last.begin(), last.begin() + static_cast<ptrdiff_t>(states)}};
    if (call.given(1) && last[0].isTensor() && last[0].tensor().shape) {
      next.carried[0] = filledTensor(DType::Bool, last[0].tensor().dims(), Cond(true));
    }
    // Without a first condition ONNX ignores the later ones, and ONNX Runtime heeds them.
    if (!call.given(1) && !next.proceed.isTrue()) next.proceed = freshBool();
    return next;
  };
  const LoopResult result = walkLoop(loop);
  Facts outputs;
  for (size_t i = 1; i < body.outputs.size(); ++i) {
    if (i >= states) {
      outputs.push_back(stacked(last[i], result.trips, 0, mark));
      continue;
    }
    // A variable may go in as an optional, and has the type that the body gives it.
    const Fact& state = result.carried[i];
    const bool unwrapped =
        state.is(Kind::Optional) && (last[i].isTensor() || last[i].is(Kind::List));
    outputs.push_back(unwrapped ? state.inner() : state);
  }
  return Fact::tuple(outputs);
}

Fact scan(const Call& call) {
  if (call.opset() < 9) throw Undecidable("this version has a batch axis");
  Graph& body = call.graph("body");
  const auto scanned = static_cast<size_t>(call.number("num_scan_inputs"));
  demand(scanned >= 1 && scanned <= call.size() && body.outputs.size() >= call.size() - scanned,
         "the body does not take and give the loop's variables");
  const size_t states = call.size() - scanned;
  const Axes inputAxes = call.numbers("scan_input_axes", scanned, 0);
  const Axes outputAxes = call.numbers("scan_output_axes", body.outputs.size() - states, 0);
  std::optional<Expr> length;
  Facts slices;
  for (size_t i = 0; i < scanned; ++i) {
    const TensorFact& input = call.tensor(states + i);
    const Expr own = input.dim(inputAxes[i]);
    length = unify(length.value_or(own), own, "the lengths of the scanned inputs");
    slices.emplace_back(TensorFact(input.dtype, withoutDim(input.dims(), inputAxes[i])));
  }
  const Cond reached = gt(*length, 0);
  Loop loop;
  loop.identity = &body;
  loop.maxTrips = *length;
  for (size_t i = 0; i < states; ++i) loop.carried.push_back(call[i]);
  const auto step = [&](Facts inputs) {
    inputs.insert(inputs.end(), slices.begin(), slices.end());
    return call.walk(body, inputs, reached);
  };
  // Each output must have the same shape on every trip, so the first trip tells it.
  const Facts first = reached.isTrue() ? step(loop.carried) : Facts();
  const int mark = currentPool().symbolCount();
  Facts last(body.outputs.size());
  loop.body = [&](Expr, const Facts& carried) {
    last.assign(last.size(), Fact());
    last = step(carried);
    return Iteration{Cond(true), {last.begin(), last.begin() + static_cast<ptrdiff_t>(states)}};
  };
  Facts outputs = walkLoop(loop).carried;
  for (size_t i = 0; i < states && !first.empty(); ++i) {
    if (first[i].isTensor())
      outputs[i] = TensorFact(first[i].tensor().dtype, first[i].tensor().shape);
  }
  for (size_t i = states; i < last.size(); ++i) {
    outputs.push_back(
        stacked((first.empty() ? last : first)[i], *length, outputAxes[i - states], mark));
  }
  return Fact::tuple(outputs);
}

Fact mapSequence(const Call& call) {
  Graph& body = call.graph("body");
  const Expr length = call[0].asList().length;
  const int mark = currentPool().symbolCount();
  const Pool::LoopBody inBody(currentPool());
  const Cond reached = gt(length, 0);
  const Outcome outcome = walkAssuming(reached, [&] {
    Facts inputs = call.inputs();
    for (Fact& input : inputs) {
      if (input.is(Kind::List)) input = sample(input.asList());
    }
    return call.walk(body, inputs, reached);
  });
  if (!outcome.constraints.empty()) SymbolMap::instance().markIncomplete();
  Facts outputs;
  for (const Fact& each : outcome.results.value_or(Facts(body.outputs.size()))) {
    TensorFact element = each.isTensor() ? each.tensor() : TensorFact();
    element = TensorFact(element.dtype, element.shape);
    outputs.emplace_back(ListFact::summary(length, mapExprs(element, [&](Expr dim) {
                                             return dim.predates(mark)
                                                        ? dim
                                                        : currentPool().wildcard(Range::atLeast(0));
                                           })));
  }
  return Fact::tuple(outputs);
}

const Rules controlFlowRules{
    {"If", branch},
    {"Loop", loop},
    {"Scan", scan},
    {"SequenceMap", mapSequence},
};

}  // namespace
}  // namespace shapeprop::onnx_side
