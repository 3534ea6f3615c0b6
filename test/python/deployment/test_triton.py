"""A repository's configuration is read back with Triton's own schema."""

import importlib.util
import runpy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from google.protobuf import text_format
from torch import nn

from shapeprop import ModelError, UsageError, triton_repository


@pytest.fixture(scope="module")
def schema():
    """Without importing the package, which needs gRPC."""
    if (package := importlib.util.find_spec("tritonclient")) is None:
        pytest.skip("it needs the package tritonclient")
    return runpy.run_path(str(Path(package.origin).parent / "grpc/model_config_pb2.py"))


@pytest.fixture
def config(schema):
    def read(path, **options):
        folder = triton_repository(path, "repository", **options).folder
        return text_format.Parse((folder / "config.pbtxt").read_text(), schema["ModelConfig"]())

    return read


def test_a_batched_model(config, schema, strided):
    found = config(strided, ranges={"B": (1, 32)})
    assert (found.name, found.backend, found.max_batch_size) == ("model", "onnxruntime", 32)
    assert found.HasField("dynamic_batching")
    assert [(port.name, port.data_type, port.dims) for port in (*found.input, *found.output)] == [
        ("image", schema["TYPE_FP32"], [3, -1, -1]),
        ("output", schema["TYPE_FP32"], [8, -1, -1]),
    ]
    assert "H % 4 == 0" in found.parameters["shapeprop.constraints"].string_value
    assert Path("repository/model/1/model.onnx").read_bytes() == Path(strided).read_bytes()


def test_tensors_with_no_dims_of_their_own(config, written):
    [port] = config(written("(float[B] x) => (float[B] y) { y = Relu(x) }")).input
    assert port.dims == [1] and port.HasField("reshape") and not port.reshape.shape
    found = config(written("(float[B] x, float s) => (float[B] y) { y = Mul(x, s) }"), name="n")
    assert found.max_batch_size == 0 and not found.input[1].HasField("reshape")
    assert [port.dims for port in found.input] == [[-1], [1]]


def test_names_stay_text(config, written):
    name = 'é" }\nbackend: "python\\'
    model = onnx.load(written("(float[B,2] x) => (float[B,2] y) { y = Relu(x) }"))
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    onnx.save(model, 'a "b".onnx')
    found = config('a "b".onnx')
    assert (found.name, found.input[0].name, found.backend) == ('a "b"', name, "onnxruntime")
    with pytest.raises(UsageError, match="cannot name"):
        triton_repository("model.onnx", "repository", name="../outside")


class Stream(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
        self.register_buffer("gain", torch.arange(4.0))
        self.register_buffer("seen", torch.zeros(0, 4))
        self.calls = 5

    def forward(self, x):
        self.total += x.sum(0)
        self.gain *= 2
        self.seen = torch.cat([self.seen, x])
        self.calls += 1
        return self.total * self.gain + self.seen.mean(0) + self.calls


def test_state_starts_as_the_model_does(config, exported):
    found = config(exported(Stream(), "f32[T,4]", lift_state=True))
    assert [port.name for port in found.input] == ["x"] and found.max_batch_size == 0
    session = onnxruntime.InferenceSession("repository/model/1/model.onnx")
    ports = {port.name: port for port in session.get_inputs()}
    state, pieces = {}, found.sequence_batching.state
    for piece in pieces:
        [first], port = piece.initial_state, ports[piece.input_name]
        dtype = np.int64 if "int64" in port.type else np.float32
        file = Path("repository/model/initial_state", first.data_file)
        value = np.zeros(first.dims, dtype) if first.zero_data else np.fromfile(file, dtype)
        state[piece.input_name] = value.reshape(first.dims if port.shape else ())
    model = Stream()
    for chunk in torch.arange(20.0).view(5, 4).split([2, 3]):
        names = ["output", *(piece.output_name for piece in pieces)]
        result, *rest = session.run(names, {"x": chunk.numpy(), **state})
        state = dict(zip(state, rest, strict=True))
        np.testing.assert_allclose(result, model(chunk))


def test_nothing_is_replaced_unasked(run, strided):
    command = ("deploy", strided, "--for", "triton", "--output", "repository")
    assert (
        run(*command)[:2]
        == run(*command)[:2]
        == (0, "Wrote repository/model\nBatching is on, up to 8\n")
    )
    (edited := Path("repository/model/config.pbtxt")).write_text("mine")
    assert run(*command)[0] == 2 and edited.read_text() == "mine"
    assert run(*command, "--overwrite")[0] == 0 and "backend" in edited.read_text()
    assert run(*command[:4])[0] == run(*command, "--typical", "B=2")[0] == 2
    assert run(*command[:5], strided)[0] == 2


def test_external_data_comes_along(strided):
    onnx.save(onnx.load(strided), strided, save_as_external_data=True, location="weights")
    folder = triton_repository(strided, "repository").folder
    assert onnxruntime.InferenceSession(folder / "1/model.onnx").get_inputs()[0].name == "image"


def test_what_triton_cannot_pass(written):
    path = written("(float[N] x) => (seq(float[N]) y) { y = SequenceConstruct(x) }")
    with pytest.raises(ModelError, match="cannot pass 'y'"):
        triton_repository(path, "repository")
    assert not Path("repository").exists()
