"""The rows in which a person reads a JSON report."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from shapeprop.cli.terminal import section
from shapeprop.specs import short_dtype

Entry = dict[str, Any]
Rows = list[list[str]]

# The table by submodule goes as deep as fits in this many rows.
_MAX_SUBMODULE_ROWS = 40
_STORED = {"prim::GetAttr", "prim::Constant", "prim::Param"}
DEFINITIONS_TITLE = "Names for long dims"
FRESH_TITLE = "Sizes that the inputs do not determine"


def print_summary(
    report: Entry, *, every_symbol: bool = False, output_names: Sequence[str] = ()
) -> None:
    """Only an ONNX file has `output_names`."""
    inputs = [
        [entry["name"], describe(entry) + ("" if entry["given"] else " (default)")]
        for entry in report["inputs"]
    ]
    names = output_names or map(str, range(len(report["outputs"])))
    outputs = [[name, describe(fact)] for name, fact in zip(names, report["outputs"], strict=True)]
    constraints = [[entry["condition"], site(entry)] for entry in report["constraints"]]
    missing = [
        [entry["op"], f"{entry['count']}x", _place(entry)] for entry in report["missing_rules"]
    ]
    shown = [*outputs, *submodules(report), *([row[0]] for row in constraints)]
    section("Inputs", inputs)
    section("Outputs", outputs)
    section(DEFINITIONS_TITLE, definitions(report, None if every_symbol else shown))
    section(
        "Domain", _domain(report) + ([] if output_names else [["input tensors are contiguous"]])
    )
    section(FRESH_TITLE, fresh(report, None if every_symbol else shown, origins=bool(output_names)))
    title = "Constraints" if report["complete"] else "Constraints (the model may have more)"
    section(title, constraints or [["none"]])
    section("Operators without a rule", missing)


def describe(entry: Entry) -> str:
    """A fact as a spec spells it: "f32[B,3,H,W]"."""
    kind: str = entry["kind"]
    if kind == "tensor":
        dtype, shape = short_dtype(entry["dtype"] or "?"), entry["shape"]
        return f"{dtype}[{'...' if shape is None else ', '.join(map(str, shape))}]"
    if "keys" in entry:
        pairs = zip(entry["keys"], entry["items"], strict=True)
        return "{" + ", ".join(f"{key!r}: {describe(item)}" for key, item in pairs) + "}"
    if "items" in entry:
        items = ", ".join(map(describe, entry["items"]))
        return f"({items})" if kind == "tuple" else f"[{items}]"
    if "length" in entry:
        return f"list of {entry['length']} x {describe(entry['element'])}"
    if kind == "optional":
        return f"{describe(entry['element'])} or None"
    if entry.get("value") is not None:
        return f"{kind} {entry['value']!r}" if kind == "str" else f"{kind} {entry['value']}"
    return "None" if kind == "none" else kind


def values(report: Entry) -> Rows:
    return [[f"%{entry['name']}", describe(entry), site(entry)] for entry in report["values"]]


def submodules(report: Entry) -> Rows:
    made = [
        entry
        for entry in report["values"]
        if entry["kind"] == "tensor" and entry["op"] not in _STORED
    ]
    deepest = max((entry["module"].count(".") + 1 for entry in made if entry["module"]), default=0)
    rows: Rows = []
    for depth in range(1, deepest + 1):
        deeper = _calls(made, depth)
        if len(rows) > 1 and len(deeper) > _MAX_SUBMODULE_ROWS:
            break
        rows = deeper
    return rows


def _calls(made: list[Entry], depth: int) -> Rows:
    """A row for each run of tensors that one submodule makes, `depth` levels down."""
    runs = itertools.groupby(made, lambda entry: ".".join(entry["module"].split(".")[:depth]))
    lasts = [(path, [*run][-1]) for path, run in runs]
    parents = {path[: dot.start()] for path, _ in lasts for dot in re.finditer(r"\.", path)}
    rows = [[path, describe(last)] for path, last in lasts if path and path not in parents]
    # A stack of like layers is one row.
    folded: Rows = []
    for (_, fact), run in itertools.groupby(
        rows, lambda row: (re.sub(r"\d+$", "", row[0]), row[1])
    ):
        first, *rest = (path for path, _ in run)
        last = rest[-1].rpartition(".")[2] if rest and rest[-1] != first else None
        folded.append([f"{first} to {last}" if last else first, fact])
    return folded


def _domain(report: Entry) -> Rows:
    names = defaultdict(list)
    for name, symbol in report["symbols"].items():
        if symbol["input"]:
            names[symbol["min"], symbol["max"]].append(name)
    ranges = [f"{', '.join(group)} in {low}..{high}" for (low, high), group in names.items()]
    return [[line] for line in [*ranges, *report["assumptions"]]]


def _meaning(symbol: Entry) -> str:
    return str(symbol.get("definition", symbol.get("formula", "")))


def definitions(report: Entry, shown: Rows | None) -> Rows:
    """The short names that the rows `shown` use, or all."""
    words = {word for row in shown or [] for word in re.findall(r"\w+", row[-1])}
    return [
        [name, text]
        for name, symbol in report["symbols"].items()
        if (text := _meaning(symbol)) and (shown is None or name in words)
    ]


def fresh(report: Entry, shown: Rows | None, *, origins: bool) -> Rows:
    """The symbols that the rows `shown` use, or all. `origins` adds the node that makes each."""
    using = [*shown, *definitions(report, shown)] if shown else []
    words = {word for row in using for word in re.findall(r"\w+", row[-1])}
    first: dict[str, Entry] = {}
    for value in report["values"] if origins else ():
        for word in re.findall(r"\w+", f"{describe(value)} {value.get('contents', '')}"):
            first.setdefault(word, value)
    rows = []
    for name, symbol in report["symbols"].items():
        if not symbol["input"] and not _meaning(symbol) and (shown is None or name in words):
            ends = {"at least": symbol["min"], "at most": symbol.get("limit", symbol["max"])}
            bounds = [f"{word} {end}" for word, end in ends.items() if end is not None]
            varies = ["not always the same number"] if symbol.get("varies") else []
            origin = [f"from {site(first[name])}" if name in first else ""] if origins else []
            rows.append([name, ", ".join(bounds + varies) or "any integer", *origin])
    return rows


def site(entry: Entry) -> str:
    return f"{entry['op']} {_place(entry)}".rstrip()


def _place(entry: Entry) -> str:
    # In an ONNX file there are no lines, and `file` names the node's result.
    where = (
        f"{PurePath(entry['file']).name}:{entry['line']}"
        if entry["line"] and entry["file"]
        else entry["file"]
    )
    line = [f"at {where}"] if where else []
    return ", ".join(line + ([f"in {entry['module']}"] if entry["module"] else []))
