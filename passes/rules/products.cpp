// Matrix products, contractions and distances.

#include <map>

#include "csrc/shape/kernels/broadcast.h"
#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

constexpr std::string_view kInner = "the inner dims of a product";

DType productType(const Call& call) { return call.dtype("out_dtype", selfType(call)); }

/// A product of operands of fixed ranks, whose batches do not broadcast.
template <int64_t Left, int64_t Right, int First = 0>
Dims strictProduct(const Call& call) {
  const Dims& a = dimsOfRank(call, First, Left);
  const Dims& b = dimsOfRank(call, First + 1, Right);
  if (Left == 3) unify(a[0], b[0], "the batches of a product");
  return matmul(a, b);
}

Dims outer(const Call& call, int first) {
  return dimsOfRank(call, first, 1) + dimsOfRank(call, first + 1, 1);
}

/// Self is added to the product of the operands after it.
template <ShapeRule Product>
Dims added(const Call& call) {
  Dims shape = Product(call);
  demandBroadcastsTo(call.dims(0), shape);
  return shape;
}

/// With an empty matrix it scales self, whose shape the result then takes.
Dims addedToVector(const Call& call) {
  Dims shape = added<strictProduct<2, 1, 1>>(call);
  const Dims& self = call.dims(0);
  if (!isEmpty(call.dims(1)).isFalse() && (self.empty() || !eq(self[0], shape[0]).isTrue())) {
    throw Undecidable("the matrix may be empty");
  }
  return shape;
}

Dims linear(const Call& call) {
  const Dims& weight = dimsOfRank(call, "weight", 1, 2);
  Dims shape = matmul(call.dims(0), Dims(weight.rbegin(), weight.rend()));
  if (call["bias"].isTensor() && call.tensor("bias").shape) {
    // Some paths flatten the batch before they add the bias, so only its last dim is certain.
    const Dims& bias = call.dims("bias");
    if (bias.size() > 1) SymbolMap::instance().markIncomplete();
    if (!shape.empty()) demandBroadcastsTo(subDims(bias, -1), shape);
  }
  return shape;
}

Dims bilinear(const Call& call) {
  const Dims& weight = dimsOfLeastRank(call, "weight", 3);
  const Dims batch = unifyShapes(subDims(dimsOfLeastRank(call, 0, 1), 0, -1),
                                 subDims(dimsOfLeastRank(call, 1, 1), 0, -1), "the batches");
  unify(call.dims(0).back(), weight[1], kInner);
  unify(call.dims(1).back(), weight[2], kInner);
  if (call.given("bias")) unify(call.tensor("bias").dim(0), weight[0], "the bias and the features");
  return batch + Dims{weight[0]};
}

Dims inner(const Call& call) {
  const Dims& a = call.dims(0);
  const Dims& b = call.dims(1);
  if (a.empty() || b.empty()) return a + b;
  unify(a.back(), b.back(), kInner);
  return subDims(a, 0, -1) + subDims(b, 0, -1);
}

Dims tensorDot(const Call& call) {
  const Axes left = call.axes(2);
  const Axes right = call.axes(3);
  demand(left.size() == right.size(), "both operands must contract as many axes");
  for (size_t i = 0; i < left.size(); ++i) {
    broadcast(call.tensor(0).dim(left[i]), call.tensor(1).dim(right[i]));
  }
  return reduce(call.dims(0), left, false) + reduce(call.dims(1), right, false);
}

/// Only the first and the last operand may be vectors.
Dims chainProduct(const Call& call) {
  const std::vector<TensorFact> factors = call.tensors(0);
  demand(!factors.empty(), "there is nothing to multiply");
  Dims shape = factors.front().dims();
  for (size_t i = 0; i < factors.size(); ++i) {
    const bool atEnd = i == 0 || i + 1 == factors.size();
    demand(factors[i].rank() == 2 || (atEnd && factors[i].rank() == 1), "a factor is no matrix");
    if (i > 0) shape = matmul(shape, factors[i].dims());
  }
  return shape;
}

/// The sizes of an einsum's letters, and of its ellipsis.
struct Subscripts {
  std::map<char, Expr> sizes;
  std::map<char, int> uses;
  Dims ellipsis;

  void bind(std::string term, Dims dims) {
    if (const size_t dots = term.find("..."); dots != std::string::npos) {
      term.erase(dots, 3);
      demand(term.size() <= dims.size(), "an operand has fewer dims than subscripts");
      const auto first = dims.begin() + static_cast<ptrdiff_t>(dots);
      const auto last = first + (std::ssize(dims) - std::ssize(term));
      ellipsis = broadcast(ellipsis, Dims(first, last));
      dims.erase(first, last);
    }
    demand(term.size() == dims.size(), "an operand must have one dim for each subscript");
    for (size_t i = 0; i < term.size(); ++i) {
      // A letter broadcasts between operands, but not along a diagonal of one.
      const Expr size = unify(dims[i], dims[term.find(term[i])], "the dims of one subscript");
      Expr& known = sizes.try_emplace(term[i], 1).first->second;
      known = broadcast(known, size);
      ++uses[term[i]];
    }
  }

  /// Without an arrow, the result has the letters that occur once, in order.
  std::string implicitOutput() const {
    std::string output = "...";
    for (const auto& [letter, count] : uses) output += count == 1 ? std::string(1, letter) : "";
    return output;
  }

  Dims shapeOf(const std::string& output) const {
    Dims shape;
    for (size_t i = 0; i < output.size(); i += output[i] == '.' ? 3 : 1) {
      demand(output[i] == '.' || sizes.contains(output[i]), "a subscript is in no operand");
      shape = shape + (output[i] == '.' ? ellipsis : Dims{sizes.at(output[i])});
    }
    return shape;
  }
};

Dims einsum(const Call& call) {
  std::string equation = call.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string terms = equation.substr(0, arrow) + ",";
  const std::vector<TensorFact> operands = call.tensors("tensors");
  demand(std::ranges::count(terms, ',') == std::ssize(operands), "each operand needs one term");
  Subscripts subscripts;
  size_t begin = 0;
  for (const TensorFact& operand : operands) {
    const size_t end = terms.find(',', begin);
    subscripts.bind(terms.substr(begin, end - begin), operand.dims());
    begin = end + 1;
  }
  return subscripts.shapeOf(arrow == std::string::npos ? subscripts.implicitOutput()
                                                       : equation.substr(arrow + 2));
}

/// Whether small integers widen depends on whether some step is a plain sum.
DType einsumType(const Call& call) {
  const DType dtype = call.takes("tensors") ? promoteAll(call["tensors"]) : DType::Unknown;
  if (accumulatorFor(dtype) != dtype) return DType::Unknown;
  // 0-d operands promote as they do in a product.
  const auto differs = [&](const Fact& operand) { return typeOf(operand) != dtype; };
  const Fact& list = call["tensors"];
  return list.hasItems() && std::ranges::any_of(list.items(), differs) ? DType::Unknown : dtype;
}

Dims cross(const Call& call) {
  demand(call.dims(0).size() == call.dims(1).size(), "the operands must have the same rank");
  if (call.given("dim")) {
    for (const int operand : {0, 1}) {
      unify(call.tensor(operand).dim(call.constant("dim")), 3, "a cross product's dim and 3");
    }
  } else if (!isEmpty(call.dims(0)).isFalse() || !constantsOf(call.dims(0))) {
    // It takes the first dim of size 3.
    SymbolMap::instance().markIncomplete();
  }
  return broadcastOperands(call);
}

Dims reducedPair(const Call& call, int64_t axis, bool keep) {
  const Dims both = broadcastOperands(call);
  const Dims shape = reduce(atLeast1d(both), {axis}, keep);
  return both.empty() ? both : shape;
}

Dims alongDim(const Call& call) { return reducedPair(call, call.constant("dim"), false); }

/// Two plain vectors do not broadcast, and need no axis.
Dims vectorDot(const Call& call) {
  const bool plain = call.dims(0).size() == 1 && call.dims(1).size() == 1;
  return plain ? strictProduct<1, 1>(call) : alongDim(call);
}

Dims distances(const Call& call) {
  const Dims& other = dimsOfLeastRank(call, 1, 2);
  const Dims transposed = subDims(other, 0, -2) + Dims{other.back(), other[other.size() - 2]};
  return matmul(dimsOfLeastRank(call, 0, 2), transposed);
}

Dims distancesWithin(const Call& call) {
  const Expr rows = dimsOfRank(call, 0, 2).front();
  return {floorDiv(rows * (rows - 1), 2)};
}

DType covarianceType(const Call& call) {
  const bool alike = !call.given("aweights") || typeOf(call["aweights"]) == selfType(call);
  return alike ? selfFloat(call) : DType::Unknown;
}

/// A single variable gives a scalar.
Dims covariance(const Call& call) {
  const Dims& dims = dimsOfRank(call, 0, 0, 2);
  for (const char* weights : {"fweights", "aweights"}) {
    if (!call.given(weights)) continue;
    unify(product(dimsOfRank(call, weights, 0, 1)), sizeAlong(dims, -1),
          "the numbers of weights and of observations");
  }
  if (dims.size() < 2 || eq(dims[0], 1).isTrue()) return {};
  if (!ne(dims[0], 1).isTrue()) throw Undecidable("there may be a single variable");
  return {dims[0], dims[0]};
}

const Rules kRules(
    Operands::Tensors,
    {
        {"matmul linalg_matmul",
         returns(
             sharedType, [](const Call& call) { return matmul(call.dims(0), call.dims(1)); },
             Memory::LikeOperands)},
        {"mm", returns(productType, strictProduct<2, 2>, Memory::Packed)},
        {"_int_mm", returns(kInt32, strictProduct<2, 2>)},
        {"bmm", returns(productType, strictProduct<3, 3>, Memory::Packed)},
        {"mv", returns(selfType, strictProduct<2, 1>, Memory::Packed)},
        {"dot vdot", returns(selfType, strictProduct<1, 1>)},
        {"addmm _addmm_activation",
         returns(productType, added<strictProduct<2, 2, 1>>, Memory::Packed)},
        {"addmv", returns(typeOfArgument<2>, addedToVector)},
        {"baddbmm", returns(productType, added<strictProduct<3, 3, 1>>, Memory::Packed)},
        {"addbmm",
         returns(selfType,
                 added<[](const Call& call) { return subDims(strictProduct<3, 3, 1>(call), 1); }>)},
        {"outer ger", returns(promoted<>, [](const Call& call) { return outer(call, 0); })},
        {"addr", returns(promoted<3>, added<[](const Call& call) { return outer(call, 1); }>)},
        {"linear", returns(sharedType, linear, Memory::LikeOperands)},
        {"bilinear", returns(selfType, bilinear)},
        {"inner", returns(promoted<>, inner)},
        {"tensordot", returns(sharedType, tensorDot)},
        {"linalg_multi_dot chain_matmul", returns(listType, chainProduct)},
        {"einsum", returns(einsumType, einsum)},
        {"cross linalg_cross", returns(selfType, cross)},
        {"linalg_vecdot", returns(selfType, vectorDot)},
        {"cosine_similarity", returns(promotedFloat<>, alongDim)},
        {"pairwise_distance",
         returns([](const Call& call) { return realOf(promotedFloat(call)); },
                 [](const Call& call) { return reducedPair(call, -1, call.flag("keepdim")); })},
        {"cdist _cdist_forward _euclidean_dist", returns(selfType, distances)},
        {"pdist _pdist_forward", returns(selfType, distancesWithin)},
        {"dist", returns([](const Call& call) { return realOf(promoted(call)); },
                         [](const Call& call) { return subDims(broadcastOperands(call), 0, 0); })},
        {"trace", returns([](const Call& call) { return accumulatorFor(selfType(call)); },
                          [](const Call& call) { return subDims(dimsOfRank(call, 0, 2), 2); })},
        {"cov corrcoef", returns(covarianceType, covariance)},
    });

}  // namespace
}  // namespace shapeprop::aten
