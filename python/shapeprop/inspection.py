"""What an ONNX file declares, and the sizes that it takes. This needs neither torch nor onnx."""

import base64
import json
import mmap
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shapeprop import _onnx_native
from shapeprop.errors import UsageError
from shapeprop.file_kinds import Kind, kind_of, opened
from shapeprop.files import StrPath
from shapeprop.specs import Assumptions, Ranges, Specs, encoded_request

Dim = int | str
Sizes = dict[str, int]
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Port:
    """An input or an output, as the file declares it. A dim with no name is ""."""

    name: str
    dtype: str | None
    dims: tuple[Dim, ...] | None
    #: "sequence" and "optional", outermost first.
    containers: tuple[str, ...]

    @property
    def type(self) -> str:
        dims = "..." if self.dims is None else ", ".join(str(dim) or "?" for dim in self.dims)
        text = f"{self.dtype or '?'}[{dims}]"
        for container in reversed(self.containers):
            text = f"a sequence of {text}" if container == "sequence" else f"{text} or None"
        return text


@dataclass(frozen=True)
class StatePiece:
    """An entry of the metadata `shapeprop.state`. Its first value is `data`, or else `fill`."""

    input: str
    output: str
    shape: tuple[int, ...]
    fill: float
    data: bytes | None


def mapped(path: StrPath) -> mmap.mmap:
    """The bytes of an ONNX file, of which the weights need never be read."""
    with opened(path) as file:
        if (kind := kind_of(file)) is not Kind.OTHER:
            raise UsageError(f"{path} is no ONNX file, but {kind.value}")
        if file.tell() == 0:
            raise UsageError(f"{path} is empty")
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class Inspection:
    """The analysis of an ONNX model, given as a path or as a buffer."""

    def __init__(
        self, model: Any, specs: Specs = (), ranges: Ranges | None = None, assume: Assumptions = ()
    ) -> None:
        request = encoded_request(specs, ranges, assume)
        if isinstance(model, str | os.PathLike):
            with mapped(model) as serialized:
                self.native = _onnx_native.inspect(serialized, *request)
        else:
            self.native = _onnx_native.inspect(model, *request)
        self.inputs = [Port(*fields) for fields in self.native.inputs()]
        self.outputs = [Port(*fields) for fields in self.native.outputs()]
        #: The JSON report, without the values.
        self.summary: dict[str, Any] = json.loads(self.native.json(False))
        #: Of the sizes of the inputs.
        self.ranges: dict[str, tuple[int, int]] = {
            name: (symbol["min"], symbol["max"])
            for name, symbol in self.summary["symbols"].items()
            if symbol["input"]
        }
        self.space = _space(self.ranges)

    @cached_property
    def report(self) -> dict[str, Any]:
        """The JSON report, with the fact of every value."""
        report: dict[str, Any] = json.loads(self.native.json(True))
        return report

    @cached_property
    def constraints(self) -> list[dict[str, Any]]:
        """Without those on sizes that depend on data, which a caller has no way to check."""
        return [
            entry
            for entry in self.summary["constraints"]
            if self.ranges.keys() >= set(self.space.names_in(entry["condition"]))
        ]

    @cached_property
    def conditions(self) -> list[str]:
        """All that valid sizes meet, beside their ranges."""
        return [*self.summary["assumptions"], *(entry["condition"] for entry in self.constraints)]

    @cached_property
    def definitions(self) -> dict[str, str]:
        """What each short name stands for that an output has in place of a long dim."""
        return dict(json.loads(self.native.metadata("shapeprop.definitions") or "{}"))

    @cached_property
    def dims(self) -> dict[str, list[Dim]]:
        """The dims of each input that is a tensor of known rank, over the names in `ranges`."""
        pairs = zip(self.inputs, self.summary["inputs"], strict=True)
        return {port.name: fact["shape"] for port, fact in pairs if fact.get("shape") is not None}

    @cached_property
    def numbers(self) -> list[str]:
        """The inputs of rank 0 whose value is the size of the same name."""
        pairs = zip(self.inputs, self.summary["inputs"], strict=True)
        return [port.name for port, fact in pairs if "contents" in fact]

    @cached_property
    def state(self) -> list[StatePiece]:
        """The pieces whose input and output are both in the graph."""
        try:
            pieces = [
                StatePiece(
                    str(entry["input"]),
                    str(entry["output"]),
                    tuple(map(int, entry["shape"])),
                    0 if "base64" in entry else entry["fill"] + 0,
                    base64.b64decode(entry["base64"]) if "base64" in entry else None,
                )
                for entry in json.loads(self.native.metadata("shapeprop.state") or "[]")
            ]
        except (KeyError, TypeError, ValueError, OverflowError, RecursionError):
            raise UsageError("the model's shapeprop.state is malformed") from None
        outputs = {port.name for port in self.outputs}
        return [piece for piece in pieces if piece.input in self.dims and piece.output in outputs]

    def nearest(
        self,
        wanted: Mapping[str, int],
        ranges: Ranges | None = None,
        conditions: Iterable[str] | None = None,
    ) -> Sizes | None:
        """Valid sizes near these. `ranges` and `conditions` take the place of the file's."""
        space = _space({**self.ranges, **ranges}) if ranges else self.space
        met = self.conditions if conditions is None else list(conditions)
        found = space.nearest(met, dict(wanted))
        return None if found is None else {name: found[name] for name in self.ranges}

    def shapes_at(self, sizes: Sizes) -> Shapes:
        return {
            name: tuple(self.space.evaluate(str(dim), sizes) for dim in dims)
            for name, dims in self.dims.items()
        }


def _space(ranges: Ranges) -> Any:
    return _onnx_native.SizeSpace([(name, *ends) for name, ends in ranges.items()])
