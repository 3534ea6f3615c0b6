"""Finds valid calls of an operator by trying seeded arguments of the types in its schemas.

They reach the operators, overloads and arguments that OpInfo does not.
"""

import random
import re
import signal
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import torch
import torchvision  # noqa: F401  It defines its operators.
from opinfo_runs import apart, oracle

ATTEMPTS = 1500
SECONDS_PER_SEARCH = 10
OPSETS = [9, 10, 11, 12, 13, 14, 16, 17, 18, 18, 18, 20, 21, 22, 23, 24]
OPERAND_DTYPES = [torch.float32] * 8 + [torch.int64, torch.int64, torch.bool, torch.int32]
OPERAND_DTYPES += [torch.uint8, torch.int8, torch.int16]
#: Not every kernel checks that these are one of its three choices.
CHOICES = re.compile(r"reduction|(padding_|interpolation_|^)mode")
INDICES = re.compile(r"ind(ex|ices)|offsets|lengths|repeats|pivots|sorter")
#: With the other value, the result is not defined.
FIXED_FLAGS = {"assume_unique": False, "implicit": False, "sorted": True}
#: Rounded elements would make a matrix singular, and its factors open.
MATRICES = re.compile(r"linalg|det$|svd|inverse|qr$|geqrf|lu_")
#: torch lets integers into these by chance, and wraps or truncates on the way.
FOR_FLOATS = re.compile(r"_loss|_cell|polynomial|zeta|ldexp|trap(z|ezoid)")
MASKS = re.compile(r"mask|condition")
RESULTS = re.compile(r"(Tensor|List\[Tensor\])+|int|float|bool|number")
#: The number by which TorchScript knows int64, float32, float64 and bool.
DTYPES = {4: torch.int64, 6: torch.float32, 7: torch.float64, 11: torch.bool}


class Call(NamedTuple):
    #: Defines `f`, which takes the tensors.
    source: str
    #: As arrays, since a tensor does not outlive the process that sends it.
    arrays: list[Any]
    opset: int
    is_static: bool

    def compiled(self) -> tuple[torch.jit.ScriptFunction, list[torch.Tensor]]:
        unit = torch.jit.CompilationUnit()
        unit.define(self.source, {"torch": torch}.get)
        return unit.f, list(map(torch.tensor, self.arrays))


class Arguments:
    """Draws each argument as its value and its text."""

    def __init__(self, draw: random.Random, operator: str) -> None:
        self.draw = draw
        self.tensors: list[torch.Tensor] = []
        # Operands fit each other far more often if all their sizes are equal.
        self.sizes = draw.choice([[2], [3], [4], [2, 3], [1, 4, 5], [1, 6]])
        self.shape = self.some_shape()
        self.dtype = torch.float32 if FOR_FLOATS.search(operator) else draw.choice(OPERAND_DTYPES)
        self.may_round = not MATRICES.search(operator)

    def some_shape(self) -> list[int]:
        return self.draw.choices(self.sizes, k=self.draw.choice([0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5]))

    def tensor(self, name: str) -> tuple[torch.Tensor, str]:
        shape = self.some_shape() if self.tensors and self.draw.random() < 0.6 else self.shape
        dtype = self.dtype if not self.tensors or self.draw.random() < 0.9 else torch.int64
        if INDICES.search(name):
            value = torch.randint(2, shape)
        elif MASKS.search(name) or dtype == torch.bool:
            value = torch.rand(shape) > 0.5
        else:
            value = (torch.randn(shape) * (1 if dtype.is_floating_point else 4)).to(dtype)
            if dtype.is_floating_point and self.may_round and self.draw.random() < 0.3:
                value = (value * 2).round() / 2  # Ties, zeros and the ends of domains.
        self.tensors.append(value)
        return value.clone(), f"x{len(self.tensors) - 1}.clone()"

    def of(self, kind: str, name: str, length: int | None = None) -> tuple[Any, str]:
        """Raises KeyError for a type that it cannot make."""
        outer, _, inner = kind.removesuffix("]").partition("[")
        if outer == "Optional":
            return (None, "None") if self.draw.random() < 0.4 else self.of(inner, name, length)
        if outer == "List":
            items = [self.of(inner, name) for _ in range(length or self.draw.randint(1, 4))]
            return [value for value, _ in items], f"[{', '.join(text for _, text in items)}]"
        if outer == "Tensor":
            return self.tensor(name)
        if outer == "ScalarType":
            code = self.draw.choice(list(DTYPES))
            return DTYPES[code], str(code)
        axes = range(-len(self.shape) or -1, len(self.shape) or 1)
        counts = axes if "dim" in name or "axis" in name else [-1, 0, 1, 1, 1, 2, 3, *self.sizes]
        choices = {
            "int": range(3) if CHOICES.fullmatch(name) else counts,
            "float": [0.0, 0.25, 1.0, 2.0, -0.5],
            "number": [-1, 0, 2, 0.5, 3.0],
            "bool": [FIXED_FLAGS[name]] if name in FIXED_FLAGS else [False, True],
        }
        value = self.draw.choice(choices[outer])
        return value, repr(value)


def schemas_of(name: str) -> list[torch.FunctionSchema]:
    """Of the operator and of its in-place form, without those that take `out=`."""
    qualified = name if "::" in name else f"aten::{name}"
    forms = (qualified, qualified + "_")
    return [
        schema
        for form in forms
        for schema in torch._C._jit_get_schemas_for_operator(form)
        if RESULTS.fullmatch("".join(str(result.type) for result in schema.returns))
        and not any(argument.is_out for argument in schema.arguments)
    ]


def attempt(schema: torch.FunctionSchema, draw: random.Random) -> Call:
    """Raises whatever the operator does."""
    arguments, values, texts, keywords = Arguments(draw, schema.name), [], [], {}
    defaults_from = draw.randint(0, len(schema.arguments) + 2)
    for position, argument in enumerate(schema.arguments):
        if argument.has_default_value() and (position >= defaults_from or argument.kwarg_only):
            is_plain = not re.search("layout|device|memory|generator", argument.name)
            if not (argument.kwarg_only and is_plain and draw.random() < 0.4):
                continue
        value, text = arguments.of(str(argument.real_type), argument.name, argument.N)
        if argument.kwarg_only:
            keywords[argument.name], text = value, f"{argument.name}={text}"
        else:
            values.append(value)
        texts.append(text)
    domain, name = schema.name.split("::")
    getattr(getattr(torch.ops, domain), name)(*values, **keywords)
    result = f"torch.ops.{domain}.{name}({', '.join(texts)})"
    if len(schema.returns) == 1 and "Tensor" not in str(schema.returns[0].type):
        result = f"torch.full([], {result})"
    parameters = ", ".join(f"x{index}" for index in range(len(arguments.tensors)))
    call = Call(
        f"def f({parameters}):\n  return {result}\n",
        [t.numpy() for t in arguments.tensors],
        draw.choice(OPSETS),
        draw.random() < 0.3,
    )
    oracle.run(*call.compiled())
    return call


def _search(name: str, seed: str, count: int) -> list[Call]:
    signal.alarm(SECONDS_PER_SEARCH)

    def found() -> Iterator[Call]:
        draw, schemas = random.Random(seed), schemas_of(name)
        torch.manual_seed(draw.getrandbits(32))
        for _ in range(ATTEMPTS if schemas else 0):
            with suppress(Exception):  # Most attempts are not valid, each in its own way.
                yield attempt(draw.choice(schemas), draw)

    return list(islice(found(), count))


def calls_of(name: str, count: int, seed: int = 0) -> list[Call]:
    """Up to `count`. There may be none, as for an operator that needs packed weights."""
    for retry in range(4):
        with suppress(BrokenProcessPool):  # Some kernels do not check their arguments.
            return apart(_search, name, f"{seed}/{retry}/{name}", count)
    return []
