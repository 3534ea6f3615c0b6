"""Models that keep something between calls, and caches that the caller passes back."""

import base64
import io
import json
from typing import Optional

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from exported import output_shapes, reloaded
from torch import Tensor, nn

import shapeprop


class Cell(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 6)
        self.register_buffer("h", torch.randn(1, 6))

    def forward(self, x):
        for t in range(x.size(1)):
            self.h = self.cell(x[:, t], self.h.expand(x.size(0), 6))
        return self.h


class InPlace(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, x):
        self.calls += 1
        self.mean[:2] += (x.mean([0, 1])[:2] - self.mean[:2]) / self.calls
        return x - self.mean


class StartsAsNone(nn.Module):
    carry: Optional[tuple[Tensor, Tensor]]  # noqa: UP045

    def __init__(self):
        super().__init__()
        self.lstm, self.carry = nn.LSTM(4, 5, batch_first=True), None

    def forward(self, x):
        y, carry = self.lstm(x, self.carry)
        self.carry = carry
        return {"all": y, "last": [y[:, -1]]}


class GainsRank(nn.Module):
    def __init__(self):
        super().__init__()
        self.past = torch.zeros(0)

    def forward(self, x):
        self.past = x if self.past.numel() == 0 else torch.cat([self.past, x], 1)
        return self.past.mean(1)


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.tails = nn.Conv1d(4, 4, 3), [torch.zeros(1, 4, 2), torch.ones(1, 4, 0)]

    def forward(self, x):
        padded = torch.cat([self.tails[0].expand(x.size(0), 4, 2), x], 2)
        self.tails[0] = padded[:, :, -2:]
        self.tails[1] = torch.cat([self.tails[1], x[:1]], 2)[:, :, -50:]
        return self.conv(padded) + self.tails[1].mean(2, keepdim=True)


class Layers(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(Layer(), Layer())

    def forward(self, x):
        return self.layers(x.transpose(1, 2))


class Numbers(nn.Module):
    def __init__(self):
        super().__init__()
        self.offset, self.debt, self.gain, self.odd = 0, 3, 1.0, False
        self.peaks = {"top": torch.full([], -torch.inf)}
        self.register_buffer("table", torch.randn(1000, 4))

    def forward(self, x):
        y = x + self.table[self.offset : self.offset + x.size(1)] * self.gain + self.debt // 2
        self.offset += x.size(1)
        self.debt -= 2
        self.gain *= 0.5
        self.odd = not self.odd
        if self.odd:
            self.peaks["top"] = torch.maximum(self.peaks["top"], x.max())
        return y - self.peaks["top"]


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


@pytest.mark.parametrize("make", [Cell, InPlace, StartsAsNone, GainsRank, Layers, Numbers])
def test_lifted_state_matches_over_five_calls(make):
    torch.manual_seed(0)
    model = reloaded(make())
    serialized, summary = export(model, lift_state=True)
    runs = shapeprop.verify(model, serialized, summary).runs
    assert len(runs) >= 3
    assert {run.detail for run in runs} == {"values and shapes match over 5 calls in a row"}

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


@pytest.mark.parametrize("make", [Cell, InPlace, StartsAsNone, Layers, Numbers])
def test_state_is_refused_unless_lifted_or_frozen(make):
    model = reloaded(make())
    with pytest.raises(shapeprop.ModelError, match=r"writes to its attribute .*--lift-state"):
        export(model)
    serialized, summary = export(model, freeze_state=True)
    assert summary.frozen
    assert summary.input_names == ["x"]
    assert shapeprop.verify(model, serialized, summary).status == "passed"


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


@pytest.mark.parametrize(
    ("make", "message"),
    [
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


class ChunkedEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.projections = nn.ModuleList(nn.Linear(8, 24) for _ in range(2))
        self.conv = nn.Conv1d(8, 8, 3)
        self.register_buffer("positions", torch.randn(5000, 8))

    def forward(self, x):
        return x

    @torch.jit.export
    def forward_chunk(self, x, offset: int, keys: list[Tensor], tail, unused: Tensor):
        x = x + self.positions[offset : offset + x.size(1)]
        kept = []
        for index, projection in enumerate(self.projections):
            q, kv = projection(x).split([8, 16], -1)
            if keys[index].size(1) > 0:
                kv = torch.cat([keys[index], kv], 1)
            if self.training:
                q = q.relu()
            kept.append(kv)
            x = x + torch.softmax(q @ kv[..., :8].transpose(1, 2), -1) @ kv[..., 8:]
        x = x.transpose(1, 2)
        x = (
            nn.functional.pad(x, [2, 0])
            if tail.size(2) == 0
            else torch.cat([tail[:, :, -2:], x], 2)
        )
        return self.conv(x).transpose(1, 2), kept, x[:, :, -2:]


def test_one_file_serves_an_empty_cache_and_a_full_one():
    torch.manual_seed(0)
    model, file = reloaded(ChunkedEncoder()), io.BytesIO()
    specs = ["f32[B,T,8]", "int", "[f32[B,P,16], f32[B,P,16]]", "f32[B,8,C]", "i64[1]"]
    domain = {"ranges": {"P": (0, 4096), "C": (0, 2)}, "assume": ["C != 1", "offset + T <= 5000"]}
    summary = shapeprop.export_specs(model, specs, file, method="forward_chunk", **domain)
    assert output_shapes(onnx.load_from_string(file.getvalue()))[1] == ["B", "P + T", 16]
    assert len(summary.removed_branches) == 1
    runs = shapeprop.verify(model, file.getvalue(), summary, method="forward_chunk").runs
    assert {run.detail for run in runs} == {"values and shapes match over 5 calls in a row"}

    session = onnxruntime.InferenceSession(file.getvalue())
    for batch, length in [(1, 16), (2, 1), (3, 5)]:
        keys, tail = [torch.zeros(batch, 0, 16)] * 2, torch.zeros(batch, 8, 0)
        caches = [cache.numpy() for cache in (*keys, tail)]
        for call in range(5):
            x, offset = torch.randn(batch, length, 8), call * length
            want, keys, tail = model.forward_chunk(x, offset, keys, tail, torch.zeros(1))
            feed = dict(zip(["keys.0", "keys.1", "tail"], caches, strict=True))
            got, *caches = session.run(None, feed | {"x": x.numpy(), "offset": np.array(offset)})
            np.testing.assert_allclose(got, want.detach(), 1e-4, 1e-4)
