"""Arithmetic on complex tensors, as pairs of their real and imaginary parts."""


def parts_of_each(pairs: list[Tensor], part: int):
    return [pair.select(-1, part) for pair in pairs]


@decomposes_complex("view_as_complex view_as_complex_copy")
def complex_from_pairs(x: Tensor):
    return x.select(-1, 0), x.select(-1, 1)


@decomposes_complex("view_as_real view_as_real_copy")
def complex_to_pairs(z: Complex):
    return torch.stack([z[0], z[1]], -1)


@decomposes_complex("complex")
def complex_from_parts(re: Tensor, im: Tensor):
    sizes = (re + im).size()
    return re.expand(sizes), im.expand(sizes)


@decomposes_complex("polar")
def polar(length: Tensor, turn: Tensor):
    return length * turn.cos(), length * turn.sin()


@decomposes_complex("real")
def complex_real(z: Complex):
    return z[0]


@decomposes_complex("imag")
def complex_imag(z: Complex):
    return z[1]


@decomposes_complex("conj _conj conj_physical _conj_physical")
def conjugate(z: Complex):
    return z[0], -z[1]


@decomposes_complex("mH adjoint matrix_H")
def complex_adjoint(z: Complex):
    return z[0].transpose(-1, -2), -z[1].transpose(-1, -2)


@decomposes_complex("abs absolute")
def complex_abs(z: Complex):
    return (z[0] * z[0] + z[1] * z[1]).sqrt()


@decomposes_complex("angle")
def complex_angle(z: Complex):
    re, im = z
    slope = torch.where(im == 0, im, im / re).atan()
    return torch.where(re < 0, torch.where(im < 0, slope - math.pi, slope + math.pi), slope)


@decomposes_complex("sgn")
def complex_sign(z: Complex):
    length = complex_abs(z)
    length = length.masked_fill(length == 0, 1)
    return z[0] / length, z[1] / length


@decomposes_complex("add")
def complex_add(a: Complex, b: Complex, alpha: Number):
    return torch.add(a[0], b[0], alpha=alpha), torch.add(a[1], b[1], alpha=alpha)


@decomposes_complex("sub")
def complex_sub(a: Complex, b: Complex, alpha: Number):
    return torch.sub(a[0], b[0], alpha=alpha), torch.sub(a[1], b[1], alpha=alpha)


@decomposes_complex("rsub")
def complex_rsub(a: Complex, b: Complex, alpha: Number):
    return complex_sub(b, a, alpha)


@decomposes_complex("mul")
def complex_times_real(z: Complex, factor: Tensor):
    return z[0] * factor, z[1] * factor


@decomposes_complex("mul")
def real_times_complex(factor: Tensor, z: Complex):
    return complex_times_real(z, factor)


@decomposes_complex("mul")
def complex_mul(a: Complex, b: Complex):
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@decomposes_complex("div")
def complex_by_real(z: Complex, divisor: Tensor):
    return z[0] / divisor, z[1] / divisor


@decomposes_complex("div")
def complex_div(a: Complex, b: Complex):
    return complex_by_real(complex_mul(a, conjugate(b)), b[0] * b[0] + b[1] * b[1])


@decomposes_complex("reciprocal")
def complex_reciprocal(z: Complex):
    return complex_by_real(conjugate(z), z[0] * z[0] + z[1] * z[1])


@decomposes_complex("square")
def complex_square(z: Complex):
    return complex_mul(z, z)


@decomposes_complex("exp")
def complex_exp(z: Complex):
    return polar(z[0].exp(), z[1])


@decomposes_complex("log")
def complex_log(z: Complex):
    return complex_abs(z).log(), complex_angle(z)


@decomposes_complex("sqrt")
def complex_sqrt(z: Complex):
    return polar(complex_abs(z).sqrt(), complex_angle(z) / 2)


@decomposes_complex("pow")
def complex_real_power(z: Complex, exponent: Tensor):
    return polar(complex_abs(z).pow(exponent), complex_angle(z) * exponent)


@decomposes_complex("sin")
def complex_sin(z: Complex):
    return z[0].sin() * z[1].cosh(), z[0].cos() * z[1].sinh()


@decomposes_complex("cos")
def complex_cos(z: Complex):
    return z[0].cos() * z[1].cosh(), -z[0].sin() * z[1].sinh()


@decomposes_complex("eq")
def complex_eq(a: Complex, b: Complex):
    return (a[0] == b[0]).logical_and(a[1] == b[1])


@decomposes_complex("ne")
def complex_ne(a: Complex, b: Complex):
    return complex_eq(a, b).logical_not()


@decomposes_complex("isnan")
def complex_isnan(z: Complex):
    return z[0].isnan().logical_or(z[1].isnan())


@decomposes_complex("isfinite")
def complex_isfinite(z: Complex):
    return z[0].isfinite().logical_and(z[1].isfinite())


@decomposes_complex("isreal")
def complex_isreal(z: Complex):
    return z[1] == 0


@decomposes_complex("ones_like")
def complex_ones_like(z: Complex):
    return torch.ones_like(z[0])


@decomposes_complex("full")
def complex_full(sizes: list[int], value: Complex):
    return value[0].expand(sizes), value[1].expand(sizes)


@decomposes_complex("new_full")
def complex_new_full(z: Complex, sizes: list[int], value: Complex):
    return complex_full(sizes, value)


@decomposes_complex("full_like fill")
def complex_full_like(z: Complex, value: Complex):
    return complex_full(z[0].size(), value)


@decomposes_complex("rand")
def complex_rand(sizes: list[int]):
    return torch.rand(sizes), torch.rand(sizes)


@decomposes_complex("randn")
def complex_randn(sizes: list[int]):
    return torch.randn(sizes) * 0.5**0.5, torch.randn(sizes) * 0.5**0.5


@decomposes_complex("masked_fill")
def complex_masked_fill(z: Complex, mask: Tensor, value: Complex):
    return z[0].masked_fill(mask, value[0]), z[1].masked_fill(mask, value[1])


@decomposes_complex("constant_pad_nd")
def complex_constant_pad(z: Complex, widths: list[int], value: Number):
    return torch.constant_pad_nd(z[0], widths, value), torch.constant_pad_nd(z[1], widths, 0)


@decomposes_complex("pad")
def complex_pad(z: Complex, widths: list[int], mode: str, value: float | None):
    return torch.pad(z[0], widths, mode, value), torch.pad(z[1], widths, mode, None)


@decomposes_complex("linalg_vector_norm")
def complex_vector_norm(z: Complex, order: Number, dims: list[int] | None, keep: bool):
    return torch.linalg_vector_norm(complex_abs(z), order, dims, keep)


@decomposes_complex("matmul mm bmm mv dot")
def complex_matmul(a: Complex, b: Complex):
    return a[0].matmul(b[0]) - a[1].matmul(b[1]), a[0].matmul(b[1]) + a[1].matmul(b[0])


@decomposes_complex("outer")
def complex_outer(a: Complex, b: Complex):
    return complex_mul((a[0].unsqueeze(1), a[1].unsqueeze(1)), b)


@decomposes_complex("linear")
def complex_linear(x: Complex, weight: Complex):
    return complex_matmul(x, (weight[0].t(), weight[1].t()))


@decomposes_complex("linear")
def complex_linear_with_bias(x: Complex, weight: Complex, bias: Complex):
    return complex_add(complex_linear(x, weight), bias, 1)


def complex_einsum(equation: str, reals: list[Tensor], imaginaries: list[Tensor]):
    """A sum over every choice of one part from each operand."""
    re, im = torch.einsum(equation, reals), torch.zeros([], dtype=reals[0].dtype)
    for choice in range(1, 1 << len(reals)):
        parts: list[Tensor] = []
        count = 0
        for i in range(len(reals)):
            count += (choice >> i) % 2
            parts.append(imaginaries[i] if (choice >> i) % 2 == 1 else reals[i])
        term = torch.einsum(equation, parts)
        term = term if count % 4 < 2 else -term
        if count % 2 == 0:
            re = re + term
        else:
            im = im + term
    return re, im
