#include "csrc/shape/loop.h"

#include <algorithm>

#include "csrc/shape/branch.h"
#include "csrc/shape/loop_hypothesis.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

/// Each number needs at most a few rounds, but a change may travel along a chain of variables.
constexpr int kMaxRounds = 200;

bool isUnlimited(Expr maxTrips) { return maxTrips.bounds().lo >= int64_t{1} << 62; }

class Induction {
 public:
  /// Covers the trips from `firstIndex` on.
  Induction(const Loop& loop, int64_t firstIndex, Cond enter, Facts carried)
      : loop_(loop),
        firstIndex_(firstIndex),
        enter_(std::move(enter)),
        limited_(!isUnlimited(loop.maxTrips)),
        maxTrips_(limited_ ? loop.maxTrips - firstIndex : 0),
        hypothesis_(std::move(carried)) {}

  /// Walks the body until the hypothesis reproduces itself.
  void solve() {
    const Pool::LoopBody inBody(map_.pool());
    for (int round = 0; round < kMaxRounds; ++round) {
      const Heap::Checkpoint checkpoint = map_.heap().checkpoint();
      const bool walked = walkBody();
      if (!walked && round == 0) return;
      const bool revised = walked ? hypothesis_.revise(last_) : hypothesis_.dropClosedForms();
      if (!revised && !map_.heap().linkedOldObjectsSince(checkpoint)) return;
      retract();
    }
    throw Undecidable("a loop does not settle");
  }

  bool isExact() const { return hypothesis_.isExact(); }
  void retract() const {
    if (loop_.retract) loop_.retract();
  }

  LoopResult finish() {
    if (!last_.results) {
      demand(map_.require({!entered(), last_.failureSite}), last_.failure);
      return {hypothesis_.entry(), firstIndex_};
    }
    const std::optional<Expr> counted = countTrips();
    const Cond runs = entered();
    const Expr trips = counted    ? *counted
                       : limited_ ? freshSize(max(maxTrips_, 0), runs.isTrue() ? 1 : 0)
                                  : freshInt(Range::atLeast(runs.isTrue() ? 1 : 0));
    liftConstraints(runs, counted);
    return {hypothesis_.after(trips), trips + firstIndex_};
  }

 private:
  Cond entered() const { return limited_ ? enter_.simplified() && gt(maxTrips_, 0) : enter_; }

  bool walkBody() {
    const Expr index = hypothesis_.index();
    last_ = walkAssuming(limited_ ? enter_ && lt(index, maxTrips_) : enter_, [&] {
      Iteration next = loop_.body(index + firstIndex_, hypothesis_.install());
      // Comes back last, since facts are all that an outcome holds.
      next.carried.emplace_back(next.proceed);
      return next.carried;
    });
    if (!last_.results) return false;
    proceed_ = last_.results->back().truth();
    last_.results->pop_back();
    return true;
  }

  std::optional<Expr> countTrips() const {
    const Expr index = hypothesis_.index();
    std::optional<Expr> trips;
    if (limited_) trips = max(maxTrips_, 0);
    if (!proceed_.isTrue()) {
      // `while i < n: i += step` goes on while `slack - step*index >= 0`.
      if (proceed_.kind() != Cond::Kind::NonNegative) return std::nullopt;
      const Expr slack = substitute(proceed_.expr(), index, 0);
      const Expr step = slack - substitute(proceed_.expr(), index, 1);
      if (!hypothesis_.isInvariant(slack) || !step.isConstant() || step.value() < 1 ||
          proceed_.expr().simplified() != slack - step * index) {
        return std::nullopt;
      }
      const Expr count = max(1, floorDiv(slack, step) + 2);
      trips = trips ? min(*trips, count) : count;
    }
    if (!trips || !enter_.allExprs(std::mem_fn(&Expr::dependsOnlyOnInputs))) {
      return enter_.simplified().isTrue() ? trips : std::nullopt;
    }
    return select(enter_, *trips, 0);
  }

  /// What the body needs on every trip, it needs on the first and on the last.
  void liftConstraints(const Cond& runs, const std::optional<Expr>& trips) {
    const Expr index = hypothesis_.index();
    for (const Constraint& constraint : last_.constraints) {
      const auto at = [&](Expr value) {
        return constraint.condition.map([&](Expr e) { return substitute(e, index, value); });
      };
      const auto invariant = [&](Expr expr) { return hypothesis_.isInvariant(expr); };
      const auto linear = [&](Expr expr) {
        const Expr start = substitute(expr, index, 0);
        return expr.simplified() == start + (substitute(expr, index, 1) - start) * index;
      };
      if (!at(0).allExprs(invariant)) {
        map_.markIncomplete();
        continue;
      }
      Cond needed = at(0);
      if (!constraint.condition.allExprs(invariant)) {
        if (trips) needed = needed && at(max(*trips - 1, 0));
        const bool convex = constraint.condition.kind() == Cond::Kind::NonNegative ||
                            constraint.condition.kind() == Cond::Kind::Zero;
        if (!trips || !convex || !constraint.condition.allExprs(linear)) map_.markIncomplete();
      }
      demand(map_.require({!runs || needed, constraint.site}), "the body of a loop cannot run");
    }
  }

  SymbolMap& map_ = SymbolMap::instance();
  const Loop& loop_;
  int64_t firstIndex_;
  Cond enter_;
  bool limited_;
  Expr maxTrips_;
  LoopHypothesis hypothesis_;
  Outcome last_;
  Cond proceed_;
};

}  // namespace

LoopResult walkLoop(const Loop& loop) {
  int64_t index = 0;
  Iteration state{loop.enter, loop.carried};
  const auto runs = [&] { return state.proceed.simplified() && gt(loop.maxTrips, index); };
  const auto step = [&] {
    const Pool::LoopBody inBody(SymbolMap::instance().pool());
    state = loop.body(index++, state.carried);
  };

  const auto maxTrips = loop.maxTrips.constant();
  if (maxTrips && (*maxTrips <= loop.maxUnrolled || isUnlimited(loop.maxTrips))) {
    while (index < loop.maxUnrolled && runs().isTrue()) step();
  }
  for (bool mayPeel = loop.mayPeel; !runs().isFalse(); mayPeel = false) {
    SymbolMap::instance().heap().forgetNonzeroCounts();
    Induction induction(loop, index, state.proceed, state.carried);
    induction.solve();
    // A first trip often sets up a state that the others keep, as when it fills an empty cache.
    if (!mayPeel || induction.isExact() || !runs().isTrue()) return induction.finish();
    induction.retract();
    step();
  }
  return {state.carried, index};
}

}  // namespace shapeprop
