"""Random TorchScript functions with views, writes, branches, loops, lists and mixed dtypes.

Each statement is tried on real tensors as it is drawn, so that most programs run at most sizes.
Floats hold small multiples of a half, which keeps arithmetic exact and comparisons certain.
"""

import random
import re
import textwrap
import warnings
from dataclasses import dataclass

import torch

DTYPES = {"f32": torch.float32, "f64": torch.float64, "i64": torch.int64, "i32": torch.int32}
DTYPES |= {"bool": torch.bool}
SHAPES = ["A,B", "A,B", "B,A", "B", "A,1", "A,B,2", "2,A,B", "A,4"]
PROBES = [{"A": 3, "B": 5}, {"A": 4, "B": 2}]

# In a form, `$t` is a tensor variable and `$l` a list; each is the same one throughout that form.
# `#k` is a new draw from the forms of kind k.
# fmt: off
FORMS = {
    "a": ["0", "0", "1", "-1", "-1", "-2", "2"],
    "c": ["1", "2", "3", "-1", "-2", "0"],
    "p": ["1", "2", "2", "3"],
    "i": ["0", "0", "-1", "-1", "1"],
    "k": ["#c", "#c", "0.5", "-1.5", "1.0", "#n"],
    "d": ["torch.float32", "torch.float64", "torch.int64", "torch.int32", "torch.bool"],
    "n": ["x.size(0)", "x.size(1)", "$t.size(#a)", "$t.size(#a) // 2", "($t.size(#a) - 1)",
          "min($t.size(#a), #p)", "int($t.size(#a) * 0.6)", "len($l)", "(#n % #p)",
          "int(#m.sum() % 3)", "$n", "$n"],
    "s": [":", "1:", ":-1", ":1", "::2", "1::2", "-2:", ":#n", "#n:", "1:3"],
    "b": ["#n > #p", "#n == #c", "#n % 2 == 0", "x.size(0) < x.size(1)", "$t.numel() == 0",
          "#w.is_contiguous()", "bool($t.sum() > #c)",
          "bool(#m.any())", "(#b and #b)", "not (#b)"],
    "m": ["($t > #c)", "($t == #c)", "($t <= #t)", "($t != 0)"],
    "t": ["$t"],
    # What may be a view.
    "v": ["#w[#s]", "#w[:, #s]", "#w[..., #s]", "#w[#i]", "#w[:, #i]", "#w[..., #i]", "#w[$n]",
          "#w[:, $n]", "#w.t()", "#w.transpose(#a, #a)", "#w.permute(2, 0, 1)",
          "#w.unsqueeze(#a)", "#w[:, :1].squeeze(1)", "#w.narrow(#a, 0, #n)", "#w.diagonal()",
          "#w.view(-1)", "#w.reshape(-1)", "#w.flatten()", "#w.flatten(1)", "#w.ravel()",
          "$t.reshape($t.size(-1), -1)", "#w.reshape_as(#t)", "#w.contiguous()", "#w.contiguous()",
          "#w.to(#d)", "#w.type_as(#t)", "#w.detach()", "#w.unfold(#a, 2, #p)",
          "#w[..., :1].expand(-1, #p)", "#w.expand(#p, -1, -1)", "#w.expand_as(#t)",
          "#w.chunk(#p, #a)[#i]", "#w.split(#p, #a)[#i]", "#w.tensor_split(#p, #a)[#i]",
          "#w.unbind(#a)[#i]", "#w.movedim(#a, #a)", "#w.squeeze(#a)", "$l[#i]"],
    "w": ["$t", "$t", "#v"],
    # What is a new tensor.
    "e": ["(#w + #k)", "(#w * #c)", "(#k - #w)", "(#w + #w)", "(#w - #w)", "(#w * #m)", "(-#w)",
          "#w.abs()", "#w.relu()", "#w.clamp(-2, 3)", "#w.clone()", "#w.clone()", "#m", "(#m & #m)",
          "(~#m)", "(#w // 2)", "(#w / 1)",
          "(#w % 3)", "torch.maximum(#w, #w)", "torch.where(#m, $t, #w)",
          "$t.masked_fill($t > #c, #c)", "#w.sum()", "#w.sum(#a)", "#w.sum(#a, keepdim=True)",
          "#w.amax(#a)", "#w.cumsum(#a)", "#w.flip(#a)", "#w.roll(#c, #a)", "#w.tril()",
          "#w.repeat(#p, 1)", "torch.cat([#w, #w], #a)", "torch.stack([$t, #w], #a)",
          "torch.cat($l, #a)", "torch.stack($l)", "$t[$t > #c]", "#m.nonzero()",
          "$t.index_select(0, torch.arange($t.size(0)) // 2)", "torch.zeros_like(#w)",
          "torch.full([#n, #p], #c, dtype=#d)", "torch.arange(#n)", "$t.new_ones(#w.size())",
          "($t.float().clamp(-2, 2) @ #w.float().sign().t())", "#w.to(#d, copy=True)",
          "torch.constant_pad_nd(#w, [#p, 1])", "#w.max(#a)[0]", "#w.argmax(#a)", "#w.sort(#a)[0]",
          "$t.gather(-1, ($t > 0).long() * ($t.size(-1) - 1))", "#m.all(#a)", "(#w if #b else #e)"],
    "L": ["[#w, #w]", "[$t]", "#w.chunk(#p, #a)", "#w.split(#p, #a)", "#w.unbind(#a)",
          "torch.jit.annotate(List[Tensor], [])", "[e + 1 for e in $l]", "$l[#s]",
          "#w.tensor_split([#c, #n], #a)", "#w.chunk(max(#n, 1), #a)", "($l + [#w])"],
    # A source is new, since torch leaves undefined a write that overlaps what it reads.
    "W": ["#w.add_(#k)", "#v.add_(#c)", "#v.mul_(#c)", "#v.neg_()", "#v.zero_()", "#v.fill_(#k)",
          "#w.clamp_(min=#c)", "#w.copy_(#e)", "#w.sub_(#e)", "$t += #e", "$t[#s] = #k",
          "$t[:, #s] *= #c", "$t[#i] = #e", "$t[:, #i] = #e", "$t[$n] = #e", "$t[:, $n] += #e",
          "$t[..., 1:] = $t[..., :-1].clone()", "$t[..., 0] = $t[..., -1]", "$t[#m] = #c",
          "$t.masked_fill_(#m, #c)", "$t[torch.arange(0, $t.size(0), 2)] = #e",
          "torch.add($t.clone(), #c, out=$t)"],
}
# fmt: on
LIST_WRITES = ["$l.append(#e)", "$l.append(#e)", "$l.append(#w)", "$l.insert(0, #e)", "$l[0] = #e"]
LIST_WRITES += ["$l += [#e]", "$l.append($l.pop() + 1)", "$l.append($l[#i] * 2)"]
RESHAPES = ["$t.unsqueeze_(#a)", "$t.t_()"]
#: These round, so they come last, where no comparison can magnify that.
ENDINGS = ["$t", "$t", "$t", "$t", "#v", "#e", "#n", "$t.float().tanh()", "($t / 3)"]
MAX_ELEMENTS = 2000


@dataclass(frozen=True)
class Program:
    """The function `f` of `x`, `y` and `z`."""

    specs: tuple[str, ...]
    statements: tuple[str, ...]
    results: tuple[str, ...]
    opset: int
    tolerance: float = 1e-5
    takes_empty: bool = True

    @property
    def source(self):
        body = "\n".join([*self.statements, f"return {', '.join(self.results)}"])
        return f"def f(x, y, z):\n{textwrap.indent(body, '  ')}\n"


def make_inputs(specs, sizes):
    generator = torch.Generator().manual_seed(sizes["A"] * 100 + sizes["B"])
    tensors = []
    for spec in specs:
        name, dims = spec.rstrip("]").split("[")
        shape = [sizes[dim] if dim in sizes else int(dim) for dim in dims.split(",")]
        whole = torch.randint(-4, 5, shape, generator=generator)
        held = whole > 0 if name == "bool" else whole / 2 if name[0] == "f" else whole
        tensors.append(held.to(DTYPES[name]))
    return tensors


class _Unfit(Exception):
    """The statement that was drawn is of no use here."""


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        dtypes = ["f32", "f32", *DTYPES]
        self.specs = (
            "f32[A,B]",
            *(f"{self.random.choice(dtypes)}[{self.random.choice(SHAPES)}]" for _ in "yz"),
        )
        #: The variables at each of the probes' sizes.
        self.scopes = [dict(zip("xyz", make_inputs(self.specs, at), strict=True)) for at in PROBES]
        self.count = 0

    def names(self, kind):
        return [name for name, value in self.scopes[0].items() if isinstance(value, kind)]

    def pick(self, kind):
        """Favours recent variables, so that statements build on each other."""
        if not (names := self.names(kind)):
            raise _Unfit
        return self.random.choices(names, [(1 + at) ** 2 for at in range(len(names))])[0]

    def expand(self, form, depth=0, **chosen):
        kinds = {"t": torch.Tensor, "l": list | tuple, "n": int}

        def fill(match):
            sign, kind = match.groups()
            if sign == "#":
                if depth > 4 and kind == "w":
                    return self.pick(torch.Tensor)
                return self.expand(self.random.choice(FORMS[kind]), depth + 1)
            if kind not in chosen:
                chosen[kind] = self.pick(kinds[kind])
            return chosen[kind]

        return re.sub(r"([$#])(\w)", fill, form)

    def run(self, text):
        code = compile(text, "<program>", "exec")
        scopes = [dict(scope) for scope in self.scopes]
        for scope in scopes:
            # A copy, so that a statement that fails leaves it as it was. `split` gives a tuple.
            scope |= {name: list(scope[name]) for name in self.names(list | tuple)}
            try:
                exec(code, {"torch": torch, "List": list, "Tensor": torch.Tensor}, scope)
            except (RuntimeError, IndexError, TypeError, ValueError, AttributeError) as error:
                raise _Unfit from error
            if any(
                isinstance(t, torch.Tensor) and t.numel() > MAX_ELEMENTS for t in scope.values()
            ):
                raise _Unfit
        self.scopes = scopes
        return text

    def fresh(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def attempt(self, draw):
        for _ in range(30):
            before = self.scopes
            try:
                return draw()
            except _Unfit:
                self.scopes = before
        return None

    def define(self, letter, form):
        return self.run(f"{self.fresh(letter)} = {self.expand(form)}")

    def assign(self):
        """Mostly keeps the rank and the dtype, as the variables of real models do."""
        name, before = self.pick(torch.Tensor), self.scopes[0]
        text = self.run(f"{name} = {self.expand(self.random.choice(['#e', '#e', '#v']))}")
        old, new = before[name], self.scopes[0][name]
        if (old.dim(), old.dtype) != (new.dim(), new.dtype) and self.random.random() > 0.03:
            raise _Unfit
        return text

    def change_list(self):
        name = self.pick(list | tuple)
        text = self.run(self.expand(self.random.choice(LIST_WRITES), l=name))
        if len({(item.dim(), item.dtype) for item in self.scopes[0][name]}) > 1:
            raise _Unfit
        return text

    def unpack(self):
        form = self.random.choice(["#w.chunk(2, #a)", "#w.tensor_split(2, #a)", "#w.unbind(#a)"])
        return self.run(f"{self.fresh('t')}, {self.fresh('t')} = {self.expand(form)}")

    def block(self, depth, **bound):
        outer = self.scopes
        self.scopes = [scope | bound for scope in outer]
        statements = self.statements(self.random.randint(1, 3), depth + 1)
        self.scopes = outer
        return textwrap.indent("\n".join(statements) or "pass", "  ")

    def compound(self, text):
        outer = self.scopes[0].keys()
        self.run(text)
        self.scopes = [{name: scope[name] for name in outer} for scope in self.scopes]
        return text

    def branch(self, depth):
        condition = self.expand("#b")
        self.compound(condition)
        text = f"if {condition}:\n{self.block(depth)}"
        return self.compound(text + self.random.choice([0, 1]) * f"\nelse:\n{self.block(depth)}")

    def loop(self, depth):
        kind, index = self.random.random(), self.fresh("n")
        if kind < 0.15:
            name, item = self.pick(list | tuple), self.fresh("t")
            if not (items := self.scopes[0][name]):
                raise _Unfit
            body = self.block(depth, **{item: items[0]})
            if re.search(rf"{name}\.(append|insert)|{name} \+=", body):
                raise _Unfit
            return self.compound(f"for {item} in {name}:\n{body}")
        trips = self.expand(self.random.choice(["x.size(0)", "x.size(1)", "min(#n, 4)", "#p"]))
        self.compound(trips)
        body = self.block(depth, **{index: 0})
        if kind < 0.35:
            leave = self.random.choice(["break", "continue"])
            body = f"  if {self.expand('#b')}:\n    {leave}\n{body}"
        # Sizes that grew on every trip would be too large by the last.
        if re.search(r"(\w+) = .*(cat|repeat|pad)", body):
            trips = f"min({trips}, 3)"
        if kind > 0.85:
            limit = f"{index} < min({trips}, 5) and {self.expand('#b')}"
            return self.compound(f"{index} = 0\nwhile {limit}:\n{body}\n  {index} += 1")
        return self.compound(f"for {index} in range({trips}):\n{body}")

    def statements(self, count, depth):
        nested = 2 if depth == 0 else 0.7 if depth == 1 else 0
        draws = {
            lambda: self.define("t", "#e"): 2 if depth else 3,
            lambda: self.define("t", "#v"): 1 if depth else 3,
            lambda: self.run(self.expand("#W")): 5,
            lambda: self.run(self.expand(self.random.choice(RESHAPES))): 0 if depth else 0.2,
            lambda: self.define("l", "#L"): 0 if depth else 1,
            lambda: self.define("n", "#n"): 0.3,
            self.unpack: 0.4,
            self.assign: 3 if depth else 0,
            self.change_list: (6 if depth else 2) * bool(self.names(list | tuple)),
            lambda: self.branch(depth): nested,
            lambda: self.loop(depth): nested,
        }
        drawn = self.random.choices(list(draws), list(draws.values()), k=count)
        return [text for draw in drawn if (text := self.attempt(draw))]

    def result(self):
        text = self.expand(self.random.choice(ENDINGS))
        self.run(text)
        return text


def generate(seed):
    writer = _Writer(seed)
    with warnings.catch_warnings(action="ignore"):
        first = writer.attempt(lambda: writer.define("t", writer.random.choice(["#e", "#w * 1"])))
        statements = [first, *writer.statements(writer.random.randint(3, 7), 0)]
        results = [writer.attempt(writer.result) for _ in range(writer.random.randint(1, 2))]
    # What was written is what shows a lost write.
    names = writer.names(torch.Tensor)[3:]
    results += writer.random.sample(names, min(len(names), 2))
    if (lists := writer.names(list | tuple)) and writer.random.random() < 0.5:
        results.append(writer.random.choice(lists))
    opset = writer.random.choice([14, 16, 17, 18, 20])
    return Program(writer.specs, tuple(statements), tuple(dict.fromkeys(results)), opset)


def generate_gradient(seed):
    """A program that gives the gradient, by `x`, of the results of `generate(seed)`."""
    program, chance = generate(seed), random.Random(seed)
    statements = ["leaf = x.detach().requires_grad_(True)", "x = leaf * 1"]
    for text in program.statements:
        if re.fullmatch(r"\w+ = .*", text) and chance.random() < 0.1:
            text = f"with torch.no_grad():\n  {text}"
        statements.append(text)
    statements.append("total = leaf.sum()")
    for at, result in enumerate(program.results):
        # Each element has a weight of its own, so that a gradient in the wrong place shows.
        weights = f"torch.arange(r{at}.numel()).reshape(r{at}.size()) % 5"
        statements.append(f"r{at} = {result}\nif isinstance(r{at}, Tensor):")
        statements.append(f"  total = total + (r{at} * ({weights})).sum()")
    statements += ["gradient = torch.autograd.grad([total], [leaf])[0]"]
    statements += ["assert gradient is not None"]
    # Otherwise torch leaves open which of two equal elements gets which gradient.
    statements = [text.replace(".sort(", ".sort(stable=True, dim=") for text in statements]
    return Program(program.specs, tuple(statements), ("gradient",), program.opset)
