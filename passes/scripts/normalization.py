"""Norms and variances. `normalizations.cpp` chooses among those with no decorator."""


def centred_along(x: Tensor, axes: list[int]):
    return x - x.mean(axes, True)


def centred(x: Tensor, last_axes: int):
    return centred_along(x, [x.dim() - last_axes + i for i in range(last_axes)])


# The variance, the standard deviation and the mean. Centring again removes the mean's own error.
def spread(x: Tensor, axes: list[int], correction: Number, keep: bool, centre_again: bool):
    deviations = centred_along(widened(x), axes)
    if centre_again:
        deviations = centred_along(deviations, axes)
    count = torch.full([], product([x.size(axis) for axis in axes]), dtype=deviations.dtype)
    variance = (deviations * deviations).sum(axes, keep) / (count - correction).clamp_min(0)
    return variance.type_as(x), variance.sqrt().type_as(x), x.mean(axes, keep)


# Of each row of a tensor of three dims. ONNX Runtime has no `InstanceNormalization` in float64.
def standardized(rows: Tensor, eps: float):
    if rows.dtype == torch.float64:
        deviations = centred(rows, 1)
        return deviations / ((deviations * deviations).mean([2], True) + eps).sqrt()
    return torch.instance_norm(centred(rows, 1), None, None, None, None, True, 0.0, eps, False)


# A batch norm scales and shifts in one pass, which makes up for the pass that centres.
def by_channel(x: Tensor, weight: Tensor | None, bias: Tensor | None):
    if weight is None and bias is None:
        return x
    zeros, ones = torch.zeros([x.size(1)], dtype=x.dtype), torch.ones([x.size(1)], dtype=x.dtype)
    scale = ones if weight is None else weight.type_as(x)
    shift = zeros if bias is None else bias.type_as(x)
    return torch.batch_norm(x, scale, shift, zeros, ones, False, 0.0, 0.0, False)


def group_norm(x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float):
    rows = x.reshape([x.size(0) * groups, 1, x.size(1) // groups * product(x.size()[2:])])
    return by_channel(standardized(rows, eps).reshape(x.size()), weight, bias)


def instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    use_input: bool,
    momentum: float,
    eps: float,
):
    if not use_input:
        return torch.batch_norm(x, weight, bias, mean, variance, False, momentum, eps, False)
    rows = x.reshape([x.size(0) * x.size(1), 1, product(x.size()[2:])])
    return by_channel(standardized(rows, eps).reshape(x.size()), weight, bias)


def centred_instance_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    use_input: bool,
    momentum: float,
    eps: float,
):
    return torch.instance_norm(
        centred(x, x.dim() - 2), weight, bias, None, None, True, momentum, eps, False
    )


def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
):
    channels = x.transpose(0, 1)
    rows = channels.reshape([x.size(1), 1, product(channels.size()[1:])])
    return by_channel(
        standardized(rows, eps).reshape(channels.size()).transpose(0, 1), weight, bias
    )


def wide_layer_norm(
    x: Tensor, sizes: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
):
    rows = x.reshape([product(x.size()[: x.dim() - len(sizes)]), 1, product(sizes)])
    y = standardized(rows, eps).reshape(x.size())
    if weight is not None:
        y = y * weight.type_as(x)
    return y if bias is None else y + bias.type_as(x)


def centred_layer_norm(
    x: Tensor, sizes: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
):
    return torch.layer_norm(centred(x, len(sizes)), sizes, weight, bias, eps, False)


def inverse_root_mean_square(x: Tensor, axes: list[int], eps: float | None):
    tiny = 2.220446049250313e-16 if x.dtype == torch.float64 else 1.1920928955078125e-07
    return torch.rsqrt(widened(x).pow(2).mean(axes, True) + (tiny if eps is None else eps))


@decomposes("rms_norm")
def rms_norm(x: Tensor, sizes: list[int], weight: Tensor | None, eps: float | None):
    y = widened(x) * inverse_root_mean_square(x, [-1 - i for i in range(len(sizes))], eps)
    return y if weight is None else y * weight


def with_statistics(
    y: Tensor, mean: Tensor, variance: Tensor, eps: float, parameters: list[Tensor | None]
):
    """The CPU gives them in the dtype of the parameters, which may be wider than the input's."""
    dtype = y.dtype
    for parameter in parameters:
        if parameter is not None:
            dtype = parameter.dtype
    return y, mean.to(dtype), (variance + eps).rsqrt().to(dtype)


@decomposes("native_layer_norm")
def native_layer_norm(
    x: Tensor, sizes: list[int], weight: Tensor | None, bias: Tensor | None, eps: float
):
    variance, mean = torch.var_mean(widened(x), [-1 - i for i in range(len(sizes))], False, True)
    y = torch.layer_norm(x, sizes, weight, bias, eps)
    return with_statistics(y, mean, variance, eps, [weight, bias])


@decomposes("native_group_norm")
def native_group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    eps: float,
):
    rows = widened(x).reshape([batch, groups, channels // groups * area])
    variance, mean = torch.var_mean(rows, [2], False, False)
    y = torch.group_norm(x, groups, weight, bias, eps)
    return with_statistics(y, mean, variance, eps, [weight, bias])


@decomposes("native_batch_norm")
def native_batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor | None,
    variance: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
):
    y = torch.batch_norm(x, weight, bias, mean, variance, training, momentum, eps, False)
    own_variance, own_mean = torch.zeros([0]), torch.zeros([0])
    if training:
        axes = [0] + [2 + i for i in range(x.dim() - 2)]
        own_variance, own_mean = torch.var_mean(widened(x), axes, False)
    return with_statistics(y, own_mean, own_variance, eps, [weight, bias, mean])


@decomposes("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
):
    return native_batch_norm(x, weight, bias, None, None, training, momentum, eps)


@decomposes("_native_batch_norm_legit_no_training")
def batch_norm_for_inference(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    momentum: float,
    eps: float,
):
    return native_batch_norm(x, weight, bias, mean, variance, False, momentum, eps)


@decomposes("norm_except_dim")
def norm_except_dim(x: Tensor, order: int, dim: int):
    if dim == -1:
        return torch.linalg_vector_norm(x, order)
    rows = x.transpose(0, dim)
    lengths = torch.linalg_vector_norm(
        rows.reshape([rows.size(0), product(rows.size()[1:])]), order, [1]
    )
    return lengths.reshape([rows.size(0)] + [1] * (x.dim() - 1)).transpose(0, dim)
