"""Packed sequences keep their longest length, their padding value and their data."""

import pytest
import torch
from exported import assert_matches, exported, output_shapes, reloaded
from torch import nn
from torch.nn.utils import rnn

import shapeprop


class Encoder(nn.Module):
    total: int | None

    def __init__(self, layer, total=None):
        super().__init__()
        self.layer, self.total = layer, total

    def forward(self, x):
        lengths = (x[:, :, 0] > 0).sum(1).clamp(1, 50)
        packed, state = self.layer(rnn.pack_padded_sequence(x, lengths, True, False))
        padded, lengths = rnn.pad_packed_sequence(packed, True, -7.0, self.total)
        return padded, lengths, state, packed.batch_sizes, packed.data.sum(0)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_a_recurrent_layer_on_packed_sequences(kind):
    model = reloaded(Encoder(kind(4, 3, 2, bidirectional=True)))
    batch, _, width = output_shapes(exported(model, "f32[B,T,4]", exact=False))[0]
    assert (batch, width) == ("B", 6)


def test_padding_to_a_total_length():
    model = reloaded(Encoder(nn.RNN(4, 3, nonlinearity="relu"), 60))
    assert output_shapes(exported(model, "f32[B,T,4]", exact=False))[0] == ["B", 60, 3]


def test_a_projection_is_refused_rather_than_run_past_the_lengths():
    with pytest.raises(shapeprop.ModelError, match="projections"):
        exported(reloaded(Encoder(nn.LSTM(4, 3, proj_size=2))), "f32[B,T,4]")


def test_a_trace_of_packed_sequences():
    model = torch.jit.trace(Encoder(nn.LSTM(4, 3)).eval(), torch.randn(2, 5, 4))
    assert_matches(exported(model, "f32[B,T,4]", exact=False), model, torch.randn(3, 9, 4))
