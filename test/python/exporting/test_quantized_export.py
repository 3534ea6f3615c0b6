"""Quantized layers: with integer arithmetic as torch does it, or in float."""

import io

import onnx
import pytest
import torch
from exported import exported, output_shapes, reloaded
from torch import nn
from torch.ao import quantization

import shapeprop

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# As a share of the largest magnitude. Integer arithmetic only differs where a value lies on the
# edge between two levels; float arithmetic leaves all the rounding out.
SAME_ARITHMETIC, IN_FLOAT = 0.005, 0.1
INTEGER_OPERATORS = {"MatMulInteger", "QuantizeLinear", "DequantizeLinear"}


class Tagger(nn.Module):
    def __init__(self, recurrent, **options):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(8, 16), nn.ReLU())
        self.recurrent = recurrent(16, 12, **options)
        self.head = nn.Linear(24 if options.get("bidirectional") else 12, 5, bias=False)

    def forward(self, x):
        y, last = self.recurrent(self.embed(x))
        return self.head(y), last


class Stepper(nn.Module):
    def __init__(self, cell):
        super().__init__()
        self.cell = cell(8, 6)

    def forward(self, x):
        return self.cell(x[:, -1], self.cell(x.mean(1)))


def checked(module, spec, rtol, **options):
    model, file = reloaded(module), io.BytesIO()
    summary = shapeprop.export_specs(model, spec, file, opset_version=18, **options)
    onnx.checker.check_model(file.getvalue(), full_check=True)
    runs = shapeprop.verify(model, file.getvalue(), summary, rtol=rtol).runs
    assert [run.status for run in runs] == ["passed"] * max(len(runs), 3), runs
    return onnx.load_from_string(file.getvalue()), set(summary.operators)


MODELS = {
    "lstm": lambda: Tagger(nn.LSTM, batch_first=True),
    "deep lstm": lambda: Tagger(nn.LSTM, num_layers=2, bidirectional=True),
    "gru": lambda: Tagger(nn.GRU, bidirectional=True, batch_first=True),
    "lstm cell": lambda: Stepper(nn.LSTMCell),
    "gru cell": lambda: Stepper(nn.GRUCell),
    "rnn cell": lambda: Stepper(nn.RNNCell),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dequantize", [False, True])
def test_dynamically_quantized_layers(name, dequantize):
    torch.manual_seed(0)
    module = quantization.quantize_dynamic(MODELS[name]().eval())
    rtol = IN_FLOAT if dequantize else SAME_ARITHMETIC
    proto, operators = checked(module, "f32[B,T,8]", rtol, dequantize=dequantize)
    assert operators & INTEGER_OPERATORS == (set() if dequantize else {"MatMulInteger"})
    assert output_shapes(proto)[0] == (["B", 6] if "cell" in name else ["B", "T", 5])


@pytest.mark.parametrize(
    "config", [quantization.per_channel_dynamic_qconfig, quantization.float16_dynamic_qconfig]
)
def test_other_kinds_of_dynamic_weights(config):
    torch.manual_seed(0)
    module = quantization.quantize_dynamic(
        MODELS["lstm"]().eval(), {nn.Linear: config, nn.LSTM: config}
    )
    checked(module, "f32[B,T,8]", SAME_ARITHMETIC)


class Tiny(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 3, bias=False)

    def forward(self, x):
        return (
            self.linear(x * 0),
            self.linear(x * 1e-4),
            self.linear(x.abs()),
            self.linear(-x.abs()),
        )


def test_inputs_of_one_sign_and_of_hardly_any_range():
    torch.manual_seed(0)
    checked(quantization.quantize_dynamic(Tiny()), "f32[B,8]", SAME_ARITHMETIC)


class Static(nn.Module):
    def __init__(self):
        super().__init__()
        self.enter, self.leave = quantization.QuantStub(), quantization.DeQuantStub()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.ReLU())
        self.body = nn.Sequential(
            nn.Conv2d(8, 8, 3, 1, 1, groups=2), nn.BatchNorm2d(8), nn.Hardswish()
        )
        self.add, self.join = nn.quantized.FloatFunctional(), nn.quantized.FloatFunctional()
        self.line = nn.Sequential(nn.Conv1d(16, 4, 3, padding=1), nn.LeakyReLU(0.1))
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        x = self.stem(self.enter(x))
        x = self.join.cat([self.add.add_relu(x, self.body(x)), x], 1)
        return self.leave(self.head(self.line(x.flatten(2)).transpose(1, 2)))


def test_a_statically_quantized_model_in_float():
    torch.manual_seed(0)
    module = quantization.fuse_modules(Static().eval(), [["stem.0", "stem.1"]])
    module.qconfig = quantization.get_default_qconfig()
    module = quantization.prepare(module)
    module(torch.randn(8, 3, 32, 32))
    proto, operators = checked(
        torch.jit.trace(quantization.convert(module), torch.randn(2, 3, 9, 9)),
        "f32[B,3,H,W]",
        IN_FLOAT,
        dequantize=True,
    )
    assert not operators & INTEGER_OPERATORS
    assert output_shapes(proto) == [["B", "((H + 1)//2)*((W + 1)//2)", 3]]


def test_a_quantized_embedding():
    module = nn.Sequential(nn.Embedding(5, 8), nn.Linear(8, 3))
    configs = {nn.Embedding: quantization.float_qparams_weight_only_qconfig}
    checked(quantization.quantize_dynamic(module, configs), "i64[B,T]", 1e-5)


def test_fake_quantization_exports_once_its_observers_are_off():
    model = nn.Sequential(quantization.QuantStub(), nn.Conv2d(3, 4, 3), nn.ReLU())
    model.qconfig = quantization.get_default_qat_qconfig("fbgemm")
    quantization.prepare_qat(model, inplace=True)(image := torch.randn(4, 3, 8, 8))
    with pytest.raises(shapeprop.ModelError, match=r"fused_moving_avg.*disable_observer"):
        exported(torch.jit.trace(model.eval(), image, check_trace=False), "f32[B,3,H,W]")
    model.apply(quantization.disable_observer)
    exported(torch.jit.trace(model, image), "f32[B,3,H,W]", rtol=None)
