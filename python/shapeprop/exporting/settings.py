"""The options that shapeprop adds to the exporter's."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shapeprop import _native
from shapeprop.errors import UsageError
from shapeprop.jobs import Assumptions, Ranges, Specs

#: Outputs or groups of them, each perhaps with a new name: "output.1", "output.0=logits".
Pick = str | Iterable[str] | Mapping[str, str]


@dataclass(frozen=True)
class Settings:
    method: str = "forward"
    ranges: Ranges | None = None
    assume: Assumptions = ()
    simplify: bool = True
    #: Input specs, which take the place of example arguments and `dynamic_axes`.
    inputs: Specs | None = None
    lift_state: bool = False
    freeze_state: bool = False
    dequantize: bool = False
    pick: Pick = ()

    def native(
        self,
        opset: int,
        lowered_by_user: list[str],
        weights_may_change: bool,
        trust_defaults: bool,
        for_training: bool,
        came_in_training_mode: bool,
    ) -> Any:
        if self.lift_state and self.freeze_state:
            raise UsageError("state can be lifted or frozen, but not both")
        state = _native.State.LIFT if self.lift_state else _native.State.REFUSE
        return _native.ExportOptions(
            _native.State.FREEZE if self.freeze_state else state,
            self.dequantize,
            [group.encode(errors="replace") for group in self._new_names],
            opset,
            lowered_by_user,
            weights_may_change,
            trust_defaults,
            for_training,
            came_in_training_mode,
        )

    def name_of_output(self, name: str) -> str:
        """A group's new name takes the place of its part of each member's name."""
        for group, new_name in self._new_names.items():
            if f"{name}.".startswith(f"{group}."):
                return new_name + name.removeprefix(group)
        return name

    @cached_property
    def _new_names(self) -> dict[str, str]:
        if isinstance(self.pick, Mapping):
            pairs = list(self.pick.items())
        else:
            words = [self.pick] if isinstance(self.pick, str) else self.pick
            pairs = [str(word).partition("=")[::2] for word in words]
        names: dict[str, str] = {}
        for written, new_name in pairs:
            group = str(written).strip()
            # "0" and "logits" are short for "output.0" and "output.logits".
            full = group if f"{group}.".startswith("output.") else f"output.{group}"
            for other in names:
                if f"{full}.".startswith(f"{other}.") or other.startswith(f"{full}."):
                    raise UsageError(f"'{other}' and '{full}' pick the same output")
            names[full] = str(new_name).strip() or full
        return names
