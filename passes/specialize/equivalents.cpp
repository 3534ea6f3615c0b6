#include "passes/specialize/substitutes.h"

namespace shapeprop {
namespace {

using aten::Call;

constexpr const char* kSource = R"python(
def floating(x: Tensor):
    return x if x.is_floating_point() else x.to(6)

def permute(x: Tensor, dims: List[int]):
    return x.permute([dim % x.dim() for dim in dims])

def movedim(x: Tensor, source: List[int], target: List[int]):
    order: List[int] = []
    for axis in range(x.dim()):
        if axis not in [dim % x.dim() for dim in source]:
            order.append(axis)
    for axis in range(x.dim()):
        for i in range(len(source)):
            if target[i] % x.dim() == axis:
                order.insert(axis, source[i] % x.dim())
    return x.permute(order)

def movedim_int(x: Tensor, source: int, target: int):
    return movedim(x, [source], [target])

def masked_select(x: Tensor, mask: Tensor):
    shape = torch.where(mask, x, x).size()
    return torch.index(x.expand(shape), [mask.expand(shape)])

def repeat_interleave(x: Tensor, repeats: Tensor, dim: Optional[int], total: Optional[int]):
    if dim is None:
        x = x.reshape([x.numel()])
    axis = 0 if dim is None else dim
    counts = repeats.to(4).expand([x.size(axis)])
    length = int(counts.sum()) if total is None else total
    steps = torch.zeros([length + 1], dtype=4).scatter_add(0, counts.cumsum(0), torch.ones_like(counts))
    return x.index_select(axis, steps.cumsum(0).narrow(0, 0, length))

def truncated_div(x: Tensor, y: Tensor, mode: Optional[str]):
    return (x / y).trunc()

def all(x: Tensor):
    return (x != 0).all().to(0 if x.dtype == 0 else 11)

def any(x: Tensor):
    return (x != 0).any().to(0 if x.dtype == 0 else 11)

def all_dim(x: Tensor, dim: int, keep: bool):
    return (x != 0).all(dim, keep).to(0 if x.dtype == 0 else 11)

def any_dim(x: Tensor, dim: int, keep: bool):
    return (x != 0).any(dim, keep).to(0 if x.dtype == 0 else 11)

def all_dims(x: Tensor, dims: Optional[List[int]], keep: bool):
    return torch.all(x != 0, dims, keep).to(0 if x.dtype == 0 else 11)

def any_dims(x: Tensor, dims: Optional[List[int]], keep: bool):
    return torch.any(x != 0, dims, keep).to(0 if x.dtype == 0 else 11)

def softplus(x: Tensor, beta: number, threshold: number):
    return torch.where(x * beta > threshold, x, torch.softplus(x, beta))

def threshold(x: Tensor, limit: number, value: number):
    return x.masked_fill(x <= limit, value)

def cosine_similarity(x: Tensor, y: Tensor, dim: int, eps: float):
    shape = (x * y).size()
    x = x.expand(shape)
    y = y.expand(shape)
    x = x / torch.linalg_vector_norm(x, 2, [dim], True).clamp_min(eps)
    return (x * (y / torch.linalg_vector_norm(y, 2, [dim], True).clamp_min(eps))).sum([dim])

def pairwise_distance(x: Tensor, y: Tensor, p: float, eps: float, keep: bool):
    return torch.linalg_vector_norm(x - y + eps, p, [-1], keep)

def cdist(x: Tensor, y: Tensor, p: float, mode: Optional[int]):
    return pairwise_distance(x.unsqueeze(-2), y.unsqueeze(-3), p, 0.0, False)

def same(x: Tensor):
    return x

def never(x: Tensor):
    return torch.zeros(x.size(), dtype=11)

def always(x: Tensor):
    return torch.ones(x.size(), dtype=11)

def atan2(y: Tensor, x: Tensor):
    return torch.atan2(floating(y), floating(x))

def shift_right(x: Tensor, bits: Tensor):
    return torch.floor_divide(x, torch.pow(2, bits))

def shift_right_by_number(x: Tensor, bits: number):
    return torch.floor_divide(x, 1 << int(bits))

def softmax(x: Tensor, dim: int, dtype: Optional[int]):
    return (x if dtype is None else x.to(dtype)).softmax(dim)

def log_softmax(x: Tensor, dim: int, dtype: Optional[int]):
    return (x if dtype is None else x.to(dtype)).log_softmax(dim)

def exp2(x: Tensor):
    return torch.pow(2.0, floating(x))

def expm1(x: Tensor):
    half = (x * 0.5).tanh()
    return torch.where(x.abs() < 1, 2 * half / (1 - half), x.exp() - 1)

def frac(x: Tensor):
    return x - x.trunc()

def deg2rad(x: Tensor):
    return x * 0.017453292519943295

def rad2deg(x: Tensor):
    return x * 57.29577951308232

def logaddexp(x: Tensor, y: Tensor):
    return torch.where(x == y, x + 0.6931471805599453, torch.maximum(x, y) + torch.softplus(-(x - y).abs()))

def isposinf(x: Tensor):
    return x.isinf().logical_and(x > 0)

def isneginf(x: Tensor):
    return x.isinf().logical_and(x < 0)

def fliplr(x: Tensor):
    return x.flip([1])

def flipud(x: Tensor):
    return x.flip([0])

def argwhere(x: Tensor):
    return x.nonzero()

def count_nonzero(x: Tensor, dim: Optional[int]):
    ones = (x != 0).to(4)
    return ones.sum() if dim is None else ones.sum([dim])

def diff(x: Tensor, n: int, dim: int, before: Optional[Tensor], after: Optional[Tensor]):
    if before is not None and n > 0:
        x = torch.cat([before, x], dim)
    if after is not None and n > 0:
        x = torch.cat([x, after], dim)
    for _ in range(n):
        later = torch.slice(x, dim, 1)
        earlier = torch.slice(x, dim, 0, -1)
        x = later != earlier if x.dtype == 11 else later - earlier
    return x

def addmv(x: Tensor, matrix: Tensor, vector: Tensor, beta: number, alpha: number):
    product = matrix.mv(vector) * alpha
    return product if beta == 0 else x * beta + product

def bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Optional[Tensor]):
    by_x = torch.linear(x, weight.transpose(1, 2).flatten(0, 1)).unflatten(-1, [weight.size(0), weight.size(2)])
    product = (by_x * y.unsqueeze(-2)).sum([-1])
    return product if bias is None else product + bias

def cross(x: Tensor, y: Tensor, dim: Optional[int]):
    for axis in range(x.dim() - 1):
        if x.size(axis) == 3:
            return torch.cross(x, y, axis)
    return torch.cross(x, y, x.dim() - 1)

def fmax(x: Tensor, y: Tensor):
    return torch.where((x >= y).logical_or(y.isnan()), x, y)

def fmin(x: Tensor, y: Tensor):
    return torch.where((x <= y).logical_or(y.isnan()), x, y)

def hypot(x: Tensor, y: Tensor):
    return (x.to(7).square() + y.to(7).square()).sqrt().type_as(x + y)

def xlogy(x: Tensor, y: Tensor):
    return (floating(x) * floating(y).log()).masked_fill((x == 0).logical_and(~y.isnan()), 0)

def isclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool):
    error = floating(x - y).abs()
    close = (x == y).logical_or(error.isfinite().logical_and(error <= atol + (rtol * y).abs()))
    return close.logical_or(x.isnan().logical_and(y.isnan())) if equal_nan else close

def sinc(x: Tensor):
    angle = floating(x) * 3.141592653589793
    return (angle.sin() / angle).masked_fill(x == 0, 1)

def sgn(x: Tensor):
    return x.sign()

def dist(x: Tensor, y: Tensor, p: number):
    return torch.linalg_vector_norm((x - y).flatten(), p, [0])

def nansum(x: Tensor, dims: Optional[List[int]], keep: bool, dtype: Optional[int]):
    return x.masked_fill(x.isnan(), 0).sum(dims, keep, dtype=dtype)

def nanmean(x: Tensor, dims: Optional[List[int]], keep: bool, dtype: Optional[int]):
    return nansum(x, dims, keep, dtype) / (~x.isnan()).to(4).sum(dims, keep)

def rot90(x: Tensor, turns: int, dims: List[int]):
    if turns % 2 == 1:
        return x.flip([dims[1] if turns % 4 == 1 else dims[0]]).transpose(dims[0], dims[1])
    return x if turns % 4 == 0 else x.flip(dims)

def dstack(tensors: List[Tensor]):
    return torch.cat([torch.atleast_3d(x) for x in tensors], 2)

def var(x: Tensor, dims: Optional[List[int]], correction: number, keep: bool):
    axes = [axis for axis in range(x.dim())] if dims is None else dims
    count = torch.ones_like(x).sum(axes, keep)
    return x.var(axes, False, keep) * count / (count - correction).clamp_min(0)

def std(x: Tensor, dims: Optional[List[int]], correction: number, keep: bool):
    return var(x, dims, correction, keep).sqrt()

def var_mean(x: Tensor, dims: Optional[List[int]], correction: number, keep: bool):
    return var(x, dims, correction, keep), x.mean(dims, keep)

def std_mean(x: Tensor, dims: Optional[List[int]], correction: number, keep: bool):
    return std(x, dims, correction, keep), x.mean(dims, keep)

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
    losses = terms.sum([axis])
    return losses if reduction == 0 else losses.mean() if reduction == 1 else losses.sum()

def cross_entropy(x: Tensor, target: Tensor, weight: Optional[Tensor], reduction: int, ignored: int,
                  smoothing: float):
    if target.is_floating_point():
        return soft_cross_entropy(x, target, weight, reduction, ignored, smoothing)
    return one_cross_entropy(x, target, weight, reduction, ignored, smoothing)

def embedding_renorm(table: Tensor, indices: Tensor, limit: float, p: float):
    rows = indices.flatten().to(4) % table.size(0)
    used = torch.zeros([table.size(0)], dtype=4).scatter(0, rows, torch.ones_like(rows)).unsqueeze(1)
    norms = torch.linalg_vector_norm(table, p, [1], True)
    return torch.where((norms > limit).logical_and(used > 0), table * (limit / (norms + 1e-7)), table)
)python";

bool hasNegativeAxis(const Call& call) {
  return std::ranges::any_of(call.axes("dims"), [](int64_t axis) { return axis < 0; });
}

bool isNotBool(const Call& call) {
  return call.tensor(0).dtype != DType::Bool && call.tensor(0).dtype != DType::Unknown;
}

bool hasIntegers(const Call& call) {
  return isInteger(call.tensor(0).dtype) || call.tensor(0).dtype == DType::Bool;
}

bool mayBeNegative(const Call& call) {
  return isInteger(call.tensor(0).dtype) && !isUnsigned(call.tensor(0).dtype);
}

/// The exporter converts the result, not the operand.
bool converts(const Call& call) {
  return call.given("dtype") && call.dtype("dtype", DType::Unknown) != call.tensor(0).dtype;
}

bool truncatesFloats(const Call& call) {
  return call["rounding_mode"] == Fact::string("trunc") &&
         (isFloating(call.tensor(0).dtype) || isFloating(call.tensor(1).dtype));
}

/// From 20 on, the two sides of the threshold are equal in float32.
bool hasLowThreshold(const Call& call) {
  const Fact& limit = call["threshold"];
  return limit.is(Fact::Kind::Int) ? !ge(limit.integer(), 20).isTrue()
                                   : !(limit.real().constant() >= 20);
}

/// The exporter takes the correction for a whole number that leaves some degree of freedom, and
/// keeps no dims unless they are named.
bool lacksVariance(const Call& call) {
  if (!call.given("correction") || !isFloating(call.tensor(0).dtype) ||
      call.tensor(0).shape == Dims())
    return false;
  const bool isUsual = call["correction"] == Fact(Expr(0)) || call["correction"] == Fact(Expr(1));
  return !isUsual || (call.flag("keepdim") && !call.given("dim"));
}

bool isUnbatched(const Call& call) { return call.tensor(0).rank() == 1; }

}  // namespace

Values substituteEquivalent(const Rewrite& rewrite) {
  static Substitutes table(
      kSource,
      {{"permute", nullptr, hasNegativeAxis},
       {"movedim.intlist", nullptr, hasAxes},
       {"movedim.int", "movedim_int", hasAxes},
       {"moveaxis.intlist", "movedim", hasAxes},
       {"moveaxis.int", "movedim_int", hasAxes},
       {"masked_select", nullptr, [](const Call& call) { return call.dims(0) != call.dims(1); }},
       {"repeat_interleave.self_Tensor", nullptr,
        [](const Call& call) { return product(call.dims(1)) != 1; }},
       {"div.Tensor_mode", "truncated_div", truncatesFloats},
       {"ceil", "same", hasIntegers},
       {"floor", "same", hasIntegers},
       {"round", "same", hasIntegers},
       {"isnan", "never", hasIntegers},
       {"isfinite", "always", hasIntegers},
       {"atan2", nullptr, hasIntegers},
       {"bitwise_right_shift.Tensor", "shift_right", mayBeNegative},
       {"bitwise_right_shift.Tensor_Scalar", "shift_right_by_number", mayBeNegative},
       {"__rshift__.Tensor", "shift_right", mayBeNegative},
       {"__rshift__.Scalar", "shift_right_by_number", mayBeNegative},
       {"softmax.int", nullptr, converts},
       {"log_softmax.int", nullptr, converts},
       {"all", nullptr, isNotBool},
       {"any", nullptr, isNotBool},
       {"all.dim", "all_dim", isNotBool},
       {"any.dim", "any_dim", isNotBool},
       {"all.dims", "all_dims", isNotBool},
       {"any.dims", "any_dims", isNotBool},
       {"var.correction std.correction var_mean.correction std_mean.correction", nullptr,
        lacksVariance},
       {"nll_loss_nd", "one_nll_loss", isUnbatched},
       {"cross_entropy_loss", "cross_entropy",
        [](const Call& call) { return isUnbatched(call) || isFloating(call.tensor(1).dtype); }},
       {"softplus", nullptr, hasLowThreshold},
       {"cdist", nullptr, [](const Call& call) { return call["p"].real().constant() != 2; }},
       {"threshold cosine_similarity pairwise_distance dist addmv bilinear embedding_renorm"},
       {"exp2 expm1 frac deg2rad rad2deg logaddexp fmax fmin hypot xlogy.Tensor sinc"},
       {"isposinf isneginf isclose argwhere count_nonzero nansum nanmean diff"},
       {"fliplr flipud rot90 dstack"},
       {"sgn", nullptr, [](const Call& call) { return !isComplex(call.tensor(0).dtype); }},
       {"cross", nullptr, [](const Call& call) { return !call.given("dim"); }}});
  return table(rewrite);
}

}  // namespace shapeprop
