#include "passes/specialize/normalizations.h"
#include "passes/specialize/substitutes.h"

namespace shapeprop {
namespace {

using aten::Call;

constexpr const char* kSource = R"python(
def softplus(x: Tensor, beta: number, threshold: number):
    return torch.where(x * beta > threshold, x, torch.softplus(x, beta))

def log_sigmoid(x: Tensor):
    return -torch.softplus(-x)

def reduced(losses: Tensor, reduction: int):
    return losses if reduction == 0 else losses.mean() if reduction == 1 else losses.sum()

def binary_cross_entropy_with_logits(x: Tensor, target: Tensor, weight: Optional[Tensor],
                                     positive_weight: Optional[Tensor], reduction: int):
    positive = target if positive_weight is None else target * positive_weight
    losses = positive * torch.softplus(-x) + (1 - target) * torch.softplus(x)
    return reduced(losses if weight is None else losses * weight, reduction)

def threshold(x: Tensor, limit: number, value: number):
    return x.masked_fill(x <= limit, value)

def cosine_similarity(x: Tensor, y: Tensor, dim: int, eps: float):
    shape = torch.atleast_1d(x * y).size()
    x = x.expand(shape)
    y = y.expand(shape)
    x = x / torch.linalg_vector_norm(x, 2, [dim], True).clamp_min(eps)
    return (x * (y / torch.linalg_vector_norm(y, 2, [dim], True).clamp_min(eps))).sum([dim])

def pairwise_distance(x: Tensor, y: Tensor, p: float, eps: float, keep: bool):
    return torch.linalg_vector_norm(x - y + eps, p, [-1], keep)

def cdist(x: Tensor, y: Tensor, p: float, mode: Optional[int]):
    return pairwise_distance(x.unsqueeze(-2), y.unsqueeze(-3), p, 0.0, False)

def softmax(x: Tensor, dim: int, dtype: Optional[int]):
    return (x if dtype is None else x.to(dtype)).softmax(dim)

def log_softmax(x: Tensor, dim: int, dtype: Optional[int]):
    return (x if dtype is None else x.to(dtype)).log_softmax(dim)

def one_hot(x: Tensor, classes: int):
    return (x.unsqueeze(-1) == torch.arange(int(x.max()) + 1)).to(4)

def bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Optional[Tensor]):
    by_x = torch.linear(x, weight.transpose(1, 2).flatten(0, 1)).unflatten(-1, [weight.size(0), weight.size(2)])
    product = (by_x * y.unsqueeze(-2)).sum([-1])
    return product if bias is None else product + bias

def same_convolution(x: Tensor, weight: Tensor, bias: Optional[Tensor], stride: List[int], padding: str,
                     dilation: List[int], groups: int):
    axes = weight.dim() - 2
    widths: List[int] = []
    for axis in range(axes):
        total = dilation[axis % len(dilation)] * (weight.size(2 + axis) - 1)
        widths = [total // 2, total - total // 2] + widths
    x = torch.constant_pad_nd(x, widths)
    spread = dilation * (axes // len(dilation))
    if axes == 1:
        return torch.conv1d(x, weight, bias, [1], [0], spread, groups)
    if axes == 2:
        return torch.conv2d(x, weight, bias, [1, 1], [0, 0], spread, groups)
    return torch.conv3d(x, weight, bias, [1, 1, 1], [0, 0, 0], spread, groups)

def pad(x: Tensor, widths: List[int], mode: str, value: Optional[float]):
    x = torch.pad(x, [max(width, 0) for width in widths], mode)
    return torch.constant_pad_nd(x, [min(width, 0) for width in widths])

def projected_steps(x: Tensor, h: Tensor, c: Tensor, weights: List[Tensor], backward: bool):
    gates = torch.linear(x.flip([0]) if backward else x, weights[0])
    if len(weights) > 3:
        gates = gates + (weights[2] + weights[3])
    outputs: List[Tensor] = []
    hidden, projection = weights[1], weights[-1]
    for step in range(x.size(0)):
        i, f, g, o = (gates[step] + torch.linear(h, hidden)).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = torch.linear(o.sigmoid() * c.tanh(), projection)
        outputs.append(h)
    y = torch.stack(outputs)
    return y.flip([0]) if backward else y, h, c

def projected_lstm(x: Tensor, states: List[Tensor], weights: List[Tensor], biased: bool, layers: int,
                   dropout: float, train: bool, both_ways: bool, batch_first: bool):
    x = x.transpose(0, 1) if batch_first else x
    count, ways = 5 if biased else 3, 2 if both_ways else 1
    hs: List[Tensor] = []
    cs: List[Tensor] = []
    for layer in range(layers):
        ys: List[Tensor] = []
        for way in range(ways):
            n = layer * ways + way
            y, h, c = projected_steps(x, states[0][n], states[1][n], weights[n * count:(n + 1) * count], way == 1)
            ys.append(y)
            hs.append(h)
            cs.append(c)
        x = torch.cat(ys, 2)
    return x.transpose(0, 1) if batch_first else x, torch.stack(hs), torch.stack(cs)

def embedding_renorm(table: Tensor, indices: Tensor, limit: float, p: float):
    rows = indices.flatten().to(4) % table.size(0)
    used = torch.zeros([table.size(0)], dtype=4).scatter(0, rows, torch.ones_like(rows)).unsqueeze(1)
    norms = torch.linalg_vector_norm(table, p, [1], True)
    return torch.where((norms > limit).logical_and(used > 0), table * (limit / (norms + 1e-7)), table)

def one_nll_loss(x: Tensor, target: Tensor, weight: Optional[Tensor], reduction: int, ignored: int):
    return torch.nll_loss_nd(x.unsqueeze(0), target.reshape([1]), weight, reduction, ignored).sum()

def one_cross_entropy(x: Tensor, target: Tensor, weight: Optional[Tensor], reduction: int, ignored: int,
                      smoothing: float):
    return torch.cross_entropy_loss(x.unsqueeze(0), target.reshape([1]), weight, reduction, ignored, smoothing).sum()

def soft_cross_entropy(x: Tensor, target: Tensor, weight: Optional[Tensor], reduction: int, ignored: int,
                       smoothing: float):
    axis = min(x.dim() - 1, 1)
    terms = -x.log_softmax(axis) * (target * (1 - smoothing) + smoothing / x.size(axis))
    if weight is not None:
        terms = terms * weight.reshape([-1] + [1] * (x.dim() - axis - 1))
    return reduced(terms.sum([axis]), reduction)

def cross_entropy(x: Tensor, target: Tensor, weight: Optional[Tensor], reduction: int, ignored: int,
                  smoothing: float):
    if target.is_floating_point():
        return soft_cross_entropy(x, target, weight, reduction, ignored, smoothing)
    return one_cross_entropy(x, target, weight, reduction, ignored, smoothing)
)python";

/// The exporter converts the result, not the operand.
bool converts(const Call& call) {
  return call.given("dtype") && call.dtype("dtype", DType::Unknown) != call.tensor(0).dtype;
}

/// From 20 on, the two sides of the threshold are equal in float32.
bool hasLowThreshold(const Call& call) {
  const Fact& limit = call["threshold"];
  return limit.is(Fact::Kind::Int) ? !ge(limit.integer(), 20).isTrue()
                                   : !(limit.real().constant() >= 20);
}

/// ONNX Runtime works no padding out for a dilated kernel.
bool padsDilated(const Call& call) {
  return call.text("padding") == "same" && product(call.integers("dilation")) != 1;
}

/// ONNX cuts before it mirrors or repeats an edge, and torch after.
bool cutsAndExtends(const Call& call) {
  const std::string& mode = call.text("mode");
  return (mode == "reflect" || mode == "replicate") &&
         std::ranges::any_of(call.integers("pad"),
                             [](Expr width) { return lt(width, 0).isTrue(); });
}

bool projectsForInference(const Call& call) { return projects(call) && !call.flag("train"); }

bool isUnbatched(const Call& call) { return call.tensor(0).rank() == 1; }

}  // namespace

Values substituteLayer(const Rewrite& rewrite) {
  if (Values values = substituteNormalization(rewrite); !values.empty()) return values;
  static Substitutes table(
      kSource,
      {{"threshold cosine_similarity pairwise_distance bilinear embedding_renorm"},
       {"log_sigmoid binary_cross_entropy_with_logits"},
       {"softplus", nullptr, hasLowThreshold},
       {"softmax.int log_softmax.int", nullptr, converts},
       {"cdist", nullptr, [](const Call& call) { return call["p"].real().constant() != 2; }},
       {"one_hot", nullptr, [](const Call& call) { return call.integer("num_classes") == -1; }},
       {"conv1d.padding conv2d.padding conv3d.padding _convolution_mode", "same_convolution",
        padsDilated},
       {"pad", nullptr, cutsAndExtends},
       {"lstm.input", "projected_lstm", projectsForInference},
       {"nll_loss_nd", "one_nll_loss", isUnbatched},
       {"cross_entropy_loss", "cross_entropy",
        [](const Call& call) { return isUnbatched(call) || isFloating(call.tensor(1).dtype); }}});
  return table(rewrite);
}

}  // namespace shapeprop
