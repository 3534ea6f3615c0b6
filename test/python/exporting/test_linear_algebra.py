"""Linear algebra on the matrices that random samples miss: singular, graded, split, or large."""

import functools
import io

import onnx
import onnxruntime
import pytest
import torch
from exported import script

import shapeprop

SQUARE, ANY = "f32[B,N,N]", "f32[B,M,N]"


@functools.cache
def file_of(source, *specs):
    file = io.BytesIO()
    shapeprop.export_specs(script(source), specs, file, opset_version=18)
    return file.getvalue()


@functools.cache
def runner(source, *specs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file_of(source, *specs), options)

    def run(*args):
        feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), args, strict=True)}
        return [torch.from_numpy(array) for array in session.run(None, feed)]

    return run


def normal(*sizes):
    return torch.randn(sizes, generator=torch.Generator().manual_seed(sum(sizes)))


def awkward(m, n):
    return torch.cat(
        [
            torch.stack([torch.zeros(m, n), torch.ones(m, n), torch.eye(m, n).flip(0)]),
            (normal(40, m, n) * 0.6).round(),
            normal(4, m, 1) * normal(4, 1, n),
            normal(4, m, n) * torch.logspace(-15, 15, n),
            normal(5, m, n) * torch.logspace(8, -8, n) * torch.logspace(8, -8, m)[:, None],
        ]
    )


def assert_near(got, wanted, tolerance):
    """Relative to the greatest element of each matrix."""
    error = (got.double() - wanted.double()).abs().flatten(1).amax(1)
    assert (error <= tolerance * wanted.abs().flatten(1).amax(1)).all(), error.max()


def share_that_agrees(got, wanted):
    return ((got - wanted).abs().flatten(1).amax(1) < 2e-3).float().mean()


@pytest.mark.parametrize("size", [2, 3, 4, 6])
def test_small_static_matrices_need_no_loop(size):
    source = "torch.inverse(x), torch.det(x), torch.linalg.solve(x, x.flip([1])), torch.logdet(x)"
    spec, x = f"f32[B,{size},{size}]", normal(50, size, size)
    operators = {node.op_type for node in onnx.load_from_string(file_of(source, spec)).graph.node}
    assert not operators & {"Loop", "If"}
    for got, wanted in zip(runner(source, spec)(x), script(source)(x.double()), strict=True):
        torch.testing.assert_close(got, wanted.float(), rtol=2e-7, atol=1e-9, equal_nan=True)


@pytest.mark.parametrize(
    "source",
    [
        "torch.inverse(x)",
        "torch.linalg.cholesky(x @ x.transpose(1, 2) + 100 * torch.eye(x.size(1)))",
        "torch.linalg.qr(x)[0]",
        "torch.matrix_exp(x)",
        "torch.matrix_power(x, -5)",
        "torch.linalg.pinv(x)",
        "torch.linalg.svdvals(x)",
        "torch.linalg.eigvalsh(x)",
    ],
)
def test_results_are_those_of_float64(source):
    for size in (1, 2, 7, 40):
        x = normal(3, size, size)
        assert_near(runner(source, SQUARE)(x)[0], script(source)(x.double()), 3e-7)


@pytest.mark.parametrize("spec", [SQUARE, "f32[B,3,3]"])
def test_a_singular_matrix_spoils_only_its_own_result(spec):
    x = torch.stack([torch.tensor([[1.0, 2, 0], [2, 4, 0], [0, 0, 1]]), torch.eye(3)])
    source = "torch.linalg.inv_ex(x), torch.linalg.cholesky_ex(x), torch.slogdet(x), torch.det(x)"
    inverse, info, factor, minor, sign, logarithm, determinant = runner(source, spec)(x)
    assert not inverse[0].isfinite().all() and factor[0].isnan().any()
    assert inverse[1].equal(x[1]) and factor[1].equal(x[1])
    assert info.tolist() == minor.tolist() == [2, 0]
    assert sign.tolist() == determinant.tolist() == [0, 1]
    assert logarithm.tolist() == [-torch.inf, 0]


@pytest.mark.parametrize(("dtype", "tolerance"), [("f32", 2e-6), ("f64", 1e-13)])
def test_iterations_converge_on_awkward_matrices(dtype, tolerance):
    svd = runner("torch.linalg.svd(x, False)", f"{dtype}[B,M,N]")
    eigh = runner("torch.linalg.eigh(x)", f"{dtype}[B,N,N]")
    for m, n in [(1, 4), (2, 2), (3, 3), (9, 4), (5, 6), (12, 12)]:
        x = awkward(m, n).to(torch.float32 if dtype == "f32" else torch.float64)
        u, s, vh = svd(x)
        assert_near((u * s[:, None]) @ vh, x, tolerance)
        assert_near(u.mT @ u, torch.eye(min(m, n))[None], tolerance)
        x = x[:, :m, :m] + x[:, :m, :m].mT if m <= n else x.mT @ x
        x = x.tril() + x.tril(-1).mT
        w, v = eigh(x)
        assert_near((v * w[:, None]) @ v.mT, x, tolerance)


def test_a_matrix_that_is_not_finite_gives_nan():
    x = normal(3, 4, 4)
    x[0, 1, 0], x[1, 2, 2] = torch.nan, torch.inf
    svd = runner("torch.linalg.svd(x, False)", ANY)
    for result in svd(x) + runner("torch.linalg.eigh(x)", SQUARE)(x):
        assert result[:2].isnan().all() and result[2].isfinite().all()


@pytest.mark.skipif(not torch.backends.mkl.is_available(), reason="the signs are those of MKL")
def test_vectors_mostly_have_the_signs_of_torch():
    for m, n in [(1, 3), (3, 1), (2, 2), (3, 3), (5, 4), (6, 4), (3, 7), (5, 5)]:
        x = normal(200, m, n)
        got = runner("torch.linalg.svd(x, False)", ANY)(x)[2]
        assert share_that_agrees(got, torch.linalg.svd(x, False).Vh) > 0.95
        if m == n:
            got = runner("torch.linalg.eigh(x)", SQUARE)(x)[1]
            assert share_that_agrees(got, torch.linalg.eigh(x).eigenvectors) > 0.95


def test_rank_and_least_squares_of_a_deficient_matrix():
    x = (normal(4, 7, 2) * 3).round() @ (normal(4, 2, 5) * 3).round()
    source = "torch.linalg.matrix_rank(x), torch.linalg.lstsq(x, x.cos(), driver='gelsd')[0]"
    for got, wanted in zip(runner(source, ANY)(x), script(source)(x), strict=True):
        torch.testing.assert_close(got, wanted)
