"""Whole models, as ONNX Runtime's optimizers and quantizer leave them."""

import io

import onnx
import onnxruntime
import pytest
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model
from torch import nn

import shapeprop
from onnx_side.claims import check, operators, shapes

pytestmark = pytest.mark.filterwarnings("ignore", "error::shapeprop.ShapeWarning")

ROWS = [{"B": 1, "T": 7}, {"B": 3, "T": 12}]


class Hidden(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        if self.model.config.model_type == "gpt2":  # Its own causal mask cannot be traced.
            attention_mask = (1.0 - attention_mask[:, None, None, :].float()) * -1e4
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


def exported(model, example, axes):
    file = io.BytesIO()
    options = {"input_names": list(axes), "dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(model.eval(), example, file, dynamo=False, **options)
    return onnx.load_from_string(file.getvalue())


def transformer(kind):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 9}
    config = transformers.AutoConfig.for_model(kind, intermediate_size=32, use_cache=False, **sizes)
    model = Hidden(transformers.AutoModel.from_config(config, attn_implementation="eager"))
    ids = torch.ones(2, 5, dtype=torch.int64)
    axes = {name: {0: "B", 1: "T"} for name in ("input_ids", "attention_mask")}
    return exported(model, (ids, ids.clone()), axes)


def with_all_optimizations(model, path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return onnx.load(path)


def inexact(model, runs):
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    model = shapeprop.annotate(model)
    made = {output for node in model.graph.node for output in node.output if output}
    assert made <= shapes(model).keys()
    return set().union(*(check(model, sizes) for sizes in runs))


@pytest.mark.parametrize(
    ("kind", "fused"), [("bert", "SkipLayerNormalization"), ("gpt2", "FastGelu")]
)
def test_every_tensor_of_a_transformer_is_exact(kind, fused, tmp_path):
    optimizer = optimize_model(transformer(kind), kind, num_heads=2, hidden_size=16, opt_level=0)
    optimizer.save_model_to_file(str(tmp_path / "fused.onnx"))
    model = onnx.load(tmp_path / "fused.onnx")
    assert fused in operators(model)
    assert not inexact(model, ROWS)

    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(tmp_path / "fused.onnx", tmp_path / "small.onnx", extra_options=options)
    model = with_all_optimizations(onnx.load(tmp_path / "small.onnx"), tmp_path / "final.onnx")
    assert {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"} & set(operators(model))
    assert not inexact(model, ROWS)


def test_every_tensor_of_a_network_in_blocks_of_channels_is_exact(tmp_path):
    network = nn.Sequential(
        *(nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.MaxPool2d(2, ceil_mode=True)),
        *(nn.Upsample(scale_factor=2), nn.Conv2d(32, 16, 1), nn.AvgPool2d(3, 2, 1)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 4), nn.ReLU()),
    )
    model = exported(network, (torch.ones(1, 16, 20, 20),), {"x": {0: "B", 2: "H", 3: "W"}})
    model = with_all_optimizations(model, tmp_path / "blocks.onnx")
    assert "FusedGemm" in operators(model)
    assert not inexact(model, [{"B": 1, "H": 21, "W": 16}, {"B": 2, "H": 11, "W": 34}])


def test_an_exported_bert_gets_the_fusions_of_the_offline_optimizer():
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 9}
    config = transformers.BertConfig(intermediate_size=32, **sizes)
    model = Hidden(transformers.AutoModel.from_config(config, attn_implementation="eager")).eval()
    ids, file = torch.ones(2, 5, dtype=torch.int64), io.BytesIO()
    shapeprop.export_specs(torch.jit.trace(model, (ids, ids.clone())), ["i64[B,T]"] * 2, file)
    written = onnx.load_from_string(file.getvalue())
    fused = optimize_model(written, "bert", num_heads=2, hidden_size=16, opt_level=0).model
    assert {"EmbedLayerNormalization", "Attention"} <= set(operators(fused))

    ids = torch.randint(9, (3, 7))
    mask = (torch.arange(7) < torch.tensor([[7], [4], [2]])).long()
    session = onnxruntime.InferenceSession(fused.SerializeToString())
    narrow = {port.name: "int32" if "32" in port.type else "int64" for port in session.get_inputs()}
    feed = {"input_ids": ids, "attention_mask": mask}
    (got,) = session.run(None, {name: feed[name].numpy().astype(narrow[name]) for name in feed})
    torch.testing.assert_close(torch.from_numpy(got), model(ids, mask), atol=1e-4, rtol=1e-4)
