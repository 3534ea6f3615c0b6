"""Quantization.

An `IntegerLayer` is the integers [K,N], their zero point, their scale, the bias, and the input's
highest level. ONNX's DynamicQuantizeLinear always uses 255 levels, so the steps of torch's kernel
are spelled out, with its least scale.
"""


def quantized_linear(x: Tensor, layer: IntegerLayer):
    weight, weight_zero, weight_scale, bias, top = layer
    with_zero = torch.cat([flat(x), torch.zeros([1])])
    low = with_zero.min()
    step = (with_zero.max() - low) / top
    zero = torch.round(-low / step.clamp_min(1e-37))
    scale = step.clamp_min(6.1e-5)
    levels = (torch.round(x * scale.reciprocal()) + zero).clamp(0.0, 255.0)
    sums = shapeprop.integer_matmul(
        levels.to(torch.uint8), weight, zero.to(torch.uint8), weight_zero
    )
    return sums.to(torch.float32) * (scale * weight_scale) + bias


def quantized_step(kind: str, given: Tensor, states: list[Tensor], layer: IntegerLayer):
    recalled = quantized_linear(states[0], layer)
    if kind == "lstm":
        gates = (given + recalled).chunk(4, 1)
        cell = gates[1].sigmoid() * states[1] + gates[0].sigmoid() * gates[2].tanh()
        return [gates[3].sigmoid() * cell.tanh(), cell]
    if kind == "gru":
        a = given.chunk(3, 1)
        b = recalled.chunk(3, 1)
        candidate = (a[2] + b[2] * (a[0] + b[0]).sigmoid()).tanh()
        return [(states[0] - candidate) * (a[1] + b[1]).sigmoid() + candidate]
    return [(given + recalled).tanh() if kind == "rnn_tanh" else (given + recalled).relu()]


def quantized_cell(kind: str, x: Tensor, states: list[Tensor], layers: list[IntegerLayer]):
    left = quantized_step(kind, quantized_linear(x, layers[0]), states, layers[1])
    return left[0], left[-1]


def quantized_recurrent(
    kind: str,
    x: Tensor,
    states: list[Tensor],
    layers: list[IntegerLayer],
    bidirectional: bool,
    batch_first: bool,
):
    if batch_first:
        x = x.transpose(0, 1)
    directions = 2 if bidirectional else 1
    last_hidden: list[Tensor] = []
    last_cell: list[Tensor] = []
    for depth in range(len(layers) // (2 * directions)):
        outputs: list[Tensor] = []
        for backward in range(directions):
            index = depth * directions + backward
            given = quantized_linear(x.flip([0]) if backward == 1 else x, layers[2 * index])
            h = states[0][index]
            c = states[-1][index]
            steps: list[Tensor] = []
            for t in range(x.size(0)):
                left = quantized_step(kind, given[t], [h, c], layers[2 * index + 1])
                h = left[0]
                c = left[-1]
                steps.append(h)
            output = torch.stack(steps).reshape([x.size(0), x.size(1), states[0].size(2)])
            outputs.append(output.flip([0]) if backward == 1 else output)
            last_hidden.append(h)
            last_cell.append(c)
        x = torch.cat(outputs, 2)
    return (
        (x.transpose(0, 1) if batch_first else x),
        torch.stack(last_hidden),
        torch.stack(last_cell),
    )


def fake_quantize(x: Tensor, scale: Tensor, zero: Tensor, axis: int, least: int, greatest: int):
    fits = (least >= 0 and greatest <= 255) or (least >= -128 and greatest <= 127)
    if fits and x.dtype == torch.float32 and not zero.is_floating_point():
        origin = zero.to(torch.uint8 if least >= 0 else torch.int8)
        levels = shapeprop.quantize(x, scale, origin, axis)
        if greatest - least < 255:
            levels = levels.clamp(least, greatest)
        return shapeprop.dequantize(levels, scale, origin, axis)
    if scale.dim() > 0:
        scale, zero = along(scale, axis, x.dim()), along(zero, axis, x.dim())
    scaled = widened(x) * scale.reciprocal()
    levels = (scaled + zero).round() if zero.is_floating_point() else scaled.round() + zero
    return (levels.clamp(least, greatest) - zero) * scale


@decomposes("fake_quantize_per_tensor_affine.default")
def fake_quantize_by_numbers(x: Tensor, scale: float, zero: int, least: int, greatest: int):
    return fake_quantize(
        x, torch.full([], scale), torch.full([], zero, dtype=torch.int64), 0, least, greatest
    )


@decomposes("fake_quantize_per_tensor_affine.tensor_qparams")
def fake_quantize_per_tensor(x: Tensor, scale: Tensor, zero: Tensor, least: int, greatest: int):
    return fake_quantize(
        x, scale.reshape([]).to(torch.float32), zero.reshape([]).to(torch.int64), 0, least, greatest
    )


@decomposes("fake_quantize_per_channel_affine")
def fake_quantize_per_channel(
    x: Tensor, scale: Tensor, zero: Tensor, axis: int, least: int, greatest: int
):
    return fake_quantize(x, scale.to(torch.float32), zero, axis, least, greatest)


def observed_fake_quantize(
    x: Tensor,
    observes: Tensor,
    quantizes: Tensor,
    low: Tensor,
    high: Tensor,
    scale: Tensor,
    zero: Tensor,
    rate: float,
    least: int,
    greatest: int,
    axis: int,
    per_channel: bool,
    symmetric: bool,
):
    if bool(observes):
        shapeprop.refuse(
            "it updates its observer; call torch.ao.quantization.disable_observer first"
        )
    if not bool(quantizes):
        return x
    if per_channel:
        return fake_quantize_per_channel(x, scale, zero, axis, least, greatest)
    return fake_quantize_per_tensor(x, scale, zero, least, greatest)
