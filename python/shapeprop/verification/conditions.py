"""The comparisons of sizes on which a model's behaviour turns."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from shapeprop.verification.inputs import Entry

_COMPARISONS = ("aten::eq", "aten::ne", "aten::lt", "aten::le", "aten::gt", "aten::ge")
_TRUTH_TESTS = ("aten::Bool",)


class Comparison(NamedTuple):
    left: int | str
    right: int | str


def tested_by(graph: Any, values: list[Entry]) -> list[Comparison]:
    """Those that the code makes, also where the domain has decided them."""
    integers = {value["name"]: value["value"] for value in values if value["kind"] == "int"}
    found: list[Comparison] = []
    for kind in _COMPARISONS + _TRUTH_TESTS:
        for node in graph.findAllNodes(kind):
            sides = [integers.get(operand.debugName()) for operand in node.inputs()]
            left, right = [*sides, 0][:2]
            if left is None or right is None or left == right:
                continue
            # `N < 1` is `N <= 0`. A number stands right, and is the last on the lower side.
            if isinstance(left, int):
                left, right = right, left - (kind in ("aten::gt", "aten::le"))
            elif isinstance(right, int):
                right -= kind in ("aten::lt", "aten::ge")
            if isinstance(left, str):
                found.append(Comparison(left, right))
    return list(dict.fromkeys(found))


def within(expressions: Iterable[str]) -> list[Comparison]:
    """Those in conditions such as `T >= 5`, and in sizes such as `Min(512, T)`."""
    distinct = dict.fromkeys(expressions)
    return list(dict.fromkeys(found for text in distinct for found in _within(text)))


def _within(text: str) -> Iterator[Comparison]:
    try:
        tree = ast.parse(text, mode="eval")
    except (SyntaxError, ValueError):  # A symbol's name may be any text.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
        elif isinstance(node, ast.Call):
            sides = node.args
        else:
            continue
        texts = list(map(ast.unparse, sides))
        yield from map(Comparison, texts, texts[1:])
