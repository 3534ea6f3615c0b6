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

def where(chosen: Tensor, x: Tensor, y: Tensor):
    return chosen.logical_and(x).logical_or(chosen.logical_not().logical_and(y))

def masked_fill(x: Tensor, mask: Tensor, value: number):
    return where(mask, torch.full([], int(value != 0), dtype=11), x)

def filled_by_tensor(x: Tensor, mask: Tensor, value: Tensor):
    return where(mask, value.to(11), x)

def relu(x: Tensor):
    return x.clamp_min(0)

def tril(x: Tensor, offset: int):
    return x.to(4).tril(offset).type_as(x)

def triu(x: Tensor, offset: int):
    return x.to(4).triu(offset).type_as(x)

def same(x: Tensor):
    return x

def never(x: Tensor):
    return torch.zeros(x.size(), dtype=11)

def always(x: Tensor):
    return torch.ones(x.size(), dtype=11)

def signbit(x: Tensor):
    return (x < 0).logical_or(1 / x < 0)

def atan2(y: Tensor, x: Tensor):
    angle = torch.where(floating(y).abs() == floating(x).abs(), floating(y).sign() * floating(x).sign(), y / x).atan()
    return torch.where(signbit(x), torch.where(signbit(y), angle - 3.141592653589793, angle + 3.141592653589793), angle)

def copysign(x: Tensor, y: Tensor):
    return torch.where(signbit(y), -floating(x).abs(), floating(x).abs())

def erfc(x: Tensor):
    # The difference would cancel in the tail, where a continued fraction converges.
    far = floating(x).clamp_min(2)
    fraction = far
    for term in [6.0, 5.5, 5.0, 4.5, 4.0, 3.5, 3.0, 2.5, 2.0, 1.5, 1.0, 0.5]:
        fraction = far + term / fraction
    return torch.where(x > 2, (-far * far).exp() / (fraction * 1.772453850905516), 1 - x.erf())

def log1p(x: Tensor):
    total = floating(x) + 1
    return torch.where((total - 1).abs() < 0.5, total.log() - (total - 1 - floating(x)) / total, total.log())

def narrow(x: Tensor, dim: int, start: int, length: int):
    first = start + x.size(dim) * int(start < 0)
    return torch.slice(x, dim, first, first + length)

def shift_right(x: Tensor, bits: Tensor):
    return torch.floor_divide(x, torch.pow(2, bits))

def shift_right_by_number(x: Tensor, bits: number):
    return torch.floor_divide(x, 1 << int(bits))

def exp2(x: Tensor):
    return torch.pow(2.0, floating(x))

def expm1(x: Tensor):
    half = (x * 0.5).tanh()
    return torch.where(floating(x).abs() < 1, 2 * half / (1 - half), x.exp() - 1)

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

def cross(x: Tensor, y: Tensor, dim: Optional[int]):
    result, found = x, False
    for axis in range(x.dim()):
        if x.size(axis) == 3 and not found:
            result, found = torch.cross(x, y, axis), True
    return result

def fmax(x: Tensor, y: Tensor):
    return torch.where((x >= y).logical_or(y.isnan()), x, y)

def fmin(x: Tensor, y: Tensor):
    return torch.where((x <= y).logical_or(y.isnan()), x, y)

def hypot(x: Tensor, y: Tensor):
    return (x.to(7).square() + y.to(7).square()).sqrt().type_as(x + y)

def xlogy(x: Tensor, y: Tensor):
    return (floating(x) * floating(y).log()).masked_fill((x == 0).logical_and(~y.isnan()), 0)

def isclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool):
    error = (floating(x) - floating(y)).abs()
    close = (x == y).logical_or(error.isfinite().logical_and(error <= atol + (rtol * floating(y)).abs()))
    return close.logical_or(x.isnan().logical_and(y.isnan())) if equal_nan else close

def sinc(x: Tensor):
    angle = floating(x) * 3.141592653589793
    return (angle.sin() / angle).masked_fill(x == 0, 1)

def sgn(x: Tensor):
    return x.sign()

def dist(x: Tensor, y: Tensor, p: number):
    return torch.linalg_vector_norm((x - y).flatten(), p, [0])

def norm(x: Tensor, p: number):
    return torch.linalg_vector_norm(x.flatten(), p, [0])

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

def sum(x: Tensor, dims: Optional[List[int]], keep: bool, dtype: Optional[int]):
    return x.sum(dtype=dtype).reshape([1] * x.dim())

def mean(x: Tensor, dims: Optional[List[int]], keep: bool, dtype: Optional[int]):
    return x.mean(dtype=dtype).reshape([1] * x.dim())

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
)python";

bool hasNegativeAxis(const Call& call) {
  return std::ranges::any_of(call.axes("dims"), [](int64_t axis) { return axis < 0; });
}

bool isNotBool(const Call& call) {
  return call.tensor(0).dtype != DType::Bool && call.tensor(0).dtype != DType::Unknown;
}

/// ONNX Runtime has no `Where` for bools.
template <size_t... kOperands>
bool choosesBools(const Call& call) {
  return ((call.tensor(kOperands).dtype == DType::Bool) && ...);
}

bool hasIntegers(const Call& call) {
  return isInteger(call.tensor(0).dtype) || call.tensor(0).dtype == DType::Bool;
}

/// ONNX Runtime has none for int64, and fails as it fuses one of doubles with a `Clip`.
bool lacksRelu(const Call& call) {
  return hasIntegers(call) || call.tensor(0).dtype == DType::Float64;
}

bool hasNarrowIntegers(const Call& call) {
  return isInteger(call.tensor(0).dtype) && call.tensor(0).dtype != DType::Int64;
}

bool mayBeNegative(const Call& call) {
  return isInteger(call.tensor(0).dtype) && !isUnsigned(call.tensor(0).dtype);
}

bool truncatesFloats(const Call& call) {
  return call["rounding_mode"] == Fact::string("trunc") &&
         (isFloating(call.tensor(0).dtype) || isFloating(call.tensor(1).dtype));
}

bool keepsUnnamedDims(const Call& call) { return !call.given("dim") && call.flag("keepdim"); }

/// The exporter takes the correction for a whole number that leaves some degree of freedom.
bool lacksVariance(const Call& call) {
  if (!call.given("correction") || !isFloating(call.tensor(0).dtype) ||
      call.tensor(0).shape == Dims())
    return false;
  const bool isUsual = call["correction"] == Fact(Expr(0)) || call["correction"] == Fact(Expr(1));
  return !isUsual || keepsUnnamedDims(call);
}

}  // namespace

Values substituteEquivalent(const Rewrite& rewrite) {
  static Substitutes table(
      kSource,
      {{"exp2 expm1 log1p erfc frac deg2rad rad2deg sinc signbit isposinf isneginf"},
       {"logaddexp hypot xlogy.Tensor copysign.Tensor isclose"},
       {"addmv", nullptr, [](const Call& call) { return isFloating(call.tensor(0).dtype); }},
       {"fmax fmin", nullptr, isNotBool},
       {"argwhere count_nonzero nansum nanmean dist norm.Scalar diff fliplr flipud rot90 dstack"},
       {"atan2 arctan2", "atan2"},
       {"sgn", nullptr, [](const Call& call) { return !isComplex(call.tensor(0).dtype); }},
       {"div.Tensor_mode", "truncated_div", truncatesFloats},
       {"ceil floor round", "same", hasIntegers},
       {"relu", nullptr, lacksRelu},
       {"tril triu", nullptr, hasNarrowIntegers},
       {"isnan", "never", hasIntegers},
       {"isfinite", "always", hasIntegers},
       {"bitwise_right_shift.Tensor __rshift__.Tensor", "shift_right", mayBeNegative},
       {"bitwise_right_shift.Tensor_Scalar __rshift__.Scalar", "shift_right_by_number",
        mayBeNegative},
       {"where.self", nullptr, choosesBools<1, 2>},
       {"masked_fill.Scalar", nullptr, choosesBools<0>},
       {"masked_fill.Tensor", "filled_by_tensor", choosesBools<0>},
       {"all any", nullptr, isNotBool},
       {"all.dim", "all_dim", isNotBool},
       {"any.dim", "any_dim", isNotBool},
       {"all.dims", "all_dims", isNotBool},
       {"any.dims", "any_dims", isNotBool},
       {"var.correction std.correction var_mean.correction std_mean.correction", nullptr,
        lacksVariance},
       {"sum.dim_IntList mean.dim", nullptr, keepsUnnamedDims},
       {"cross", nullptr, [](const Call& call) { return !call.given("dim"); }},
       {"permute", nullptr, hasNegativeAxis},
       {"movedim.intlist moveaxis.intlist", "movedim", hasAxes},
       {"movedim.int moveaxis.int", "movedim_int", hasAxes},
       {"narrow", nullptr, [](const Call& call) { return !ge(call.integer("start"), 0).isTrue(); }},
       {"masked_select", nullptr, [](const Call& call) { return call.dims(0) != call.dims(1); }},
       {"repeat_interleave.self_Tensor", nullptr,
        [](const Call& call) { return product(call.dims(1)) != 1; }}});
  return table(rewrite);
}

}  // namespace shapeprop
