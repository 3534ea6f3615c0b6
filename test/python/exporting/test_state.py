"""State in attributes: lifted, frozen, or refused."""

import base64
import io
import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from exported import output_shapes, reloaded
from stateful import STATEFUL, Cell, InPlace, Layers, Numbers, StartsAsNone
from torch import nn

import shapeprop


def export(model, **options):
    file = io.BytesIO()
    summary = shapeprop.export_specs(model, "f32[B,T,4]", file, opset_version=18, **options)
    onnx.checker.check_model(file.getvalue(), full_check=True)
    return file.getvalue(), summary


def first_state(serialized):
    """As a program would do that has nothing but the file."""
    metadata = {p.key: p.value for p in onnx.load_from_string(serialized).metadata_props}
    dtypes = {
        port.name: onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        for port in onnx.load_from_string(serialized).graph.input
    }
    pieces = [
        piece for piece in json.loads(metadata["shapeprop.state"]) if piece["input"] in dtypes
    ]
    state = {}
    for piece in pieces:
        dtype = dtypes[piece["input"]]
        if "fill" in piece:
            state[piece["input"]] = np.full(piece["shape"], piece["fill"], dtype)
        else:
            flat = np.frombuffer(base64.b64decode(piece["base64"]), dtype)
            state[piece["input"]] = flat.reshape(piece["shape"])
    return state, {piece["input"]: piece["output"] for piece in pieces}


@pytest.mark.parametrize("make", STATEFUL)
def test_lifted_state_matches_over_five_calls(make):
    torch.manual_seed(0)
    model = reloaded(make())
    serialized, summary = export(model, lift_state=True)
    runs = shapeprop.verify(model, serialized, summary).runs
    assert len(runs) >= 3
    assert {run.detail for run in runs[:3]} == {"values and shapes match over 5 calls in a row"}
    assert "failed" not in {run.status for run in runs}

    # Neither the export nor the check has moved the model on from its first state.
    session = onnxruntime.InferenceSession(serialized)
    state, feeds = first_state(serialized)
    for length in (3, 1, 7, 2, 60):
        x = torch.randn(2, length, 4)
        got = dict(
            zip(summary.output_names, session.run(None, {"x": x.numpy(), **state}), strict=True)
        )
        want = (
            torch.jit._flatten((model(x),))[0][0] if make is not StartsAsNone else model(x)["all"]
        )
        np.testing.assert_allclose(got[summary.output_names[0]], want.detach(), 1e-4, 1e-5)
        state = {name: got[output] for name, output in feeds.items()}


def test_state_has_readable_names_and_exact_shapes():
    serialized, summary = export(reloaded(Layers()), lift_state=True)
    assert [(piece.input, piece.output, piece.fill) for piece in summary.state[:2]] == [
        ("state.layers.0.tails.0", "next_state.layers.0.tails.0", 0),
        ("state.layers.0.tails.1", "next_state.layers.0.tails.1", 0),
    ]
    assert output_shapes(onnx.load_from_string(serialized))[:3] == [
        ["B", 4, "T"],
        ["B", 4, 2],
        [1, 4, "Min(50, T + state_layers_0_tails_1_2)"],
    ]


def test_the_sizes_of_state_take_ranges():
    serialized, _ = export(reloaded(Numbers()), lift_state=True, ranges={"state_offset": (0, 99)})
    metadata = {p.key: p.value for p in onnx.load_from_string(serialized).metadata_props}
    assert json.loads(metadata["shapeprop.ranges"])["state_offset"] == [0, 99]


def test_a_trace_that_writes_to_a_buffer_is_lifted():
    model = torch.jit.trace(InPlace(), torch.randn(2, 3, 4), check_trace=False)
    serialized, summary = export(model, lift_state=True)
    assert {piece.input for piece in summary.state} == {"state.calls", "state.mean"}
    assert shapeprop.verify(model, serialized, summary).status == "passed"


def test_verify_notices_state_that_is_passed_on_wrongly():
    model = reloaded(InPlace())
    serialized, summary = export(model, lift_state=True)
    proto = onnx.load_from_string(serialized)
    for node in proto.graph.node:
        for names in (node.input, node.output):
            names[:] = [name.replace("next_state.calls", "unused") for name in names]
    proto.graph.node.append(
        onnx.helper.make_node("Identity", ["state.calls"], ["next_state.calls"])
    )
    checked = shapeprop.verify(model, proto.SerializeToString(), summary)
    assert checked.status == "failed"
    assert checked.runs[0].detail.startswith("on call 2, 'output' differs")


@pytest.mark.parametrize("make", STATEFUL)
def test_state_is_refused_unless_lifted_or_frozen(make):
    model = reloaded(make())
    with pytest.raises(shapeprop.ModelError, match=r"writes to its attribute .*--lift-state"):
        export(model)
    serialized, summary = export(model, freeze_state=True)
    assert summary.frozen
    assert summary.input_names == ["x"]
    assert shapeprop.verify(model, serialized, summary).status == "passed"


@pytest.mark.parametrize(("make", "path"), [(Cell, "h"), (Layers, "layers.0.tails")])
def test_a_python_module_that_assigns_state_is_refused(make, path):
    with pytest.raises(shapeprop.ModelError, match=f"attribute '{path}'.*torch.jit.script"):
        shapeprop.export(make(), torch.randn(2, 3, 4), io.BytesIO())


def test_a_python_module_that_works_its_weight_out_on_each_call_is_not():
    model = nn.utils.spectral_norm(nn.Linear(4, 2))
    assert shapeprop.export(model, torch.randn(2, 4), io.BytesIO()).output_names == ["output"]


class History(nn.Module):
    def __init__(self):
        super().__init__()
        self.seen = [torch.zeros(4)]

    def forward(self, x):
        self.seen.append(x[0, 0])
        return torch.stack(self.seen).sum(0)


class Twins(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = torch.zeros(4), torch.zeros(4)

    def forward(self, x):
        self.a.add_(1)
        y = x[0, 0] + self.b
        self.a = y
        self.b = y
        return y * 2


class TwinsFromTheStart(nn.Module):
    def __init__(self):
        super().__init__()
        self.a = torch.zeros(4)
        self.b = self.a[:2]

    def forward(self, x):
        self.a.add_(1)
        return x[..., :2] + self.b


class TakesAnother(nn.Module):
    def __init__(self):
        super().__init__()
        self.total, self.start = torch.zeros(4), torch.ones(4)

    def forward(self, x):
        result = self.total.add_(1) + x
        self.total = self.start
        return result


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (TakesAnother, "it may share memory with 'start'"),
        (History, "cannot lift the attribute 'seen': a call that finds"),
        (Twins, "it may share memory with 'a'"),
        (TwinsFromTheStart, "writes to its attribute 'a'"),
    ],
)
def test_state_that_no_inputs_can_stand_for_is_refused(make, message):
    with pytest.raises(shapeprop.ModelError, match=message):
        export(reloaded(make()), lift_state=True)


class Converts(nn.Module):
    def __init__(self, counts: bool):
        super().__init__()
        self.scales, self.calls, self.counts = [torch.randn(4), torch.randn(1)], 0, counts

    def forward(self, x):
        self.scales = [scale.to(dtype=x.dtype, device=x.device) for scale in self.scales]
        if self.calls > 2:
            self.scales = [self.scales[1], self.scales[0]]
        if self.counts:
            self.calls += 1
        return x * self.scales[0]


def test_an_assignment_that_changes_nothing_is_no_state():
    model = reloaded(Converts(counts=False))
    serialized, summary = export(model)
    assert (summary.state, summary.frozen) == ([], [])
    assert shapeprop.verify(model, serialized, summary).status == "passed"
    with pytest.raises(shapeprop.ModelError, match="writes to its attribute"):
        export(reloaded(Converts(counts=True)))
