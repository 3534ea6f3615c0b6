"""Random chains of layers, of the kinds that ONNX Runtime fuses when it loads a file.

Most forms are a pattern that it looks for, or lie just beside one.
"""

import math
import random
import re
import warnings

import torch
from programs import PROBES, Program, make_inputs

SHAPES = ["2,16,A,B", "2,16,A,B", "A,3,B,6", "A,B,8", "2,8,B", "A,8"]
# `t` is the chain's latest tensor, and `u` an earlier one. `#k` is a new draw from the forms of
# kind k. `<...>` is a weight of that shape, in which C and D are the second and last sizes of `t`.
# fmt: off
FORMS = {
    "a": ["-1", "-1", "-1", "1", "0", "-2", "[-2, -1]", "[0, -1]"],
    "d": ["-1", "-1", "1", "0", "-2"],
    "p": ["0", "1", "1", "2"],
    "q": ["0", "1", "1", "2", "-1"],
    "s": ["1", "1", "2"],
    "k": ["0.", "1.", "1.", "2.", "0.5", "-1.5", "3."],
    "b": ["True", "False"],
    "c": ["#k", "#k", "<>", "<1>", "<D>", "<D>", "<C,1,1>", "<1,C,1,1>", "<C,1>", "<1,D>",
          "<1,1,1,1,1>", "<2,1,1,1>", "torch.ones(1, 1, 1, 1)", "torch.zeros(D)", "u",
          "u.mean(#d, True)"],
    "w": ["<D>", "<D>", "<1>", "<C,1,1>", "<C,1>", "<>", "u"],
    "t": ["t", "t", "t", "t", "u"],
    "T": ["t.transpose(-1, -2)", "t.transpose(1, -1)", "t.transpose(0, 1)", "t.permute(0, 2, 3, 1)",
          "t.permute(0, 3, 1, 2)", "t.permute(1, 2, 0)", "t.permute(1, 2, 0, 3)"],
    "P": ["F.pad(t, [#q, #q, #q, #q])", "F.pad(t, [#p, #p])", "F.pad(t, [1, 1, 1, 1], value=#k)",
          "F.pad(t, [1, 0, 0, 1], mode='replicate')", "F.pad(t, [0, 0, 1, 1, #p, 0])",
          "F.pad(t.double(), [0, 1, 0, 1]).float()", "t", "t", "t"],
    "window": [
        "F.conv2d(#P, <16,C,3,3>, <16>, #s, #p, #s)", "F.conv2d(#P, <16,C,1,1>)",
        "F.conv2d(#P, <C,1,3,2>, None, 1, #p, 1, C)", "F.conv2d(#P, <3,C,2,2>, None, 1, 'same')",
        "F.conv1d(#P, <8,C,3>, <8>, #s, #p)", "F.conv_transpose2d(#P, <C,16,2,2>, <16>, #s)",
        "F.max_pool2d(#P, [2, 3], [#s, #s], [#p, #p], [#s, 1], #b)", "F.max_pool1d(#P, [3], [#s])",
        "F.avg_pool2d(#P, [3, 2], [#s, #s], [#p, #p], #b, #b)", "F.avg_pool1d(#P, [2], [#s], [#p])",
        "F.adaptive_avg_pool2d(t, [1, 1])", "F.adaptive_max_pool2d(t, [1, 1])",
        "F.interpolate(t, None, [2., #s.])", "F.interpolate(t, [5, 6], None, 'bilinear', #b)",
        "F.interpolate(t, None, [#s., 2.], 'bilinear', #b)",
        "F.interpolate(t, None, [2., 3.], 'nearest-exact')",
    ],
    "product": [
        "t @ <D,8>", "t @ <D>", "#T @ <D,8>", "<4,D> @ #T", "t @ u.transpose(-1, -2)", "#T @ u",
        "<D> @ #T", "#T @ <C>", "(t * #c) @ <D,D>", "t @ <D,D> / #k", "t @ <D,D> * #c",
        "t @ <D,D> + #c", "F.linear(t, <8,D>, <8>)", "F.linear(t, <D,D>) + #c", "t @ <2,1,D,D>",
        "torch.addmm(#w, t, <D,D>, beta=#k, alpha=#k)", "F.linear(t, <8,D>, <8>).t()",
    ],
    "elementwise": [
        "t + #c", "t * #c", "t - #c", "#c - t", "#c * t", "t / (1 + <D>.abs())", "t.relu()",
        "t.relu().clamp(#k, 4.)", "t.relu().clamp(max=#k)", "t.clamp(-1., #k)", "t.tanh()",
        "F.leaky_relu(t, #k)", "F.hardsigmoid(t)", "F.hardswish(t)", "F.gelu(t + #c)", "F.silu(t)",
        "F.gelu(t + #c, approximate='tanh')", "#t * (t * #c).sigmoid()", "1 / (2 + t.abs()) * #c",
        "#t * 0.5 * (1 + (t / math.sqrt(2)).erf())", "t * (1 + (t / 1.4).erf()) * #k",
        "0.5 * #t * (1 + (0.7978845608028654 * (t + 0.044715 * t.pow(3))).tanh())",
        "torch.where(~(t > 0.317), t, #w)", "t.softmax(#d)", "(t + #c).log_softmax(#d)",
        "(t * 4 + 0.317).long().float()", "(t > 0.317).float()", "t.double().float()",
    ],
    "norm": [
        "F.batch_norm(t, <C>, <C>.abs() + 1, <C>, <C>)", "F.layer_norm(t + #c, [D], <D>, <D>, 0.1)",
        "F.layer_norm(t + u + #c, [D], <D>, None, 0.1)", "F.group_norm(t, 1, <C>, <C>, 0.1)",
        "F.layer_norm(t + u, t.size()[-2:], None, None, 0.1)",
        "(m := t - t.mean(#a, True)) / (m.pow(#e).mean(#a, #K) + #E).sqrt() * #w + #w",
        "(m := t - t.mean(-1, True)) / (m.pow(2).mean(-1, True) + 0.1).sqrt() * #w + #w",
        "(m := t - t.mean(1, True)) / (m.pow(2).mean(1, True) + 0.1).sqrt() * #w + #w",
        "#t / (t.pow(#e).mean(#a, #K) + #E).sqrt() * #w",
        "(t.double() / (t.double().pow(2).mean(-1, True) + 0.1).sqrt() * <D>.double()).float()",
        "t / (torch.tensor(0.1) + t.pow(2).mean(-1, True)).sqrt() * #w",
        "#w * (t * (t.pow(#e).mean(#a, #K) + #E).rsqrt())",
    ],
    "i": ["(t * 4 + 0.317).long()", "(t * 4 + 0.317).int()"],
    "I": ["1", "2", "3", "-2"],
    "mixed": [
        "(#i @ (<D,D> * 9).type_as(#i) // #I).float()",
        "(#i @ (<D,D> * 9).type_as(#i) * #I).float()",
        "torch.div(#i @ (<D,D> * 9).type_as(#i), #I, rounding_mode='trunc').float()",
        "(torch.div(torch.tensor(1), #i.abs() + 1, rounding_mode='trunc') * #i) * 1.",
        "#i.relu().clamp(#I, 5).float()", "#i.to(torch.int8).long().float()",
        "#i.to(torch.bool).float()", "(t.double() @ <D,D>.double() * #k + <D>.double()).float()",
        "F.gelu(t.double()).float()", "F.silu(t.double()).float()", "F.mish(t.double()).float()",
        "F.gelu(t.double() + <D>, approximate='tanh').float()",
        "(<4,D>.double() @ #T.double()).float()",
        "F.linear(t.double(), <8,D>.double(), <8>.double()).tanh().float()",
        "(#T.double() @ <D,D>.double()).relu().float()",
        "F.layer_norm((t + u).double(), [D], <D>.double(), None, 0.1).float()",
        "F.layer_norm(F.embedding(#i[..., 0].abs() % 5, <5,8>) + <#s,1,8>, [8], <8>, <8>, 0.1)",
        "F.scaled_dot_product_attention(t @ <D,8>, u @ <D,8>, u @ <D,8>, is_causal=#b)",
        "(t @ #T / #k + #c).softmax(#d) @ t", "F.dropout(t + #c, 0.5, False) + u",
    ],
    "e": ["2", "2", "2", "4"],
    "K": ["True", "True", "True", "False"],
    "E": ["0.1", "0.1", "<D>.abs() + 0.1", "u.abs() + 0.1"],
    "move": [
        "#T", "#T", "t.flatten(1)", "t.flatten(-2)", "t.flatten(0, 1)", "t.unsqueeze(#d)",
        "t.reshape(t.size(0), -1, D)", "t.sum(#a, #b)", "t.mean(#a, #b)", "t.amax(#a, #b)",
        "torch.cat([t, u], #d)", "torch.cat([t[..., 1:], t[..., :1]], #d)", "t.chunk(2, #d)[1]",
        "t[:, 0] * t[:, 1] + t[:, -1]", "t.index_select(#d, torch.arange(0, t.size(-1), #s))",
        "t[:, torch.arange(-2, min(t.size(1), 2))]", "t.flip(#d)", "t[..., ::2]", "t.tile([2])",
        "t[:, torch.arange(t.size(1) - 1, -1, -1)]", "t.expand(2, -1, -1, -1)", "t.cumsum(#d)",
    ],
}
# fmt: on
KINDS = {"window": 4, "product": 3, "elementwise": 5, "norm": 2, "move": 3, "mixed": 2}
MAX_ELEMENTS = 20_000


def _expand(form, chance):
    return re.sub(r"#(\w)", lambda found: _expand(chance.choice(FORMS[found[1]]), chance), form)


def _with_weights(form, latest, chance):
    def weight(found):
        shape = [int(size) for size in found[1].split(",") if size]
        values = f"(torch.arange({math.prod(shape)}) * 2.4 + {chance.randint(1, 9)}).sin()"
        return f"({values}.reshape({shape or 'torch.ones([]).size()'}) * {_scale(shape)})"

    form = re.sub(r"\b[CD]\b", lambda size: str(latest.size(1 if size[0] == "C" else -1)), form)
    return re.sub(r"<([\d,]*)>", weight, form)


def _scale(shape):
    """Keeps a long sum near the size of its terms."""
    return 1 if math.prod(shape) < 32 else 0.25


def _statement(names, scopes, chance):
    """Adds a variable to each scope and returns its statement, unless the draw does not run."""
    kind = chance.choices(list(KINDS), list(KINDS.values()))[0]
    name, chosen = f"t{len(names)}", {"t": names[-1], "u": chance.choice(names[-3:])}
    try:
        text = _with_weights(
            _expand(chance.choice(FORMS[kind]), chance), scopes[0][names[-1]], chance
        )
        text = re.sub(r"(?<![.\w])[tu]\b", lambda found: chosen[found[0]], text)
        # TorchScript has no `:=`.
        text = re.sub(r"^\(m := (.*?True\))\)", r"m = \1\n@m", text)
        text = text.replace("@m", f"{name} = m") if "\n" in text else f"{name} = {text}"
        for scope in scopes:
            exec(text, {"torch": torch, "F": torch.nn.functional, "math": math}, scope)
    except (RuntimeError, IndexError, TypeError, ValueError):
        return None
    results = [scope[name] for scope in scopes]
    is_fit = all(
        0 < t.numel() < MAX_ELEMENTS and t.dim() > 1 and t.abs().max() < 1e3 for t in results
    )
    return text if is_fit else None


def generate_layers(seed):
    chance = random.Random(seed)
    specs = (f"f32[{chance.choice(SHAPES)}]", "f32[A]", "f32[B]")
    scopes = [{"x": make_inputs(specs, sizes)[0]} for sizes in PROBES]
    names, statements, count = ["x"], [], chance.randint(2, 5)
    with warnings.catch_warnings(action="ignore"):
        while len(statements) < count:
            if text := _statement(names, scopes, chance):
                statements.append(text)
                names.append(f"t{len(names)}")
    opset = chance.choice([11, 13, 17, 18, 18, 20, 23])
    return Program(specs, tuple(statements), (names[-1],), opset, tolerance=2e-3, takes_empty=False)
