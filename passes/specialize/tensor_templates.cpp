// Operators written in TorchScript, in terms of those that export with sizes read at run time.
// Each takes the arguments of the operator that it stands for, and demands no more of the sizes.

#include "passes/specialize/templates.h"

namespace shapeprop {
namespace {

constexpr const char* kSource = R"python(
def along(values: Tensor, axis: int, rank: int):
    return values.reshape([values.size(0)] + [1] * (rank - axis % rank - 1))

def positions(x: Tensor):
    return torch.arange(x.numel()).reshape(x.size())

def put_at(x: Tensor, where: Tensor, values: Tensor):
    count = where.numel()
    return x.reshape([x.numel()]).scatter(0, where.reshape([count]), values.reshape([count])).reshape(x.size())

def copy(x: Tensor, source: Tensor, non_blocking: bool):
    sizes = source.size()
    return source.type_as(x).reshape(sizes[max(len(sizes) - x.dim(), 0):]).expand(x.size())

def fill_tensor(x: Tensor, value: Tensor):
    return copy(x, value, False)

def fill_number(x: Tensor, value: number):
    return copy(x, torch.scalar_tensor(value, dtype=x.dtype), False)

def zero(x: Tensor):
    return torch.zeros(x.size(), dtype=x.dtype)

def slice_scatter(x: Tensor, values: Tensor, dim: int, start: Optional[int], end: Optional[int], step: int):
    if step != 1:
        return put_at(x, torch.slice(positions(x), dim, start, end, step), values)
    before = 0 if start is None else torch.slice(x, dim, 0, start).size(dim)
    after = before + values.size(dim)
    return torch.cat([torch.slice(x, dim, 0, before), values, torch.slice(x, dim, after)], dim)

def select_scatter(x: Tensor, values: Tensor, dim: int, index: int):
    return slice_scatter(x, values.unsqueeze(dim), dim, index, None, 1)

def index_put(x: Tensor, indices: List[Optional[Tensor]], values: Tensor, accumulate: bool):
    where = torch.index(positions(x), indices)
    sizes = values.size()
    spread = values.type_as(x).reshape(sizes[max(len(sizes) - where.dim(), 0):]).expand(where.size())
    if not accumulate:
        return put_at(x, where, spread)
    count = where.numel()
    # ONNX Runtime scatters no sum in float16.
    flat = x.reshape([x.numel()]).to(6 if x.dtype == 5 else x.dtype)
    return flat.scatter_add(0, where.reshape([count]), spread.reshape([count]).type_as(flat)).type_as(x).reshape(x.size())

def wrapped(x: Tensor, axis: int, index: Tensor):
    return torch.remainder(index, max(x.size(axis), 1))

def scaled_regions(regions: Tensor, scale: float):
    return torch.cat([regions[:, :1], regions[:, 1:] * scale], 1)

def put_by_mask(x: Tensor, mask: Tensor, value: Tensor):
    return torch.where(mask.reshape(mask.size() + [1] * (x.dim() - mask.dim())), value.type_as(x).reshape([]), x)

def as_strided(storage: Tensor, sizes: List[int], strides: List[int], offset: int):
    where = torch.full([], offset, dtype=4)
    for axis in range(len(sizes)):
        where = where + along(torch.arange(sizes[axis]) * strides[axis], axis, len(sizes))
    return torch.index(storage.reshape([storage.numel()]), [where])

def unfold(x: Tensor, dimension: int, size: int, step: int):
    axis = dimension % x.dim()
    count = (x.size(axis) - size) // step + 1
    where = (torch.arange(count) * step).unsqueeze(1) + torch.arange(size)
    taken = x.index_select(axis, where.reshape([count * size]))
    windows = taken.reshape(x.size()[:axis] + [count, size] + x.size()[axis + 1:])
    order = [i for i in range(x.dim() + 1)]
    return windows.permute(order[:axis + 1] + order[axis + 2:] + [axis + 1])

def chunk(x: Tensor, count: int, dim: int):
    return x.split((x.size(dim) + count - 1) // count, dim)

def chunk_of_any_length(x: Tensor, count: int, dim: int):
    size = x.size(dim)
    length = max((size + count - 1) // count, 1)
    pieces: List[Tensor] = []
    for i in range((size + length - 1) // length + count * (1 - min(size, 1))):
        pieces.append(torch.slice(x, dim, i * length, (i + 1) * length))
    return pieces

def split_at(x: Tensor, indices: List[int], dim: int):
    pieces: List[Tensor] = []
    start = 0
    for end in indices:
        pieces.append(torch.slice(x, dim, start, end))
        start = end
    pieces.append(torch.slice(x, dim, start))
    return pieces

def split_in_sections(x: Tensor, count: int, dim: int):
    length, longer = x.size(dim) // count, x.size(dim) % count
    return [torch.slice(x, dim, i * length + min(i, longer), (i + 1) * length + min(i + 1, longer)) for i in range(count)]

def nonzero_of_number(x: Tensor):
    return torch.zeros([int(x != 0), 0], dtype=4)

def squeeze(x: Tensor, dims: List[int]):
    y = x
    for axis in range(x.dim() - 1, -1, -1):
        if axis in [dim % x.dim() for dim in dims] and x.size(axis) == 1:
            y = y.select(axis, 0)
    return y

def tile(x: Tensor, repeats: List[int]):
    return x.repeat([1] * (x.dim() - len(repeats)) + repeats)

def roll(x: Tensor, shifts: List[int], dims: List[int]):
    rolled = x.reshape([x.numel()]) if len(dims) == 0 else x
    for i in range(len(shifts)):
        dim = 0 if len(dims) == 0 else dims[i]
        size = rolled.size(dim)
        split = size - shifts[i] % max(size, 1)
        rolled = torch.cat([torch.slice(rolled, dim, split), torch.slice(rolled, dim, 0, split)], dim)
        rolled = rolled.reshape([x.numel()] if len(dims) == 0 else x.size())
    return rolled.reshape(x.size())

def layer_norm(x: Tensor, sizes: List[int], weight: Optional[Tensor], bias: Optional[Tensor], eps: float, cudnn: bool):
    scale = torch.ones(sizes, dtype=x.dtype) if weight is None else weight
    shift = torch.zeros(sizes, dtype=x.dtype) if bias is None else bias
    return torch.layer_norm(x, sizes, scale, shift, eps)

def rms_norm(x: Tensor, sizes: List[int], weight: Optional[Tensor], eps: Optional[float]):
    wide = x if x.dtype == 7 else x.to(6)
    tiny = 2.220446049250313e-16 if x.dtype == 7 else 1.1920928955078125e-07
    square = (wide * wide).mean([-1 - i for i in range(len(sizes))], True)
    y = wide * torch.rsqrt(square + (tiny if eps is None else eps))
    return (y if weight is None else y * weight).type_as(x)

def adaptive_pool(x: Tensor, sizes: List[int], average: bool):
    for i in range(len(sizes)):
        axis = x.dim() - len(sizes) + i
        have = x.size(axis)
        want = sizes[i]
        first = torch.div(torch.arange(want) * have, want, rounding_mode='trunc').unsqueeze(1)
        last = torch.div(torch.arange(1, want + 1) * have - 1, want, rounding_mode='trunc').unsqueeze(1)
        widest = min((have + want - 1) // want + 1, have)
        where = first + torch.arange(widest)
        taken = x.index_select(axis, torch.minimum(where, last).reshape([want * widest]))
        windows = taken.reshape(x.size()[:axis] + [want, widest] + x.size()[axis + 1:])
        trailing = [1] * (len(sizes) - i - 1)
        if average:
            total = windows.masked_fill((where > last).reshape([want, widest] + trailing), 0).sum([axis + 1])
            x = total / (last - first + 1).type_as(x).reshape([want] + trailing)
        else:
            x = windows.amax([axis + 1])
    return x

def adaptive_average(x: Tensor, sizes: List[int]):
    return adaptive_pool(x, sizes, True)

def adaptive_maximum(x: Tensor, sizes: List[int]):
    return adaptive_pool(x, sizes, False)

def pool(x: Tensor, kernel: List[int], stride: List[int], padding: List[int], axes: int, average: bool):
    for i in range(axes):
        axis = x.dim() - axes + i
        size = kernel[i % len(kernel)]
        margin = padding[i % len(padding)]
        filler = 0.0 if average else -float('inf')
        padded = torch.constant_pad_nd(x, [0, 0] * (axes - i - 1) + [margin, margin], filler)
        windows = padded.unfold(axis, size, size if len(stride) == 0 else stride[i % len(stride)])
        x = windows.mean([-1]) if average else windows.amax([-1])
    return x

def grouped_attention(q: Tensor, k: Tensor, v: Tensor, mask: Optional[Tensor], dropout: float, causal: bool,
                      scale: Optional[float], grouped: bool):
    heads = torch.arange(q.size(-3))
    k = k.index_select(-3, torch.div(heads, q.size(-3) // k.size(-3), rounding_mode='trunc'))
    v = v.index_select(-3, torch.div(heads, q.size(-3) // v.size(-3), rounding_mode='trunc'))
    return torch.scaled_dot_product_attention(q, k, v, mask, dropout, causal, scale=scale)

def split_heads(x: Tensor, weight: Tensor, bias: Tensor, part: int, width: int, heads: int):
    y = torch.linear(x, weight.narrow(0, part * width, width), bias.narrow(0, part * width, width))
    return y.reshape([x.size(0), x.size(1), heads, width // heads]).transpose(1, 2)

def multi_head_attention(q: Tensor, k: Tensor, v: Tensor, width: int, heads: int, weight: Tensor, bias: Tensor,
                         out_weight: Tensor, out_bias: Tensor, mask: Optional[Tensor], need_weights: bool,
                         average: bool, mask_type: Optional[int]):
    queries = split_heads(q, weight, bias, 0, width, heads) * (width // heads) ** -0.5
    scores = queries.matmul(split_heads(k, weight, bias, 1, width, heads).transpose(2, 3))
    if mask is not None:
        hidden = mask.to(11)
        if mask.dim() == 2 and mask_type is not None and mask_type == 1:
            hidden = hidden.unsqueeze(1).unsqueeze(1)
        scores = scores.masked_fill(hidden, -float('inf'))
    weights = scores.softmax(-1)
    mixed = weights.matmul(split_heads(v, weight, bias, 2, width, heads)).transpose(1, 2)
    y = torch.linear(mixed.reshape([q.size(0), q.size(1), width]), out_weight, out_bias)
    return y, (weights.mean([1]) if average else weights)

def encoder_layer(x: Tensor, width: int, heads: int, weight: Tensor, bias: Tensor, out_weight: Tensor,
                  out_bias: Tensor, gelu: bool, norm_first: bool, eps: float, scale1: Tensor, shift1: Tensor,
                  scale2: Tensor, shift2: Tensor, weight1: Tensor, bias1: Tensor, weight2: Tensor, bias2: Tensor,
                  mask: Optional[Tensor], mask_type: Optional[int]):
    y = torch.layer_norm(x, [width], scale1, shift1, eps) if norm_first else x
    x = x + multi_head_attention(y, y, y, width, heads, weight, bias, out_weight, out_bias, mask, False, False, mask_type)[0]
    if not norm_first:
        x = torch.layer_norm(x, [width], scale1, shift1, eps)
    y = torch.linear(torch.layer_norm(x, [width], scale2, shift2, eps) if norm_first else x, weight1, bias1)
    x = x + torch.linear(torch.gelu(y) if gelu else y.relu(), weight2, bias2)
    return x if norm_first else torch.layer_norm(x, [width], scale2, shift2, eps)

def gru_cell(x: Tensor, h: Tensor, weight: Tensor, hidden_weight: Tensor, bias: Optional[Tensor], hidden_bias: Optional[Tensor]):
    a = torch.linear(x, weight, bias).chunk(3, 1)
    b = torch.linear(h, hidden_weight, hidden_bias).chunk(3, 1)
    candidate = (a[2] + b[2] * (a[0] + b[0]).sigmoid()).tanh()
    return (h - candidate) * (a[1] + b[1]).sigmoid() + candidate

def rnn_tanh_cell(x: Tensor, h: Tensor, weight: Tensor, hidden_weight: Tensor, bias: Optional[Tensor], hidden_bias: Optional[Tensor]):
    return (torch.linear(x, weight, bias) + torch.linear(h, hidden_weight, hidden_bias)).tanh()

def rnn_relu_cell(x: Tensor, h: Tensor, weight: Tensor, hidden_weight: Tensor, bias: Optional[Tensor], hidden_bias: Optional[Tensor]):
    return (torch.linear(x, weight, bias) + torch.linear(h, hidden_weight, hidden_bias)).relu()

def channel_shuffle(x: Tensor, groups: int):
    return x.reshape([x.size(0), groups, x.size(1) // groups] + x.size()[2:]).transpose(1, 2).reshape(x.size())

def diagonal(x: Tensor, offset: int, dim1: int, dim2: int):
    rows = x.size(dim1)
    columns = x.size(dim2)
    count = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    order: List[int] = []
    for axis in range(x.dim()):
        if axis != dim1 % x.dim() and axis != dim2 % x.dim():
            order.append(axis)
    matrices = x.permute(order + [dim1 % x.dim(), dim2 % x.dim()])
    where = torch.arange(count) * (columns + 1) + (max(offset, 0) - min(offset, 0) * columns)
    return matrices.reshape(matrices.size()[:-2] + [rows * columns]).index_select(-1, where)

def transpose_matrices(x: Tensor):
    return x.transpose(-1, -2)

def trunc(x: Tensor):
    return torch.where(x < 0, x.ceil(), x.floor()) if x.is_floating_point() else x

def addcdiv(x: Tensor, top: Tensor, bottom: Tensor, factor: number):
    return x + top / bottom * factor
)python";

}  // namespace

std::vector<jit::Value*> insertTemplate(jit::Graph& graph, std::string_view name,
                                        at::ArrayRef<jit::Value*> arguments) {
  static Templates templates(kSource);
  return templates.insert(graph, name, arguments);
}

}  // namespace shapeprop
