"""Flags, optional values, ranks and lists that stay open until the model runs."""

import io

import onnx
import onnxruntime
import pytest
import torch
from exported import assert_matches, exported, output_shapes, reloaded, script
from torch import Tensor, nn

import shapeprop


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.model = nn.Transformer(8, 2, 1, 9, 16, batch_first=True)

    def forward(self, source, target, mask):
        return self.model(source, target, tgt_mask=mask)


def test_a_transformer_that_looks_whether_its_mask_is_causal():
    model = reloaded(Translator())
    proto = exported(model, "f32[B,S,8]", "f32[B,T,8]", "f32[T,T]", exact=False)
    assert output_shapes(proto) == [["B", "T", 8]]
    causal = nn.Transformer.generate_square_subsequent_mask(5)
    assert_matches(proto, model, torch.randn(2, 3, 8), torch.randn(2, 5, 8), causal)


@pytest.mark.parametrize("opset", [14, 18])
def test_a_query_that_may_see_no_key(opset):
    model = script("F.scaled_dot_product_attention(x, x, x, x[..., :1].relu().log())")
    exported(model, "f32[B,2,T,4]", opset=opset)


@pytest.mark.parametrize(
    "source",
    [
        "F.scaled_dot_product_attention(x, x, x, is_causal=x.size(0) > 1)",
        "x.sort(1, bool(x.sum() > 0))[0], x.sum(1, x.size(0) > 1).transpose(0, -1).flatten()",
    ],
)
def test_a_flag_that_is_only_known_at_run_time(source):
    exported(script(source), "f32[B,T,4]", exact=False)


@pytest.mark.parametrize(
    "source",
    [
        "x.squeeze(0).t()",
        "x.squeeze().flatten().cumprod(0)",
        "torch.atleast_3d(x.squeeze([0, -1]))",
        "x.squeeze().round(), x.squeeze(0).relu().nonzero(), x.squeeze(0).var(0, correction=0.5)",
    ],
)
def test_a_rank_that_depends_on_a_size(source):
    model, file = script(source), io.BytesIO()
    shapeprop.export_specs(model, "f32[B,T]", file)
    for sizes in [(3, 5), (1, 5), (5, 1), (1, 1)]:
        assert_matches(onnx.load_from_string(file.getvalue()), model, torch.randn(sizes))


def test_a_rank_that_depends_on_a_loop_is_not_guessed():
    model = script("def f(x):\n  for _ in range(x.size(0)):\n    x = x[None]\n  return x.t()")
    with pytest.raises(shapeprop.ModelError, match="rank of its operand is not fixed"):
        exported(model, "f32[B]")


VITERBI = """
def f(x):
  score, choices, scores = x[:, 0], [], []
  for step in x[:, 1:].unbind(1):
    score, choice = (score.unsqueeze(2) * step.unsqueeze(1)).max(1)
    choices.append(choice)
    scores.append(score)
  path = [score.argmax(1, True)]
  choices.reverse()
  for choice in choices:
    path.append(choice.gather(1, path[-1]))
  return torch.cat(path, 1), scores
"""


def test_lists_that_start_empty_hold_any_dtype():
    exported(script(VITERBI), "f32[B,T,5]", exact=False, ranges={"T": (2, 99)})


class Recurrence(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.LSTMCell(4, 3)

    def forward(self, x):
        state: tuple[Tensor, Tensor] | None = None
        total: Tensor | None = None
        for t in range(x.size(1)):
            state = self.cell(x[:, t], state)
            total = state[0] if total is None else total + state[0] * t
        return total


@pytest.mark.parametrize("opset", [11, 18])
def test_a_state_that_is_none_before_the_first_trip(opset):
    proto = exported(reloaded(Recurrence()), "f32[B,T,4]", opset=opset, exact=False)
    assert output_shapes(proto) == [["B", 3]]


def test_a_returned_dict_that_a_loop_may_extend_is_refused():
    loop = "for i in range(x.size(0)):\n    found['b'] = x * i"
    model = script(f"def f(x):\n  found = {{'a': x}}\n  {loop}\n  return found, x")
    with pytest.raises(shapeprop.ModelError, match="a dict whose entries depend on"):
        exported(model, "f32[B]")


class Gated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = torch.nn.Parameter(torch.linspace(-1, 2, 300))

    def forward(self, x):
        y = self.gate.tanh()
        if bool(y.sum() > 0):
            y = y * 2
        return y, x + y


def test_a_branch_on_the_weights_is_decided():
    proto = exported(torch.jit.script(Gated()), "f32[B,300]")
    assert "If" not in {node.op_type for node in proto.graph.node}


def test_a_branch_on_weights_that_may_be_replaced_stays():
    file, model = io.BytesIO(), torch.jit.script(Gated())
    shapeprop.export_specs(model, ["f32[B,300]"], file, keep_initializers_as_inputs=True)
    session = onnxruntime.InferenceSession(file.getvalue())
    model.gate.data.neg_()
    feed = {"x": torch.ones(1, 300).numpy(), "gate": model.gate.detach().numpy()}
    torch.testing.assert_close(torch.tensor(session.run(None, feed)[0]), model.gate.detach().tanh())
