"""Recurrent cells, and the LSTM with a projection, which ONNX lacks."""


@decomposes("gru_cell")
def gru_cell(
    x: Tensor, h: Tensor, w: Tensor, hidden_w: Tensor, b: Tensor | None, hidden_b: Tensor | None
):
    new = pieces_of_length(torch.linear(x, w, b), h.size(1), 3, 1)
    old = pieces_of_length(torch.linear(h, hidden_w, hidden_b), h.size(1), 3, 1)
    candidate = (new[2] + old[2] * (new[0] + old[0]).sigmoid()).tanh()
    return (h - candidate) * (new[1] + old[1]).sigmoid() + candidate


@decomposes("rnn_tanh_cell")
def rnn_tanh_cell(
    x: Tensor, h: Tensor, w: Tensor, hidden_w: Tensor, b: Tensor | None, hidden_b: Tensor | None
):
    return (torch.linear(x, w, b) + torch.linear(h, hidden_w, hidden_b)).tanh()


@decomposes("rnn_relu_cell")
def rnn_relu_cell(
    x: Tensor, h: Tensor, w: Tensor, hidden_w: Tensor, b: Tensor | None, hidden_b: Tensor | None
):
    return (torch.linear(x, w, b) + torch.linear(h, hidden_w, hidden_b)).relu()


def projected_steps(x: Tensor, h: Tensor, c: Tensor, weights: list[Tensor], backward: bool):
    gates = torch.linear(x.flip([0]) if backward else x, weights[0])
    if len(weights) > 3:
        gates = gates + (weights[2] + weights[3])
    outputs: list[Tensor] = []
    hidden, projection = weights[1], weights[-1]
    for step in range(x.size(0)):
        i, f, g, o = (gates[step] + torch.linear(h, hidden)).chunk(4, 1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        h = torch.linear(o.sigmoid() * c.tanh(), projection)
        outputs.append(h)
    y = torch.stack(outputs)
    return y.flip([0]) if backward else y, h, c


@decomposes("lstm.input")
def projected_lstm(
    x: Tensor,
    states: list[Tensor],
    weights: list[Tensor],
    biased: bool,
    layers: int,
    dropout: float,
    train: bool,
    both_ways: bool,
    batch_first: bool,
):
    if train and dropout > 0 and layers > 1:
        shapeprop.refuse("it drops out between its layers; call eval() on the model")
    x = x.transpose(0, 1) if batch_first else x
    count, ways = 5 if biased else 3, 2 if both_ways else 1
    hs: list[Tensor] = []
    cs: list[Tensor] = []
    for layer in range(layers):
        ys: list[Tensor] = []
        for way in range(ways):
            n = layer * ways + way
            own = weights[n * count : (n + 1) * count]
            y, h, c = projected_steps(x, states[0][n], states[1][n], own, way == 1)
            ys.append(y)
            hs.append(h)
            cs.append(c)
        x = torch.cat(ys, 2)
    return x.transpose(0, 1) if batch_first else x, torch.stack(hs), torch.stack(cs)
