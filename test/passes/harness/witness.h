#pragma once

#include <unordered_map>

#include "csrc/shape/requirements.h"

namespace shapeprop::testing {

/// Holds facts against what one run really computed.
///
/// A fresh symbol takes the first value that it is seen with, and must keep it: for the whole run,
/// or for one trip if it was made in a loop.
class Witness {
 public:
  explicit Witness(const Sizes& sizes) : inputs_(valuationOf(sizes)) {}

  /// `real` holds only constants. A tensor in it has its strides, its offset and every element.
  void check(const std::string& name, const Fact& stated, const Fact& real);
  void expect(bool holds, const std::string& claim);
  void startTrip();
  /// Call after a run that succeeded: it must have met every constraint.
  void finish(const std::vector<Constraint>& constraints);

  const std::vector<std::string>& faults() const { return faults_; }

 private:
  /// A claim that waits for the value of some symbol.
  struct Open {
    std::function<std::optional<bool>()> holds;
    bool perTrip;
    std::string name;
  };

  bool covers(const Fact& stated, const Fact& real);
  bool coversAll(const Facts& stated, const Facts& real);
  bool coversTensor(const TensorFact& stated, const TensorFact& real);
  bool coversLayout(const Layout& stated, const TensorFact& real);
  bool coversFloat(const Real& stated, double real);
  bool equals(Expr stated, Expr real);
  bool equals(const Dims& stated, const Dims& real);
  bool equals(const Cond& stated, bool real);
  bool bind(Expr symbol, int64_t value);
  std::vector<Expr> unbound(Expr expr) const;
  Valuation valuation() const;
  void settleOpenClaims();

  Valuation inputs_;
  std::unordered_map<Expr, int64_t> fresh_;
  std::vector<Open> open_;
  std::string name_;
  std::vector<std::string> faults_;
};

}  // namespace shapeprop::testing
