// Matrix products and attention.

#include <cmath>

#include "export/lower/fusions.h"
#include "export/lower/provenance.h"
#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Whether the sums of a product may have no terms although there are some sums.
bool maySumNothing(const Tensor& product, Expr terms) {
  return !ge(terms, 1).isTrue() &&
         (!product.fact().shape ||
          std::ranges::none_of(product.dims(), [&](Expr dim) { return le(dim, terms).isTrue(); }));
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  // ONNX Runtime gets a matrix times a vector wrong if the matrix is empty or transposed.
  if (a.fact().shape && b.fact().shape && b.rank() == 1 && a.rank() > 1)
    return binary("MatMul", a, b.unsqueeze({1})).squeeze({-1});
  const Tensor product = binary("MatMul", a, b);
  // Of a batch of sums of nothing, it sets only the first to zero.
  if (!b.fact().shape || b.rank() < 3 || !maySumNothing(product, b.dim(-2))) return product;
  return where(a.emitter().scalar(b.dim(-2), DType::Int64) > 0, product, 0);
}

bool suitsGemm(const Tensor& a) { return a.fact().shape && a.rank() == 2 && isFloating(a.dtype()); }

Results linear(Op op) {
  const Tensor x = op.promoted(0);
  const Tensor weight = op.promoted("weight");
  const Tensor bias = op.promoted("bias");
  if (bias && suitsGemm(x) && weight.rank() == 2)
    return op.emit.op("Gemm", {x, weight, bias}, {{"transB", 1}});
  const Tensor product = matmul(x, weight.transpose(0, -1));
  return bias ? bias + product : product;
}

/// `beta * self + alpha * product`, where a `beta` of 0 hides even a NaN.
Tensor added(Op op, Tensor product) {
  if (!op.isDefault("alpha", 1)) product = product * op.promoted("alpha");
  if (op.isDefault("beta", 1)) return op.promoted(0) + product;
  return op.isDefault("beta", 0) ? product : op.promoted(0) * op.promoted("beta") + product;
}

Results addProduct(Op op) {
  if (suitsGemm(op.input(1)) && suitsGemm(op.input(2)) && op.isDefault("alpha", 1) &&
      op.isDefault("beta", 1)) {
    return op.emit.op("Gemm", {op.input(1), op.input(2), op.input(0)});
  }
  return added(op, matmul(op.input(1), op.input(2)));
}

Results einsum(Op op) {
  Tensors operands = op.inputs("tensors");
  for (Tensor& operand : operands) operand = operand.to(op.type());
  std::string equation = op.text("equation");
  std::erase(equation, ' ');
  return op.emit.op("Einsum", operands, {{"equation", equation}});
}

/// What is added to the scores: 0 where a query sees a key. Absent if it sees them all.
Tensor attentionBias(Op op, const Tensor& query, const Tensor& key) {
  Tensor mask = op.input("attn_mask");
  if (op.flag("is_causal"))
    mask = ~(op.emit.range(key.dim(-2)) > op.emit.range(query.dim(-2)).unsqueeze({1}));
  return mask && mask.dtype() == DType::Bool ? where(mask, query.like(0), -kInfinity)
                                             : mask.to(query.dtype());
}

/// Whether ONNX's `Attention` takes these operands. It broadcasts nothing but the mask.
bool suitsAttention(const aten::Call& call, int64_t opset) {
  const TensorFact& query = call.tensor("query");
  const auto fits = [&](const TensorFact& other) {
    return other.shape && other.rank() == 4 && eq(other.dim(0), query.dim(0)).isTrue() &&
           eq(other.dim(1), (call.flag("enable_gqa") ? call.tensor("key") : query).dim(1)).isTrue();
  };
  return opset >= kHasTransformerOperators && query.dtype == DType::Float32 && query.shape &&
         query.rank() == 4 && fits(call.tensor("key")) && fits(call.tensor("value")) &&
         call["dropout_p"] == Fact(Real(0)) &&
         (!call.given("scale") || call["scale"].real().constant() > 0);
}

/// A query that sees no key gives zeros, not NaN.
Tensor withoutBlindQueries(const Tensor& mixed, const Tensor& bias) {
  return where(equal(bias.reduce("ReduceMax", {-1}, true), -kInfinity), 0, mixed);
}

Tensor wholeAttention(Op op) {
  Tensors operands{op.input("query"), op.input("key"), op.input("value")};
  Settings settings{{"is_causal", op.flag("is_causal")}};
  if (op.given("scale")) settings.emplace_back("scale", op.number("scale"));
  if (!op.given("attn_mask")) return op.emit.op("Attention", operands, settings);
  const Tensor bias = attentionBias(op, operands[0], operands[1]);
  operands.push_back(bias.expand({operands[0].dim(2), operands[1].dim(2)}));
  return withoutBlindQueries(op.emit.op("Attention", operands, settings), bias);
}

Results attention(Op op) {
  if (suitsAttention(op, op.emit.opset())) return wholeAttention(op);
  const Tensor query = op.input("query");
  const Tensor key = op.input("key");
  const auto width = query.dim(-1).constant();
  const Tensor scale =
      op.given("scale") ? op.promoted("scale")
      : width ? query.like(1 / std::sqrt(static_cast<double>(*width)))
              : (1 / op.emit.scalar(query.dim(-1), DType::Float32).apply("Sqrt")).to(query.dtype());
  // Half floats would overflow if they were scaled after the product, where runtimes fuse it.
  const bool isNarrow = bitWidth(query.dtype()) < 32;
  Tensor scores = matmul(isNarrow ? query * scale : query, key.transpose(-1, -2));
  if (!isNarrow) scores = scores * scale;
  const Tensor bias = attentionBias(op, query, key);
  Tensor weights =
      op.emit.op("Softmax", {bias ? scores + bias : scores}, {{"axis", scores.axis(-1)}});
  if (op.isDefault("dropout_p", 1)) {
    weights = weights * 0;
  } else if (!op.isDefault("dropout_p", 0)) {
    weights = op.emit.op("Dropout", {weights, op.input("dropout_p", DType::Float32),
                                     op.emit.constant(1, DType::Bool)});
  }
  const Tensor mixed = matmul(weights, op.input("value"));
  return op.given("attn_mask") ? withoutBlindQueries(mixed, bias) : mixed;
}

const Lowerings kProducts{
    aten::Operands::Tensors,
    {
        {"matmul linalg_matmul mm bmm mv dot vdot",
         [](Op op) { return matmul(op.promoted(0), op.promoted(1)); }},
        {"linear", linear},
        {"addmm baddbmm addmv", addProduct},
        {"outer ger", [](Op op) { return op.promoted(0).unsqueeze({1}) * op.promoted(1); }},
        {"einsum", einsum, always},
        {"scaled_dot_product_attention", attention,
         [](const Query& call) {
           return call.flag("enable_gqa") && !suitsAttention(call, call.opset);
         }},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
