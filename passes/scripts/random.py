"""Random operators, from uniform and normal noise. They match torch's distributions, not draws."""


def noise_dtype(x: Tensor):
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def open_uniform(x: Tensor):
    """Uniform noise in the shape of `x`, with a logarithm that is neither infinite nor 0."""
    noise = torch.rand(x.size(), dtype=noise_dtype(x))
    if x.dtype == torch.float64:
        return noise.clamp(2.0**-64, 1 - 2.0**-53)
    return noise.clamp(2.0**-32, 1 - 2.0**-24)


def kept_channels(x: Tensor, p: float):
    return torch.rand(x.size()[:2] + [1] * (x.dim() - 2), dtype=torch.float32) >= p


@decomposes("feature_dropout")
def feature_dropout(x: Tensor, p: float, train: bool):
    if not train or p == 0:
        return x
    return x * kept_channels(x, p) * (0.0 if p == 1 else 1 / (1 - p))


@decomposes("native_dropout")
def native_dropout(x: Tensor, p: float, train: bool | None):
    trains = True if train is None else train
    if not trains:
        return x, torch.ones_like(x, dtype=torch.bool)
    kept = torch.rand(x.size(), dtype=torch.float32) >= p
    return x * kept * (0.0 if p == 1 else 1 / (1 - p)), kept


def saturated_unless(kept: Tensor, x: Tensor, p: float):
    """Drops to the limit of SELU, and restores a mean of 0 and a variance of 1."""
    if p == 1:
        return x * 0
    limit = 1.7580993408473766
    scale = 1 / math.sqrt((limit * limit * p + 1) * (1 - p))
    kept = kept.to(noise_dtype(x))
    return (x * kept + (kept + (p - 1)) * limit) * scale


@decomposes("alpha_dropout")
def alpha_dropout(x: Tensor, p: float, train: bool):
    if not train or p == 0:
        return x
    return saturated_unless(torch.rand(x.size(), dtype=torch.float32) >= p, x, p)


@decomposes("feature_alpha_dropout")
def feature_alpha_dropout(x: Tensor, p: float, train: bool):
    if not train or p == 0:
        return x
    return saturated_unless(kept_channels(x, p), x, p)


@decomposes("rrelu_with_noise_functional")
def rrelu_and_slopes(x: Tensor, noise: Tensor, lower: float, upper: float, train: bool):
    if not train:
        return torch.leaky_relu(x, (lower + upper) / 2), noise
    slopes = torch.where(x <= 0, uniform(x, lower, upper), 1)
    return x * slopes, slopes


@decomposes("rrelu")
def rrelu(x: Tensor, lower: float, upper: float, train: bool):
    return rrelu_and_slopes(x, x, lower, upper, train)[0]


@decomposes("rrelu_with_noise")
def rrelu_with_noise(x: Tensor, noise: Tensor, lower: float, upper: float, train: bool):
    if train:
        shapeprop.refuse("it writes its slopes to an operand; call torch.rrelu")
    return rrelu(x, lower, upper, False)


@decomposes("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor")
def normal(mean: Tensor, std: Tensor):
    both = mean + std
    return mean + std * torch.randn(both.size(), dtype=noise_dtype(both))


@decomposes("normal.float_float")
def normal_of_size(mean: float, std: float, size: list[int], dtype: int | None):
    return widened(torch.randn(size, dtype=dtype)) * std + mean


@decomposes("normal_functional")
def normal_like(x: Tensor, mean: float, std: float):
    return torch.randn(x.size(), dtype=noise_dtype(x)) * std + mean


@decomposes("log_normal")
def log_normal(x: Tensor, mean: float, std: float):
    return normal_like(x, mean, std).exp()


@decomposes("uniform")
def uniform(x: Tensor, low: float, high: float):
    noise = (torch.rand(x.size(), dtype=noise_dtype(x)) * (high - low) + low).to(x.dtype)
    # Rounding may reach the upper bound, which is excluded.
    return noise.masked_fill(noise >= high, low)


@decomposes("exponential")
def exponential(x: Tensor, rate: float):
    return open_uniform(x).log() / -rate


@decomposes("cauchy")
def cauchy(x: Tensor, median: float, sigma: float):
    angles = (torch.rand(x.size(), dtype=torch.float32) - 0.5) * math.pi
    return angles.tan().to(noise_dtype(x)) * sigma + median


@decomposes("geometric")
def geometric(x: Tensor, p: float):
    return (open_uniform(x).log() / math.log(1 - p)).ceil()


def random_bits(size: list[int]):
    """Integers of 63 bits, from three draws that float32 holds exactly."""
    parts = (torch.rand([3] + size, dtype=torch.float32) * 2097152).to(torch.int64)
    return (parts[0] * 2097152 + parts[1]) * 2097152 + parts[2]


@decomposes("randint.low randint.low_generator")
def randint_between(low: int, high: int, size: list[int]):
    if low < 0 and high // 2 - low // 2 >= 4611686018427387904:
        shapeprop.refuse("its range has 2**63 integers or more; narrow it")
    return random_bits(size) % (high - low) + low


@decomposes("randint.default randint.generator")
def randint(high: int, size: list[int]):
    return random_bits(size) % high


@decomposes("randint_like.default randint_like.generator random.to")
def randint_like(x: Tensor, high: int):
    return randint(high, x.size())


@decomposes("randint_like.Tensor randint_like.Tensor_generator")
def randint_below_tensor(x: Tensor, high: Tensor):
    return random_bits(x.size()) % high.to(torch.int64)


def greatest_random_integer(x: Tensor):
    """The dtype holds every integer from 0 to this one."""
    dtypes = [torch.bool, torch.int8, torch.uint8, torch.int16, torch.int32]
    dtypes = dtypes + [torch.bfloat16, torch.float16, torch.float32, torch.float64]
    limits = [1, 127, 255, 32767, 2147483647, 256, 2048, 16777216, 9007199254740992]
    greatest = 9223372036854775806
    for i in range(9):
        if x.dtype == dtypes[i]:
            greatest = limits[i]
    return greatest


@decomposes("random.default random.from randint_like.low_dtype randint_like.low_generator_dtype")
def randint_like_between(x: Tensor, low: int = 0, high: int | None = None):
    return randint_between(low, greatest_random_integer(x) + 1 if high is None else high, x.size())


@decomposes("randperm")
def randperm(n: int):
    # In float32, ties would keep neighbours in their order.
    return torch.rand([n], dtype=torch.float64).argsort()


@decomposes("multinomial")
def multinomial(weights: Tensor, count: int, replacement: bool):
    weights = widened(weights)
    if not replacement:
        # The first to ring among clocks with exponential delays.
        return (weights.log() - exponential(weights, 1.0).log()).topk(count)[1]
    bounds = weights.cumsum(-1)
    draws = torch.rand(weights.size()[:-1] + [count], dtype=weights.dtype)
    return torch.searchsorted(bounds / bounds.select(-1, -1).unsqueeze(-1), draws, right=True)
