"""Streaming models whose caller passes the caches back."""

import io

import numpy as np
import onnx
import onnxruntime
import torch
from exported import output_shapes, reloaded
from torch import Tensor, nn

import shapeprop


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
