// Matrix products, and the layers that are made of them.

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>

#include "csrc/shape/kernels/broadcast.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

Fact gemm(const Call& call) {
  const auto operand = [&](size_t input, std::string_view transposed) {
    const Dims dims = call.dims(input, 2);
    return call.flag(transposed) ? permute(dims, {1, 0}) : dims;
  };
  const Dims a = operand(0, "transA");
  const Dims dims = matmul(a, operand(1, "transB"));
  if (call.given(2) && call.tensor(2).shape) demandBroadcastsTo(call.dims(2), dims);
  return call.shaped(dims);
}

constexpr char kEllipsis = '.';

/// One character for each label and for the ellipsis.
std::string einsumTerm(std::string term) {
  if (const size_t at = term.find("..."); at != std::string::npos) term.erase(at, 2);
  demand(std::ranges::count(term, kEllipsis) <= 1, "the equation is malformed");
  return term;
}

Fact einsum(const Call& call) {
  std::string equation(call.attribute("equation").text);
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string operands = equation.substr(0, arrow);
  demand(static_cast<size_t>(std::ranges::count(operands, ',')) + 1 == call.size(),
         "the equation needs one term for each input");
  std::map<char, Dims> sizes;
  size_t input = 0;
  for (const auto text : std::views::split(operands, ',')) {
    const std::string term = einsumTerm({text.begin(), text.end()});
    const bool elided = term.find(kEllipsis) != std::string::npos;
    const Dims dims = elided ? call.dims(input) : call.dims(input, term.size());
    demand(dims.size() + 1 >= term.size(), "a term has more labels than its input has dims");
    int64_t axis = 0;
    for (const char label : term) {
      const int64_t count = label == kEllipsis ? std::ssize(dims) + 1 - std::ssize(term) : 1;
      sizes[label] = broadcast(sizes[label], subDims(dims, axis, axis + count));
      axis += count;
    }
    ++input;
  }
  Dims result;
  if (arrow == std::string::npos) {
    // The ellipsis sorts before every letter.
    for (const auto& [label, dims] : sizes) {
      if (label == kEllipsis || std::ranges::count(operands, label) == 1) result = result + dims;
    }
    return call.shaped(result);
  }
  for (const char label : einsumTerm(equation.substr(arrow + 2))) {
    demand(label == kEllipsis || sizes.contains(label), "the output has a label of no input");
    result = result + sizes[label];
  }
  return call.shaped(result);
}

Fact recurrent(const Call& call) {
  const Dims x = call.dims(0, 3);
  unify(x[2], call.dims(1, 3)[2], "the sizes of the input and its weights");
  const Expr hidden = call.dims(2, 3)[2];
  const Expr directions = call.text("direction", "forward") == "bidirectional" ? 2 : 1;
  const bool batchFirst = call.flag("layout");
  const Fact state =
      call.shaped(batchFirst ? Dims{x[0], directions, hidden} : Dims{directions, x[1], hidden});
  const Dims steps =
      batchFirst ? Dims{x[0], x[1], directions, hidden} : Dims{x[0], directions, x[1], hidden};
  return Fact::tuple({call.shaped(steps), state, state});
}

Expr perHead(Expr size, Expr heads) {
  demand(gt(heads, 0), "the number of heads must be positive");
  demand(eq(mod(size, heads), 0), "a size does not divide into the heads");
  return floorDiv(size, heads);
}

/// [batch, heads, steps, size], whichever way the input is packed.
Dims byHead(const Call& call, size_t input, std::string_view heads) {
  if (call.tensor(input).rank() != 3) return call.dims(input, 4);
  const Dims& x = call.dims(input);
  return {x[0], call.number(heads), x[1], perHead(x[2], call.number(heads))};
}

Fact attention(const Call& call) {
  const Dims q = byHead(call, 0, "q_num_heads");
  const Dims k = byHead(call, 1, "kv_num_heads");
  const Dims v = byHead(call, 2, "kv_num_heads");
  const Expr total = call.given(4) ? k[2] + call.dims(4, 4)[2] : k[2];
  const Expr totalValues = call.given(5) ? v[2] + call.dims(5, 4)[2] : v[2];
  const bool packed = call.tensor(0).rank() == 3;
  return Fact::tuple({call.shaped(packed ? Dims{q[0], q[2], q[1] * v[3]} : withDim(q, 3, v[3])),
                      call.shaped(withDim(k, 2, total)),
                      TensorFact(call.dtype(2), withDim(v, 2, totalValues)),
                      call.shaped(withDim(q, 3, total))});
}

Fact linearAttention(const Call& call) {
  const Dims q = call.dims(0, 3);
  const Expr heads = call.number("q_num_heads");
  const Expr stateHeads = call.number("kv_num_heads");
  const Expr valueSize = perHead(call.dims(2, 3)[2], stateHeads);
  const Dims state{q[0], stateHeads, perHead(q[2], heads), valueSize};
  return Fact::tuple({call.shaped(Dims{q[0], q[1], heads * valueSize}),
                      TensorFact(call.dtype(call.given(3) ? 3 : 0), state)});
}

const Rules linearAlgebraRules{
    {"MatMul",
     [](const Call& call) -> Fact { return call.shaped(matmul(call.dims(0), call.dims(1))); }},
    {"MatMulInteger",
     [](const Call& call) -> Fact {
       return TensorFact(DType::Int32, matmul(call.dims(0), call.dims(1)));
     }},
    {"QLinearMatMul",
     [](const Call& call) -> Fact {
       return TensorFact(call.dtype(7), matmul(call.dims(0), call.dims(3)));
     }},
    {"Gemm com.microsoft::FusedGemm", gemm},
    {"Det", [](const Call& call) -> Fact { return call.shaped(subDims(call.dims(0), 0, -2)); }},
    {"Einsum", einsum},
    {"GRU LSTM RNN", recurrent},
    {"Attention", attention},
    {"LinearAttention", linearAttention},
    {"RotaryEmbedding", [](const Call& call) { return call.like(0); }},
};

}  // namespace
}  // namespace shapeprop::onnx_side
