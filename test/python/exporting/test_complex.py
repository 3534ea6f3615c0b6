"""Audio front ends, and other code with complex tensors."""

import pytest
import torch
from exported import exported, output_shapes, reloaded, script
from torch import nn

import shapeprop


class LogMel(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("window", torch.hann_window(400))
        self.register_buffer("filters", torch.rand(20, 201))

    def forward(self, x):
        spectrum = torch.stft(x, 400, 160, window=self.window, return_complex=True)
        power = spectrum[..., :-1].abs() ** 2
        return torch.clamp(self.filters @ power, min=1e-10).log10()


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("opset", [11, 18])
def test_a_log_mel_front_end(traced, opset):
    model = reloaded(torch.jit.trace(LogMel(), torch.randn(2, 900)) if traced else LogMel())
    proto = exported(model, "f32[B,40*N]", opset=opset, rtol=1e-4)
    assert output_shapes(proto) == [["B", 20, "N//4"]]


STFT = "torch.stft(x, 16, 4, window=torch.hann_window(16), return_complex=True)"


@pytest.mark.parametrize(
    "source",
    [
        STFT,
        "torch.stft(x[0], 15, None, 10, x[0, :10], False, return_complex=True).imag",
        "torch.stft(x, 8, 3, 5, normalized=True, onesided=False, return_complex=False)",
        f"torch.view_as_real({STFT}.transpose(1, 2).contiguous()).pow(2).sum(-1)",
        f"torch.polar({STFT}.abs().sqrt(), {STFT}.angle())",
        f"torch.istft({STFT} * 0.5, 16, 4, window=torch.hann_window(16))",
        f"torch.istft({STFT}[0], 16, 4, 16, torch.hann_window(16), True, True, length=x.size(1))",
        f"(torch.cat([{STFT}, {STFT}.conj() + 1], 1) / (x[:, :1, None] + 9j)).real",
        "torch.fft.rfft(x).abs()",
        "torch.fft.irfft(torch.fft.rfft(x, 10, 0, 'ortho') * 2j, 7, 0)",
        "torch.fft.ifft(torch.fft.fft(x, norm='forward') * torch.exp(x * 1j), 9)",
        "torch.view_as_complex(torch.stack([x, -x], -1)) * torch.complex(x[:1], x[:, :1]) - x",
    ],
)
def test_complex_operators(source):
    exported(script(source), "f32[B,N]", ranges={"N": (20, 999)}, rtol=1e-3, exact=False)


@pytest.mark.parametrize(
    "source",
    [
        "torch.fft.fft2(x)",
        "torch.fft.ifftn(torch.fft.fftn(x, norm='ortho') * 2j, [3, -1]).real",
        "torch.fft.ifft2(x, [4, 5], [2, 0], 'forward')",
        "torch.fft.irfftn(torch.fft.rfftn(x, dim=[-2, -1]).conj(), x.shape[-2:], [-2, -1])",
        "torch.fft.irfft2(torch.fft.rfft2(x, [3, 6], norm='ortho'))",
        "(torch.fft.fftshift(torch.fft.fft2(x), [1, 2]).abs(), torch.fft.ifftshift(x))",
        "(torch.fft.fftfreq(x.size(1), 0.3), torch.fft.rfftfreq(x.size(2)))",
        "torch.fft.fft(x) @ torch.fft.fft2(x).transpose(1, 2)",
    ],
)
def test_transforms_over_several_axes(source):
    exported(script(source), "f32[B,H,W]", rtol=1e-3, exact=False)


@pytest.mark.parametrize(
    "factory",
    [
        "torch.full(x.size(), 2, dtype=torch.cfloat)",
        "torch.full(x.size(), 1.5 - 2j, dtype=torch.cfloat)",
        "torch.full_like(x, 3j, dtype=torch.cfloat)",
        "torch.full_like(torch.complex(x, x), x.size(0))",
        "x.new_full([x.size(1)], 2 + 1j, dtype=torch.cfloat)",
        "torch.complex(x, x).fill_(4.0)",
    ],
)
def test_a_filled_tensor(factory):
    exported(script(f"torch.view_as_real({factory} * torch.complex(x, x.sin()))"), "f32[B,N]")


class SpectralConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(3, 5, 2, 2, dtype=torch.cfloat))

    def forward(self, x):
        modes = torch.fft.rfft2(x)
        mixed = torch.zeros(x.size(0), 5, modes.size(2), modes.size(3), dtype=torch.cfloat)
        mixed[:, :, :2, :2] = torch.einsum("bixy,ioxy->boxy", modes[:, :, :2, :2], self.weight)
        mixed[:, 0, -1] = x[:, 0, 0, : modes.size(3)]
        return torch.fft.irfft2(mixed, s=(x.size(-2), x.size(-1)))


@pytest.mark.parametrize("traced", [False, True])
def test_a_fourier_layer_with_complex_weights(traced):
    model = SpectralConvolution()
    model = reloaded(torch.jit.trace(model, torch.randn(2, 3, 6, 7)) if traced else model)
    proto = exported(model, "f32[B,3,H,W]", ranges={"H": (4, 99), "W": (4, 99)}, rtol=1e-3)
    assert output_shapes(proto) == [["B", 5, "H", "W"]]


def test_an_operator_with_no_real_form_is_named():
    with pytest.raises(shapeprop.ModelError, match=r"aten::cumprod .* use torch.view_as_real"):
        exported(script(f"{STFT}.cumprod(1).abs()"), "f32[B,N]")
