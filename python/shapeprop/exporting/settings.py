"""The options that shapeprop adds to the exporter's."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from shapeprop import _native
from shapeprop.files import StrPath
from shapeprop.jobs import Assumptions, Ranges, Specs

#: Outputs or groups of them, each perhaps with a new name: "output.1", "output.0=logits".
Pick = str | Iterable[str] | Mapping[str, str]


@dataclass(frozen=True)
class Settings:
    method: str = "forward"
    ranges: Ranges | None = None
    assume: Assumptions = ()
    simplify: bool = True
    lift_state: bool = False
    freeze_state: bool = False
    dequantize: bool = False
    #: Frees the sizes that a trace baked in. That of a Python module is freed without it.
    generalize: bool = False
    pick: Pick = ()
    dump_stages: StrPath | None = None
    #: Input specs, which take the place of example arguments and `dynamic_axes`.
    inputs: Specs | None = None

    def __post_init__(self) -> None:
        """An export may read `pick` twice, and an iterator gives its items once."""
        pick = [self.pick] if isinstance(self.pick, str) else self.pick
        words = map("{0[0]}={0[1]}".format, pick.items()) if isinstance(pick, Mapping) else pick
        object.__setattr__(self, "pick", list(map(str, words)))

    def native(self, request: Any) -> Any:
        options = _native.ExportOptions(request, self.lift_state, self.freeze_state)
        options.simplify, options.dequantize = bool(self.simplify), bool(self.dequantize)
        options.pick = [word.encode(errors="replace") for word in self.pick]
        options.dump_stages = os.fsencode(self.dump_stages or "")
        return options
