"""Shape rules for custom operators, written in Python.

A size is an `int` where it is constant, and otherwise an object with `+ - * // %` and comparisons.
Conditions combine with `&` and `|`. A rule that branches on an open condition, or that needs an
open size as an `int`, gives up, and the operator's results are unknown.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import torch

from shapeprop import _rules
from shapeprop.errors import UsageError

Size: TypeAlias = Any
Condition: TypeAlias = Any
Rule = TypeVar("Rule", bound=Callable[..., Any])


@dataclass(frozen=True)
class Tensor:
    """A tensor as a rule sees it, or returns it."""

    dtype: torch.dtype
    shape: Sequence[Size]

    def __post_init__(self) -> None:
        sizes = tuple(self.shape)
        if not isinstance(self.dtype, torch.dtype):
            raise UsageError(f"{self.dtype!r} is not a torch.dtype")
        if not all(isinstance(size, int | _rules.Dim) for size in sizes):
            raise UsageError(f"the sizes of a tensor must be integers, not {sizes!r}")
        object.__setattr__(self, "shape", sizes)


def register_rule(name: str) -> Callable[[Rule], Rule]:
    """Make the decorated function the rule of "namespace::op" or "namespace::op.overload".

    It gets the schema's arguments in order, with `...` for one whose value is not known. It
    returns a `Tensor`, a size, a list of them, a tuple for several results, or `...` if it cannot
    tell. It replaces any earlier rule of that name.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w+::\w+(\.\w+)?", name):
        raise UsageError(f"an operator is named 'namespace::op', not {name!r}")

    def register(rule: Rule) -> Rule:
        _rules.register_rule(name, rule)
        return rule

    return register


def require(condition: Condition, failure: str = "a rule's requirement cannot hold") -> None:
    """State what the operator needs of its sizes. It becomes a constraint of the model."""
    _rules.require(condition, failure)


def fresh_size(limit: Size | None = None) -> Size:
    """A size from 0 up to `limit` that depends on data."""
    return _rules.fresh_size(limit)


def select(condition: Condition, a: Size, b: Size) -> Size:
    """`a if condition else b`, for a condition that may be open."""
    return _rules.select(condition, a, b)


def minimum(a: Size, b: Size) -> Size:
    return select(a <= b, a, b)


def maximum(a: Size, b: Size) -> Size:
    return select(a >= b, a, b)


def broadcast(a: Sequence[Size], b: Sequence[Size]) -> tuple[Size, ...]:
    """The shape that two shapes broadcast to. It requires that they do."""
    shape: tuple[Size, ...] = _rules.broadcast(a, b)
    return shape
