#include "csrc/shape/loop.h"

#include <algorithm>
#include <utility>

#include "csrc/shape/branch.h"
#include "csrc/shape/loop_hypothesis.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

/// Each number needs at most a few rounds, but a change may travel along a chain of variables.
constexpr int kMaxRounds = 200;

bool isUnlimited(Expr maxTrips) { return maxTrips.bounds().lo >= int64_t{1} << 62; }

/// The loops that are being solved, one inside another. Each round of one solves those inside it
/// again, which costs a power of the depth. So in a deep nest a loop starts from its last
/// hypothesis, which has no closed forms, and leaves the next round to the outermost loop. All then
/// settle together, in a few walks of the nest.
class Nest {
 public:
  Nest() {
    if (++state().depth == 1) state().map = &SymbolMap::instance();
  }
  Nest(const Nest&) = delete;
  Nest& operator=(const Nest&) = delete;
  ~Nest() {
    if (--state().depth == 0) state() = {};
  }

  static bool isDeep() { return state().isDeep |= state().depth > kMaxExactDepth; }
  /// Null if the loop is to be solved afresh.
  static const LoopHypothesis* recall(const Loop& loop) {
    const auto found = state().solutions.find(keyOf(loop));
    return isDeep() && found != state().solutions.end() ? found->second.get() : nullptr;
  }
  static void remember(const Loop& loop, const std::shared_ptr<LoopHypothesis>& solution) {
    if (loop.identity != nullptr && isDeep())
      state().solutions.insert_or_assign(keyOf(loop), solution);
  }
  /// Whether the loop may hand on a hypothesis that is still unproved, as it will be walked again.
  static bool postpone(const Loop& loop) {
    State& nest = state();
    const bool isInner = nest.depth > 1 && nest.map == &SymbolMap::instance();
    if (!isInner || !isDeep() || loop.identity == nullptr) return false;
    if (++nest.postponements[loop.identity] > kMaxPostponements) return false;
    nest.isUnproved = true;
    return true;
  }
  /// Tells the outermost loop, once, that its last walk rests on such a hypothesis.
  static bool takeUnproved() {
    return state().depth == 1 && std::exchange(state().isUnproved, false);
  }

 private:
  static constexpr int kMaxExactDepth = 4;
  /// A recalled hypothesis may lose what it needs in order to hold, so in the end a loop settles
  /// by itself.
  static constexpr int kMaxPostponements = 3;
  /// A user's rule may run an analysis of its own.
  using Key = std::pair<const SymbolMap*, const void*>;
  struct State {
    int depth = 0;
    bool isDeep = false;
    bool isUnproved = false;
    const SymbolMap* map = nullptr;
    std::map<const void*, int> postponements;
    std::map<Key, std::shared_ptr<LoopHypothesis>> solutions;
  };

  static Key keyOf(const Loop& loop) { return {&SymbolMap::instance(), loop.identity}; }
  static State& state() {
    thread_local State state;
    return state;
  }
};

struct TripCount {
  /// The loop makes no more trips than this.
  std::optional<Expr> limit;
  bool isExact = false;
};

class Induction {
 public:
  /// Covers the trips from `firstIndex` on.
  Induction(const Loop& loop, Expr maxTrips, int64_t firstIndex, Cond enter, Facts carried)
      : loop_(loop),
        firstIndex_(firstIndex),
        enter_(std::move(enter)),
        limited_(!isUnlimited(maxTrips)),
        maxTrips_(limited_ ? maxTrips - firstIndex : 0),
        solution_(std::make_shared<LoopHypothesis>(std::move(carried))) {}

  /// Walks the body until the hypothesis reproduces itself.
  void solve() {
    const Pool::LoopBody inBody(map_.pool());
    const Nest nest;
    if (const LoopHypothesis* earlier = Nest::recall(loop_)) hypothesis_.anticipate(*earlier);
    for (int round = 0; round < kMaxRounds; ++round) {
      const Heap::Checkpoint checkpoint = map_.heap().checkpoint();
      const bool walked = walkBody();
      const bool isUnproved = Nest::takeUnproved();
      isInDeepNest_ = Nest::isDeep();
      if (!walked && round == 0 && !isUnproved) return;
      const bool revised = walked ? hypothesis_.revise(last_) : hypothesis_.dropClosedForms();
      const bool holds = !revised && !isUnproved && !map_.heap().linkedOldObjectsSince(checkpoint);
      if (holds || Nest::postpone(loop_)) return Nest::remember(loop_, solution_);
      retract();
    }
    throw Undecidable("a loop does not settle");
  }

  bool isExact() const { return hypothesis_.isExact(); }
  bool isInDeepNest() const { return isInDeepNest_; }
  void retract() const {
    if (loop_.retract) loop_.retract();
  }

  /// A bound on the loop's index that only its condition reveals, as in `while i < n`.
  std::optional<Expr> hiddenLimit() const {
    const std::optional<Expr> limit =
        last_.results && !limited_ ? countTrips().limit : std::nullopt;
    return limit ? std::optional(*limit + firstIndex_) : std::nullopt;
  }

  LoopResult finish() {
    if (!last_.results) {
      demand(map_.require({!entered(), last_.failureSite}), last_.failure);
      return {hypothesis_.entry(), firstIndex_};
    }
    const TripCount count = countTrips();
    const Cond runs = entered();
    const int64_t least = runs.isTrue() ? 1 : 0;
    const Expr trips = count.isExact ? *count.limit
                       : count.limit ? freshSize(*count.limit, least)
                                     : freshInt(Range::atLeast(least));
    for (const Constraint& constraint : last_.constraints) lift(constraint, runs, count);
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

  /// The number of the first trip, from 1, on which `condition` fails; at most 1 if it never holds.
  std::optional<Expr> tripsWhile(const Cond& condition) const {
    if (condition.isFalse()) return 1;
    if (condition.kind() != Cond::Kind::NonNegative || condition.expr().hasSymbolicDivisor()) {
      return std::nullopt;
    }
    // `while i < n: i += step` goes on while `slack - step*index >= 0`.
    const Expr index = hypothesis_.index();
    const Expr slack = substitute(condition.expr(), index, 0);
    const Expr step = slack - substitute(condition.expr(), index, 1);
    if (!hypothesis_.isInvariant(slack) || !step.isConstant() || step.value() < 1 ||
        condition.expr().simplified() != slack - step * index) {
      return std::nullopt;
    }
    return floorDiv(slack, step) + 2;
  }

  TripCount countTrips() const {
    std::optional<Expr> limit;
    if (limited_) limit = maxTrips_;
    bool isExact = true;
    const bool several = proceed_.kind() == Cond::Kind::All;
    for (const Cond& part : several ? proceed_.parts() : std::span(&proceed_, 1)) {
      std::optional<Expr> trips = tripsWhile(part);
      isExact &= trips || part.isTrue();
      if (!trips) continue;
      if (!implies(enter_, ge(*trips, 1))) trips = max(*trips, 1);
      limit = limit ? min(*limit, *trips) : *trips;
    }
    if (!limit) return {};
    // Mostly the count drops to 0 by itself where the loop is not entered.
    const Expr trips = max(*limit, 0);
    if (!isExact || implies(!enter_, le(*limit, 0))) return {trips, isExact};
    if (!enter_.allExprs(std::mem_fn(&Expr::dependsOnlyOnInputs))) return {trips, false};
    return {select(enter_, trips, 0), true};
  }

  /// What the body needs on every trip, it needs on the first and on the last.
  Cond neededOutside(const Cond& condition, const TripCount& count) const {
    const Expr index = hypothesis_.index();
    const auto invariant = [&](Expr expr) { return hypothesis_.isInvariant(expr); };
    if (condition.allExprs(invariant)) return condition;
    if (count.limit && implies(lt(index, *count.limit), condition)) return Cond(true);
    const auto linear = [&](Expr expr) {
      const Expr start = substitute(expr, index, 0);
      return expr.simplified() == start + (substitute(expr, index, 1) - start) * index;
    };
    bool complete = count.isExact && (condition.kind() == Cond::Kind::NonNegative ||
                                      condition.kind() == Cond::Kind::Zero);
    Cond needed;
    try {
      for (const Expr trip : {Expr(0), count.isExact ? max(*count.limit - 1, 0) : Expr(0)}) {
        const Cond then = condition.map([&](Expr expr) { return substitute(expr, index, trip); });
        // The body's own symbols stand for every trip, so nothing may be assumed of them.
        if (then.allExprs(invariant)) needed = needed && then;
        complete &= then.allExprs(invariant);
      }
      complete = complete && condition.allExprs(linear);
    } catch (const Contradiction&) {
      // It divides by zero on a trip on which another of its cases holds.
      complete = false;
    }
    if (!complete) map_.markIncomplete();
    return needed;
  }

  void lift(const Constraint& constraint, const Cond& runs, const TripCount& count) {
    const Cond needed = neededOutside(constraint.condition, count);
    const bool isConjunction = needed.kind() == Cond::Kind::All;
    for (const Cond& part : isConjunction ? needed.parts() : std::span(&needed, 1)) {
      if (implies(runs, part)) continue;
      demand(map_.require({implies(!runs, part) ? part : !runs || part, constraint.site}),
             "the body of a loop cannot run");
    }
  }

  SymbolMap& map_ = SymbolMap::instance();
  const Loop& loop_;
  int64_t firstIndex_;
  Cond enter_;
  bool limited_;
  Expr maxTrips_;
  std::shared_ptr<LoopHypothesis> solution_;
  LoopHypothesis& hypothesis_ = *solution_;
  Outcome last_;
  Cond proceed_;
  bool isInDeepNest_ = false;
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
  Expr limit = loop.maxTrips;
  for (bool mayPeel = loop.mayPeel; !runs().isFalse();) {
    SymbolMap::instance().heap().forgetNonzeroCounts();
    Induction induction(loop, limit, index, state.proceed, state.carried);
    induction.solve();
    if (!mayPeel || induction.isInDeepNest() || induction.isExact()) return induction.finish();
    if (const auto found = induction.hiddenLimit(); found && !isUnlimited(*found)) {
      // The body's facts may be sharper once its index is bounded.
      induction.retract();
      limit = *found;
      continue;
    }
    if (!runs().isTrue()) return induction.finish();
    // A first trip often sets up a state that the others keep, as when it fills an empty cache.
    induction.retract();
    step();
    mayPeel = false;
  }
  return {state.carried, index};
}

}  // namespace shapeprop
