"""Models that keep something between calls, each in a way of its own. They take f32[B,T,4]."""

from typing import Optional

import torch
from torch import Tensor, nn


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


class Resets(nn.Module):
    """Starts again, with state of another rank, when the batch changes."""

    def __init__(self):
        super().__init__()
        self.cell, self.carry, self.batch = nn.LSTMCell(4, 3), torch.zeros(0), 0

    def forward(self, x):
        if self.batch != 0 and self.batch != x.size(0):
            self.carry = torch.zeros(0)
        if len(self.carry):
            h, c = self.cell(x[:, 0], (self.carry[0], self.carry[1]))
        else:
            h, c = self.cell(x[:, 0])
        self.carry, self.batch = torch.stack([h, c]), x.size(0)
        return h


class GrowsTable(nn.Module):
    table: Optional[Tensor]  # noqa: UP045

    def __init__(self):
        super().__init__()
        self.table = None

    def forward(self, x):
        table = self.table
        if table is None or table.size(0) < x.size(1):
            table = torch.arange(x.size(1)).sin()
            self.table = table
        return x + table[: x.size(1), None]


class FillsList(nn.Module):
    kept: list[Tensor]

    def __init__(self):
        super().__init__()
        self.kept, self.layers = [], nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])

    def forward(self, x):
        x = x[:, 0]
        if len(self.kept) == 0:
            self.kept = [torch.zeros_like(x), torch.ones_like(x)]
        for index, layer in enumerate(self.layers):
            x = layer(x + self.kept[index])
            self.kept[index] = x
        return x


class Ring(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(600, 4))
        self.end = 0

    def forward(self, x):
        self.keys[self.end : self.end + x.size(1)] = x[0]
        self.end += x.size(1)
        return (x @ self.keys[: self.end].t()).softmax(-1) @ self.keys[: self.end]


STATEFUL = [
    Cell,
    InPlace,
    StartsAsNone,
    GainsRank,
    Layers,
    Numbers,
    Resets,
    GrowsTable,
    FillsList,
    Ring,
]
