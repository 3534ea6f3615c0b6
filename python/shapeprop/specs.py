"""Input specs and domains as the native modules take them. None of this needs torch."""

import operator
import re
from collections.abc import Iterable, Mapping

from shapeprop.errors import UsageError

Specs = str | Iterable[str] | Mapping[str, str]
Ranges = Mapping[str, tuple[int, int]]
Assumptions = str | Iterable[str]

_LIMIT = 2**62
_SHORT_DTYPES = {"float": "f", "bfloat": "bf", "int": "i", "uint": "u", "complex": "c"}


def encoded_request(
    inputs: Specs, ranges: Ranges | None, assume: Assumptions
) -> tuple[list[bytes], Ranges, list[bytes]]:
    """The three arguments, checked, as the native modules take them."""
    if isinstance(inputs, Mapping):
        inputs = [f"{name}:{spec}" for name, spec in inputs.items()]
    checked = {name: _range(name, ends) for name, ends in (ranges or {}).items()}
    return _texts(inputs, "an input spec"), checked, _texts(assume, "an assumption")


def sizes_of(sizes: Mapping[str, int]) -> dict[bytes, int]:
    try:
        return {
            str(name).encode(errors="replace"): min(max(operator.index(size), -_LIMIT), _LIMIT)
            for name, size in sizes.items()
        }
    except TypeError as error:
        raise UsageError(f"a size must be an integer: {error}") from None


def short_dtype(name: str) -> str:
    """As specs spell it: "f32" for "float32"."""
    sized = re.fullmatch(r"([a-z]+)(\d+)", name)
    return _SHORT_DTYPES[sized[1]] + sized[2] if sized and sized[1] in _SHORT_DTYPES else name


def _texts(texts: str | Iterable[str], what: str) -> list[bytes]:
    items = [texts] if isinstance(texts, str) else list(texts)
    for item in items:
        if not isinstance(item, str):
            raise UsageError(f"{what} is a string, not {type(item).__name__}")
    return [item.encode(errors="replace") for item in items]


def _range(name: str, ends: tuple[int, int]) -> tuple[int, int]:
    try:
        low, high = map(operator.index, ends)
    except (TypeError, ValueError):
        raise UsageError(f"the range of '{name}' must be two integers, not {ends!r}") from None
    if max(abs(low), abs(high)) > _LIMIT:
        raise UsageError(f"the range of '{name}' must lie within 2**62 of zero")
    return low, high
