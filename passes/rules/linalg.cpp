// Factorisations, inverses and solvers, each over a batch of matrices.

#include "csrc/shape/kernels/broadcast.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

struct Matrices {
  Dims batch;
  Expr rows;
  Expr columns;

  Dims shape() const { return of({rows, columns}); }
  /// The batch of results that have these dims each.
  Dims of(const Dims& each) const { return batch + each; }
  Expr diagonal() const { return min(rows, columns); }
};

/// What stands in for a result that was not asked for.
Dims omitted() { return {0}; }

Matrices matrices(const Call& call, Argument argument = 0) {
  const Dims& dims = dimsOfLeastRank(call, argument, 2);
  return {subDims(dims, 0, -2), dims[dims.size() - 2], dims.back()};
}

Matrices squares(const Call& call, Argument argument = 0) {
  Matrices a = matrices(call, argument);
  a.rows = a.columns = unify(a.rows, a.columns, "the sides of a square matrix");
  return a;
}

Dims squareShape(const Call& call) { return squares(call).shape(); }
Dims squareBatch(const Call& call) { return squares(call).batch; }
Dims eigenvalues(const Call& call) { return subDims(squareShape(call), 0, -1); }
Dims singularValues(const Call& call) { return matrices(call).of({matrices(call).diagonal()}); }
Shapes withStatus(const Call& call) { return {squareShape(call), squareBatch(call)}; }
Shapes eigenpairs(const Call& call) { return {eigenvalues(call), squareShape(call)}; }

Dims squareUnlessEmpty(const Call& call) {
  unless(isEmpty(call.dims(0)), [&] { squares(call); });
  return call.dims(0);
}

/// The factors in one matrix, their pivots or scales, and a status.
Shapes packedFactors(const Call& call) {
  return {call.dims(0), singularValues(call), matrices(call).batch};
}

Shapes symmetricFactors(const Call& call) {
  squares(call);
  return packedFactors(call);
}

Shapes svd(const Call& call) {
  const Matrices a = matrices(call);
  const bool old = call.takes("some");
  const bool full =
      old ? !call.flag("some") || !call.flag("compute_uv") : call.flag("full_matrices");
  const Expr left = full ? a.rows : a.diagonal();
  const Expr right = full ? a.columns : a.diagonal();
  return {a.of({a.rows, left}), singularValues(call),
          old ? a.of({a.columns, right}) : a.of({right, a.columns})};
}

Shapes qr(const Call& call) {
  const Matrices a = matrices(call);
  const bool old = call.takes("some");
  const Expr inner =
      (old ? !call.flag("some") : call.text("mode") == "complete") ? a.rows : a.diagonal();
  const bool onlyR = !old && call.text("mode") == "r";
  return {onlyR ? omitted() : a.of({a.rows, inner}), a.of({inner, a.columns})};
}

Shapes lu(const Call& call) {
  const Matrices a = matrices(call);
  const bool unpacks = call.takes("unpack_data");
  const bool pivots = call.flag(unpacks ? "unpack_pivots" : "pivot");
  if (unpacks && pivots) SymbolMap::instance().markIncomplete();
  const Dims permutation = pivots ? a.of({a.rows, a.rows}) : omitted();
  if (unpacks && !call.flag("unpack_data")) return {permutation, omitted(), omitted()};
  return {permutation, a.of({a.rows, a.diagonal()}), a.of({a.diagonal(), a.columns})};
}

/// The solution of `AX = B`, or of `XA = B`.
Dims solution(const Call& call, const Matrices& a, const Matrices& b) {
  const bool left = !call.takes("left") || call.flag("left");
  unify(a.rows, left ? b.rows : b.columns, "the sides of a system of equations");
  return broadcast(a.batch, b.batch) + Dims{left ? a.columns : b.rows, b.columns};
}

template <int A, int B>
Dims solveMatrices(const Call& call) {
  return solution(call, squares(call, A), matrices(call, B));
}

template <int A, int Pivots, int B>
Dims solveFactored(const Call& call) {
  demandShape(call, Pivots, subDims(call.dims(A), 0, -1), "the pivots and the rows");
  return solveMatrices<A, B>(call);
}

/// The right side is a batch of vectors if it has the shape of `A` less its last dim.
Dims solveEither(const Call& call, const Matrices& a) {
  const Dims& b = dimsOfLeastRank(call, 1, 1);
  const Dims expected = a.of({a.rows});
  Cond vectors(b.size() == expected.size());
  for (size_t i = 0; i < std::min(b.size(), expected.size()); ++i) {
    vectors = vectors && eq(b[i], expected[i]);
  }
  if (b.size() == 1 || vectors.isTrue()) {
    return subDims(solution(call, a, {subDims(b, 0, -1), b.back(), 1}), 0, -1);
  }
  if (!vectors.isFalse()) throw Undecidable("the right side may be vectors or matrices");
  return solution(call, a, matrices(call, 1));
}

Dims solve(const Call& call) { return solveEither(call, squares(call)); }

Shapes triangularSolve(const Call& call) {
  const Dims x = solveMatrices<1, 0>(call);
  return {x, withDim(x, -1, x[x.size() - 2])};
}

std::optional<Dims> leastSolution(const Call& call, const Matrices& a) try {
  Dims x = solveEither(call, a);
  if (call.dims(1).size() == a.batch.size() + 1 && x.size() != call.dims(1).size())
    throw Undecidable("the right side may count as vectors once it is broadcast");
  return x;
} catch (const Undecidable&) {
  SymbolMap::instance().markIncomplete();
  return std::nullopt;
}

Fact leastSquares(const Call& call) {
  const Matrices a = matrices(call);
  const std::optional<Dims> x = leastSolution(call, a);
  const std::string driver = call.given("driver") ? call.text("driver") : "gelsy";
  const DType real = selfReal(call);
  // Whether there are residuals depends on the rank of the data.
  const auto residuals = driver == "gelsy" ? std::optional(omitted()) : std::nullopt;
  const bool bySvd = driver == "gelsd" || driver == "gelss";
  return Fact::tuple({TensorFact(selfType(call), x), TensorFact(real, residuals),
                      TensorFact(DType::Int64, driver == "gels" ? omitted() : a.batch),
                      TensorFact(real, bySvd ? singularValues(call) : omitted())});
}

/// Tolerances that are tensors broadcast with the batch, except on the short cut for no elements.
Dims toleratedBatch(const Call& call) {
  if (call.flag("hermitian")) squareUnlessEmpty(call);
  const Dims batch = matrices(call).batch;
  for (const Fact& tolerance : call.arguments().subspan(1)) {
    if (!tolerance.isTensor()) continue;
    const Dims& dims = tolerance.tensor().dims();
    const auto fits = [](Expr a, Expr b) { return a == 1 || eq(a, b).isTrue(); };
    if (dims.size() > batch.size() ||
        !std::equal(dims.rbegin(), dims.rend(), batch.rbegin(), fits)) {
      throw Undecidable("a tolerance may enlarge the batch");
    }
  }
  return batch;
}

Dims pseudoInverse(const Call& call) {
  return toleratedBatch(call) + Dims{matrices(call).columns, matrices(call).rows};
}

/// Only the orders that come from singular values take a matrix that is not square.
Dims conditionNumber(const Call& call) {
  const auto order = call["p"].isNone() ? 2.0 : asDouble(call["p"]).constant();
  if (!order && !call["p"].is(Fact::Kind::Str)) throw Undecidable("the order is not known");
  if (!order || std::abs(*order) != 2) squareUnlessEmpty(call);
  return matrices(call).batch;
}

/// Checks the reflectors of a QR factorisation, and gives how many there are.
Expr reflectors(const Call& call) {
  const Dims& scales = dimsOfLeastRank(call, 1, 1);
  unifyShapes(subDims(scales, 0, -1), matrices(call).batch, "the batches of reflectors and scales");
  return scales.back();
}

Dims householderProduct(const Call& call) {
  const Matrices a = matrices(call);
  demand(ge(a.rows, a.columns) && ge(a.columns, reflectors(call)), "there are too many reflectors");
  return a.shape();
}

Dims applyReflectors(const Call& call) {
  const Matrices other = matrices(call, 2);
  const Expr side = call.flag("left") ? other.rows : other.columns;
  unify(side, matrices(call).rows, "the rows of the reflectors and the side that they meet");
  unify(reflectors(call), matrices(call).diagonal(), "the numbers of scales and of reflectors");
  unifyShapes(other.batch, matrices(call).batch, "the batches");
  return other.shape();
}

Dims tensorInverse(const Call& call) {
  const Dims front = subDims(call.dims(0), 0, call.constant("ind"));
  const Dims back = subDims(call.dims(0), call.constant("ind"));
  unify(product(front), product(back), "the sides of a square matrix");
  return back + front;
}

Dims tensorSolve(const Call& call) {
  Dims dims = call.dims(0);
  if (call.given("dims")) {
    Dims moved;
    for (const int64_t axis : call.axes("dims")) moved.push_back(call.tensor(0).dim(axis));
    dims = reduce(dims, call.axes("dims"), false) + moved;
  }
  Dims shape = subDims(dims, call.tensor(1).rank());
  unify(product(shape), product(call.dims(1)), "the numbers of unknowns and of equations");
  unify(product(dims), product(shape) * product(shape), "the sides of a square matrix");
  return shape;
}

Dims vandermonde(const Call& call) {
  const bool old = call.takes("increasing");
  const Dims points = old ? dimsOfRank(call, 0, 1) : atLeast1d(call.dims(0));
  const Expr powers = call.optionalInteger("N").value_or(points.back());
  demand(ge(powers, old ? 0 : 2), "there are too few powers");
  return points + Dims{powers};
}

DType powersType(const Call& call) { return accumulatorFor(selfType(call)); }

const Rules kRules(
    Operands::Tensors,
    {
        {"linalg_cholesky cholesky_inverse linalg_inv inverse linalg_matrix_exp "
         "matrix_exp linalg_matrix_power matrix_power",
         returns(selfType, squareShape)},
        {"cholesky", returns(selfType, squareUnlessEmpty)},
        {"linalg_cholesky_ex linalg_inv_ex", returnsEach({selfType, kInt32}, withStatus)},
        {"linalg_det det logdet", returns(selfType, squareBatch)},
        {"linalg_slogdet slogdet", returnsAlike({selfType, selfReal}, squareBatch)},
        {"linalg_eig", returnsEach({selfComplex, selfComplex}, eigenpairs)},
        {"linalg_eigh", returnsEach({partType, selfType}, eigenpairs)},
        {"linalg_eigvals", returns(selfComplex, eigenvalues)},
        {"linalg_eigvalsh", returns(partType, eigenvalues)},
        {"linalg_svd svd", returnsEach({selfType, selfReal, selfType}, svd)},
        {"linalg_svdvals", returns(selfReal, singularValues)},
        {"linalg_qr qr", returnsEach({selfType, selfType}, qr)},
        {"geqrf", returnsEach({selfType, selfType}, packedFactors)},
        {"linalg_lu lu_unpack", returnsEach({selfType, selfType, selfType}, lu)},
        {"linalg_lu_factor", returnsEach({selfType, kInt32}, packedFactors)},
        {"linalg_lu_factor_ex _lu_with_info",
         returnsEach({selfType, kInt32, kInt32}, packedFactors)},
        {"linalg_ldl_factor", returnsEach({selfType, kInt32}, symmetricFactors)},
        {"linalg_ldl_factor_ex", returnsEach({selfType, kInt32, kInt32}, symmetricFactors)},
        {"linalg_solve", returns(selfType, solve)},
        {"linalg_solve_ex",
         returnsEach({selfType, kInt32},
                     [](const Call& call) { return Shapes{solve(call), squareBatch(call)}; })},
        {"linalg_solve_triangular", returns(selfType, solveMatrices<0, 1>)},
        {"cholesky_solve", returns(selfType, solveMatrices<1, 0>)},
        {"triangular_solve", returnsEach({selfType, selfType}, triangularSolve)},
        {"linalg_lu_solve linalg_ldl_solve", returns(selfType, solveFactored<0, 1, 2>)},
        {"lu_solve", returns(selfType, solveFactored<1, 2, 0>)},
        {"linalg_lstsq", leastSquares},
        {"linalg_pinv pinverse", returns(selfType, pseudoInverse)},
        {"linalg_matrix_rank", returns(kInt64, toleratedBatch)},
        {"linalg_cond", returns(selfReal, conditionNumber)},
        {"linalg_householder_product orgqr", returns(selfType, householderProduct)},
        {"ormqr", returns(selfType, applyReflectors)},
        {"linalg_tensorinv", returns(selfType, tensorInverse)},
        {"linalg_tensorsolve", returns(selfType, tensorSolve)},
        {"linalg_vander vander", returns(powersType, vandermonde)},
    });

}  // namespace
}  // namespace shapeprop::aten
