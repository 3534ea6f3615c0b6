"""Nested tensors, strings and containers that have no form of their own in ONNX."""

import io

import pytest
import torch
from exported import assert_matches, exported, reloaded, script
from torch import nn

import shapeprop


class Padded(nn.Module):
    def __init__(self, **options):
        super().__init__()
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 2, **options).requires_grad_(False)

    def forward(self, x, padding):
        return self.encoder(x, src_key_padding_mask=padding)


@pytest.mark.parametrize("options", [{}, {"mask_check": False, "norm": nn.LayerNorm(8)}])
def test_an_encoder_that_drops_its_padding(options):
    torch.manual_seed(0)
    model = reloaded(Padded(**options))
    proto = exported(model, "f32[B,T,8]", "bool[B,T]")
    for lengths in ([5, 2, 1], [3, 0], [2]):
        padding = torch.arange(5) >= torch.tensor(lengths)[:, None]
        assert_matches(proto, model, torch.randn(len(lengths), 5, 8), padding)
    holes = torch.tensor([[False, True, False], [False, False, True]])
    assert_matches(proto, model, torch.randn(2, 3, 8), holes)


def test_other_uses_of_a_nested_tensor_are_refused():
    model = script(
        "def f(x, keep):\n"
        "  return torch._nested_tensor_from_mask(x, keep).softmax(1).to_padded_tensor(0.0)"
    )
    with pytest.raises(shapeprop.ModelError, match="takes a nested tensor"):
        shapeprop.export_specs(model, ["f32[B,T,8]", "bool[B,T]"], io.BytesIO())


def test_a_string_that_a_branch_picks():
    model = script(
        "def f(x):\n"
        "  mode = 'floor' if bool(x.sum() > 0) else 'trunc'\n"
        "  return torch.div(x, 0.3, rounding_mode=mode)"
    )
    proto = exported(model, "f32[N]")
    for x in ([5.0, -1.0], [-5.0, 1.0]):
        assert_matches(proto, model, torch.tensor(x))


def test_an_argument_whose_inner_lists_are_updated():
    model = script(
        "def f(x, states: List[List[Tensor]]):\n"
        "  updated: List[List[Tensor]] = []\n"
        "  for state in states:\n"
        "    state[0] = state[0] + x\n"
        "    state[1] = state[0] * state[1]\n"
        "    updated.append(state)\n"
        "  return updated"
    )
    exported(model, "f32[N]", "[[f32[N],f32[N]],[f32[N],f32[1]]]")


def test_an_operator_s_named_results_are_verified():
    proto = exported(script("torch.linalg.slogdet(x)"), "f32[B,3,3]")
    assert [output.name for output in proto.graph.output] == ["output.sign", "output.logabsdet"]


@pytest.mark.parametrize(
    "body",
    [
        "l = [x > 0]\n  for row in x:\n    l.append(row)",
        "l = [x > 0]\n  if bool(x.sum() > 0):\n    l = [x, x]",
        "l = [x > 0]\n  for row in x:\n    l = [x, x + row]",
    ],
)
def test_an_open_list_of_several_dtypes_is_refused(body):
    with pytest.raises(shapeprop.ModelError, match="dtype"):
        shapeprop.export_specs(
            script(f"def f(x):\n  {body}\n  return l"), ["f32[N,2]"], io.BytesIO()
        )


@pytest.mark.parametrize(
    "body",
    [
        "order = [0, 1, 2]|order.remove(1)|order.append(1)|return x.permute(order)",
        "d = {'a': x}|d.setdefault('a', x * 2)|return d.setdefault('b', x * 3) + d['a'] * d['b']",
        "d = {'b': x, 'a': x.sin()}|return torch.cat([d[key] for key in sorted(d.keys())])",
    ],
)
def test_rearranged_containers(body):
    exported(script("def f(x):\n  " + body.replace("|", "\n  ")), "f32[B,T,4]")


@pytest.mark.parametrize("leaves_early", [False, True])
def test_a_tuple_of_mixed_members_passes_through_a_loop(leaves_early):
    source = f"""def f(x):
  state = (x[0] * 2, (torch.jit.annotate(Optional[Tensor], None), 0, 0.5))
  for i in range(x.size(0)):
    total, (nothing, count, scale) = state
    if {leaves_early} and bool(total.sum() > 3):
      return state
    state = (total + x[i] * scale, (nothing, count + x.size(1), scale * 1.5))
  return state"""
    exported(script(source), "f32[B,4]", exact=False)


def test_a_range_for_the_profiler_is_left_out():
    def timed(x):
        with torch.autograd.profiler.record_function("step"):
            y = x.relu()
        return y.sin()

    proto = exported(torch.jit.script(timed), "f32[B,4]")
    assert [node.op_type for node in proto.graph.node] == ["Relu", "Sin"]


@torch.jit.script
class Selection:
    def __init__(self, places: torch.Tensor):
        self.places = places
        self.count = places.size(0)


def test_an_object_that_holds_a_size_of_the_data():
    @torch.jit.script
    def ranks(x):
        selection = Selection(x.nonzero()[:, 0])
        return selection.places + torch.arange(selection.count)

    assert_matches(exported(ranks, "f32[N]", exact=False), ranks, torch.tensor([0.0, 1, 2, 0]))


def test_a_size_that_is_made_from_a_list():
    model = script("x.reshape(x.size()[:-1] + torch.Size([1, x.size(-1)]))")
    assert_matches(exported(model, "f32[B,T]"), model, torch.randn(2, 3))


@pytest.mark.parametrize("name", ["asin", "acos", "atan", "sinh", "cosh", "asinh", "atanh", "erf"])
def test_a_function_of_a_number_that_is_known_at_run_time(name):
    model = script(f"x * math.{name}(1 / (x.size(0) + 1)) + math.acosh(x.size(0))")
    assert_matches(exported(model, "f32[N]"), model, torch.randn(3))
