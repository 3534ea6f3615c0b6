"""What `shapeprop export` says of the file that it wrote."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shapeprop.cli import tables
from shapeprop.cli.terminal import say, section
from shapeprop.inspection import Inspection

_OFTEN_REFUSED = ("If", "Loop", "NonZero", "Sequence", "Optional")


@dataclass(frozen=True)
class Outcome:
    """What the file itself cannot tell."""

    report: dict[str, Any]
    input_names: list[str]
    operators: dict[str, int]
    removed_branches: list[str]
    frozen: list[str]


def describe(path: str, outcome: Outcome) -> None:
    count = sum(number for kind, number in outcome.operators.items() if kind != "Constant")
    say(f"Wrote {path}: {count} nodes")
    if not Path(path).is_file():
        return
    file = Inspection(path)
    section("Inputs", ((port.name, port.type) for port in file.inputs))
    section("Outputs", ((port.name, port.type) for port in file.outputs))
    section(tables.DEFINITIONS_TITLE, file.definitions.items())
    state = json.loads(file.native.metadata("shapeprop.state") or "[]")
    section(
        "State: give each input its first value, and then the output of the call before",
        ((piece["input"], piece["output"], _first_value(piece)) for piece in state),
    )
    section("Attributes that every call starts afresh", ((path,) for path in outcome.frozen))
    stated = json.loads(file.native.metadata("shapeprop.constraints"))
    constraints = (each for each in outcome.report["constraints"] if each["condition"] in stated)
    section("Constraints", ((each["condition"], _source(each)) for each in constraints))
    kept = {port.name for port in file.inputs}
    section(
        "Inputs that no output needs, dropped",
        ((name,) for name in outcome.input_names if name not in kept),
    )
    section("Branches that never run, removed", ((place,) for place in outcome.removed_branches))
    risky = [
        (kind, f"{number} nodes")
        for kind, number in outcome.operators.items()
        if any(word in kind for word in _OFTEN_REFUSED)
    ]
    risky += [(port.name, "an input of rank 0") for port in file.inputs if not port.dims]
    section("Some deployment targets refuse", risky)


def _source(constraint: tables.Entry) -> str:
    return f"{constraint['file']}:{constraint['line']}" if constraint["file"] else constraint["op"]


def _first_value(piece: dict[str, Any]) -> str:
    shape = piece["shape"]
    if 0 in shape:
        return f"first empty, of shape {shape}"
    if "fill" not in piece:
        return f"first of shape {shape}, as in the metadata shapeprop.state"
    return f"first {piece['fill']}" + (f" everywhere, of shape {shape}" if shape else "")
