import enum
import io

import claims
import pytest
import torch
import torch.nn.functional as F
from exported import exported, output_shapes, reloaded, script
from torch import Tensor, nn

import shapeprop


class Order(enum.Enum):
    FIRST = 1
    LAST = 2


class Scale:
    def __init__(self, factor: float):
        self.factor = factor

    def apply(self, x: Tensor):
        return x * self.factor


class Structured(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.ModuleDict({"low": nn.Conv2d(3, 4, 3, 2), "high": nn.Conv2d(4, 4, 1)})
        self.scale, self.sizes = Scale(0.5), [(1, 1), (2, 3)]

    def forward(self, x: Tensor, mask: Tensor | None = None, gain: int = 2):
        assert x.size(2) % 2 == 0, f"the height {x.size(2)} is odd"
        maps: dict[str, Tensor] = {}
        for name, stage in self.stages.items():
            x = stage(x)
            maps[name] = x if mask is None else x * mask
        pooled = [F.adaptive_avg_pool2d(x, size).flatten(1) for size in self.sizes]
        with torch.no_grad():
            either: Tensor | list[Tensor] = pooled
            if isinstance(either, list[Tensor]):
                maps["pooled"] = self.scale.apply(torch.cat(either, 1)) * gain
        return maps


def test_containers_classes_defaults_and_asserts_are_folded_away():
    proto = exported(reloaded(Structured()), "f32[B,3,H,W]")
    assert [port.name for port in proto.graph.input] == ["x"]
    assert [port.name for port in proto.graph.output] == [
        "output.low",
        "output.high",
        "output.pooled",
    ]
    assert output_shapes(proto)[0] == ["B", 4, "H//2 - 1", "(W - 1)//2"]
    assert not {"If", "Loop", "SequenceConstruct"} & set(claims.operators(proto))
    assert (
        "H % 2 == 0"
        in {entry.key: entry.value for entry in proto.metadata_props}["shapeprop.constraints"]
    )


def test_specialize_alone_gives_an_equivalent_module_that_keeps_its_asserts():
    model = reloaded(Structured())
    before = str(model.inlined_graph)
    saved = io.BytesIO()
    torch.jit.save(shapeprop.specialize(model, ["f32[B,3,H,W]"]), saved)
    special = torch.jit.load(io.BytesIO(saved.getvalue()))
    assert str(model.inlined_graph) == before
    assert not any(kind in str(special.graph) for kind in ("prim::Loop", "isinstance", "aten::dim"))
    for shape in [(1, 3, 8, 9), (2, 3, 20, 5)]:
        x = torch.randn(shape)
        torch.testing.assert_close(special(x), model(x))
    with pytest.raises(torch.jit.Error, match="the height 9 is odd"):
        special(torch.randn(1, 3, 9, 9))


class Ordered(nn.Module):
    def __init__(self):
        super().__init__()
        self.order = Order.LAST

    def forward(self, x):
        return x if self.order == Order.FIRST else x.t() * self.order.value


def test_an_enum_attribute_is_folded():
    assert output_shapes(exported(reloaded(Ordered()), "f32[B,T]")) == [["T", "B"]]


def test_nested_inputs_become_plain_tensors():
    model = script("""
def f(x, past: List[Tuple[Tensor, Tensor]], extra: Dict[str, Tensor], offset: int,
      skip: Optional[Tensor]):
    grown = [torch.cat([pair[0] + pair[1], x], 1) for pair in past]
    return grown, extra['bias'] + offset, skip
""")
    past = "[(f32[B,P], f32[B,P]), (f32[B,P], f32[B,P])]"
    proto = exported(
        model, "f32[B,T]", past, "{bias: f32[3]}", "int", "None", ranges={"P": (0, 99)}
    )
    names = [port.name for port in proto.graph.input]
    assert names == ["x", "past.0.0", "past.0.1", "past.1.0", "past.1.1", "extra.bias", "offset"]
    assert output_shapes(proto) == [["B", "P + T"], ["B", "P + T"], [3]]


def test_a_loop_result_gets_its_closed_form():
    model = script("""
def f(x):
    grown = x[:, :1]
    steps: List[Tensor] = []
    for i in range(x.size(1)):
        grown = torch.cat([grown, x[:, i:i + 1] * grown.size(1)], 1)
        steps.append(grown.sum(1))
    return grown, torch.stack(steps)
""")
    assert output_shapes(exported(model, "f32[B,T]", exact=False)) == [["B", "T + 1"], ["T", "B"]]


def test_an_open_branch_stays_and_its_inside_has_shapes():
    model = script("""
def f(x):
    if x.size(1) > 40:
        x = x[:, :40].relu()
    return x + 1
""")
    proto = exported(model, "f32[B,T]")
    assert "If" in claims.operators(proto)
    assert output_shapes(proto) == [["B", "Min(40, T)"]]


def test_an_early_return_and_a_while_loop():
    model = script("""
def f(x):
    if x.size(0) == 3:
        return x * 2
    while x.size(1) > 4:
        x = x[:, 1::2] + 1
    return x
""")
    exported(model, "f32[B,T]", exact=False)


def test_a_data_dependent_size_is_one_name():
    proto = exported(script("x[x > 0], (x * 2)[x > 0].unsqueeze(1)"), "f32[N]", exact=False)
    (count,), (_, one) = output_shapes(proto)
    assert (count not in ("", "N"), one) == (True, 1)


class SteppedLstm(nn.Module):
    def __init__(self):
        super().__init__()
        self.into, self.cell = nn.Linear(3, 8), nn.Linear(2, 8)

    def forward(self, x):
        gates = self.into(x.view(x.size(0) * x.size(1), 3)).view(x.size(0), x.size(1), -1)
        h = c = x.new_zeros(x.size(1), 2)
        for step in range(x.size(0)):
            i, f, g, o = (gates[step] + self.cell(h)).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        return h


def test_a_recurrent_loop_has_exact_shapes_inside():
    assert "Loop" in claims.operators(exported(reloaded(SteppedLstm()), "f32[T,B,3]"))


def test_the_custom_ops_specialize_and_annotate():
    model, x = reloaded(nn.Flatten()), torch.ones(2, 3, 4)
    special = torch.ops.shapeprop.specialize(model, ["f32[B,3,T]"])
    assert special.forward(x).shape == (2, 12)
    bare = claims.parse("(float[N, 3] x) => (float[?, ?] y) { y = Transpose(x) }")
    serialized = torch.frombuffer(bytearray(bare.SerializeToString()), dtype=torch.uint8)
    bare.ParseFromString(torch.ops.shapeprop.annotate(serialized).numpy().tobytes())
    assert output_shapes(bare) == [[3, "N"]]


@pytest.mark.parametrize("simplify", [True, False])
def test_a_branch_or_a_loop_that_yields_one_value_twice(simplify):
    source = """
def f(x):
    a, b = x, x * 2
    if bool(x.sum() > 0):
        a = x + 1
        b = a
    c, d = a, b
    for _ in range(x.size(0)):
        c = c * d.cos()
        d = c
    return a, b, c, d
"""
    exported(script(source), "f32[B,T]", simplify=simplify)


def test_containers_and_ranks_that_depend_on_a_branch():
    source = """
def f(x):
    found = {"same": x, "rows": x[0]}
    y = x
    if x.size(0) > 1:
        found["same"] = x * 2
        y = x.reshape(x.size(0), -1, 1)
    found["rows"] = torch.stack([y, y + 1], y.dim()).reshape(-1, 2)
    return found
"""
    assert output_shapes(exported(script(source), "f32[B,T]")) == [["B", "T"], ["B*T", 2]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("s = x.size(); s.sort(); return x.reshape(s)", "aten::sort.*not supported"),
        (
            """a = [x]
    b = a if bool(x.sum() > 0) else [x, x]
    b.append(x + 1)
    return torch.stack(a)""",
            "aten::append.*read under another name",
        ),
        (
            """a: List[Tensor] = []
    for i in range(x.size(0)):
        a.append(x.long() if i > 1 else x)
    return a[-1]""",
            "cast .* to one",
        ),
    ],
)
def test_what_onnx_would_do_otherwise_to_a_list_is_refused(body, message):
    source = "def f(x):\n    " + body.replace("; ", "\n    ")
    with pytest.raises(shapeprop.ModelError, match=message):
        exported(script(source), "f32[B,T]")


def test_a_list_that_stays_empty_on_one_side_of_a_branch():
    source = """
def f(x):
    found: List[Tensor] = []
    if x.size(1) > 2:
        return found, x
    found.append(x)
    return found, x + 1
"""
    model, file = script(source), io.BytesIO()
    summary = shapeprop.export_specs(model, "f32[B,T]", file)
    assert shapeprop.verify(model, file.getvalue(), summary).status == "passed"


@pytest.mark.parametrize(
    "body",
    [
        "return torch.tensor([3, 4] * x.size(0))",
        "s: List[int] = (x[0] > 0).long().tolist(); return x * int([1, 0] == s) + int(0 in s)",
        "s: List[float] = x[0].tolist(); s.insert(-1, 2.0); s[0] = s.pop(); "
        "return torch.tensor(s[::-1])",
        "return torch.cat(x.split(1) + x.split(2))",
    ],
)
def test_a_list_that_is_only_known_at_run_time(body):
    exported(script("def f(x):\n    " + body.replace("; ", "\n    ")), "f32[B,T]", exact=False)
