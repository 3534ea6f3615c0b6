"""Special functions over all of float32, against torch's own in float64."""

import io

import onnxruntime
import pytest
import torch
from exported import script

import shapeprop

SIZES = torch.logspace(-44, 38, 800)
EDGES = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan])
LINE = torch.cat(
    [SIZES, -SIZES, 1 - SIZES, torch.arange(-2400, 2400) / 80, torch.arange(-999, 999) / 999, EDGES]
)


def run(expression, *args):
    file = io.BytesIO()
    function = script(f"def f({', '.join('xy'[: len(args)])}):\n  return {expression}")
    shapeprop.export_specs(function, ["f32[N]"] * len(args), file, opset_version=18)
    session = onnxruntime.InferenceSession(file.getvalue())
    feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), args, strict=True)}
    return torch.from_numpy(session.run(None, feed)[0]), function


def check(expression, *args, atol=1e-44):
    got, function = run(expression, *args)
    wanted = function(*(x.double() for x in args)).float()
    torch.testing.assert_close(got, wanted, rtol=3e-7, atol=atol, equal_nan=True)


@pytest.mark.parametrize(
    "name",
    [
        *["gammaln", "psi", "erfcx", "erfinv", "log_ndtr", "ndtri", "entr", "spherical_bessel_j0"],
        *["i0", "i0e", "i1", "i1e", "modified_bessel_k0", "modified_bessel_k1"],
        *["scaled_modified_bessel_k0", "scaled_modified_bessel_k1"],
    ],
)
def test_the_whole_line(name):
    check(f"torch.special.{name}(x)", LINE)


@pytest.mark.parametrize("name", ["bessel_j0", "bessel_j1", "bessel_y0", "bessel_y1", "airy_ai"])
def test_oscillating_functions(name):
    # torch's own have about six digits, and lose the phase of a large argument.
    check(f"torch.special.{name}(x)", torch.cat([LINE[LINE.abs() < 1e5], EDGES]), atol=5e-6)


def test_the_tail_of_the_normal_distribution():
    got, _ = run("torch.special.ndtr(x)", LINE)
    wanted = torch.special.log_ndtr(LINE.double()).exp().float()
    torch.testing.assert_close(got, wanted, rtol=3e-7, atol=1e-44, equal_nan=True)


@pytest.mark.parametrize("order", [1, 2, 5])
def test_polygamma(order):
    x = LINE[~LINE.lt(0 if order == 1 else -100)]
    check(f"torch.polygamma({order}, x)", x, atol=1e-12)


@pytest.mark.parametrize("name", ["igamma", "igammac", "special.zeta"])
def test_functions_of_two_arguments(name):
    others = torch.tensor([0, 1, 2, 3, -1, -2.5, -20.3, 10050, 1000500, torch.inf])
    values = torch.cat([torch.logspace(-6, 7, 66), others])
    # torch's zeta is NaN for an infinite exponent, where the file gives the limit.
    firsts = values[:-1] if name == "special.zeta" else values
    check(f"torch.{name}(x, y)", *torch.cartesian_prod(firsts, values).T.contiguous())


@pytest.mark.parametrize(
    "name",
    [
        *[f"chebyshev_polynomial_{kind}" for kind in "tuvw"],
        "shifted_chebyshev_polynomial_v",
        *["hermite_polynomial_h", "hermite_polynomial_he"],
        *["laguerre_polynomial_l", "legendre_polynomial_p"],
    ],
)
def test_polynomials(name):
    pairs = torch.cartesian_prod(torch.arange(-24, 25) / 16, torch.arange(-2, 25, 0.75))
    check(f"torch.special.{name}(x, y)", *pairs.T.contiguous(), atol=1e-9)


@pytest.mark.parametrize("options", ["", ", False", ", True, 3.5"])
def test_kaiser_window(options):
    for length in (1, 2, 9):
        check(f"x * torch.kaiser_window(x.size(0){options})", torch.ones(length), atol=1e-6)
