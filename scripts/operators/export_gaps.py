"""The committed list of the OpInfo samples that do not yet export, and how a run is held to it."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from export_trials import PASSED, Case, Result

Gaps = dict[Case, Result]
COLUMNS = ("entry", "outcome", "reason", "samples")


def read(path: Path) -> Gaps:
    with path.open(newline="", encoding="utf-8") as file:
        return {
            Case(row["entry"], dtype, int(sample)): Result(kind, row["outcome"], row["reason"])
            for row in csv.DictReader(file, dialect="excel-tab")
            for dtype, kind, samples in (group.split(":") for group in row["samples"].split())
            for sample in samples.split(",")
        }


def write(path: Path, results: Gaps) -> None:
    """The samples of an entry that fail alike share a line: "float32:plain:0,4 int64:0-d:1"."""
    lines: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for (entry, dtype, sample), (kind, outcome, reason) in sorted(results.items()):
        if outcome != PASSED:
            lines[entry, outcome, reason][f"{dtype}:{kind}"].append(str(sample))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, dialect="excel-tab", lineterminator="\n")
        writer.writerow(COLUMNS)
        for line, groups in sorted(lines.items()):
            samples = (f"{group}:{','.join(each)}" for group, each in groups.items())
            writer.writerow([*line, " ".join(samples)])


def complaints(listed: Gaps, results: Gaps) -> Iterator[str]:
    """Only outcomes are compared, so that a message may be reworded."""
    for case in sorted(listed.keys() | results.keys()):
        expected, found = listed.get(case), results.get(case)
        label = f"{case.entry} {case.dtype}:{case.sample}"
        if found is None or found.outcome == PASSED:
            if expected is not None:
                now = "passes" if found else "is not tried"
                yield f"stale: {label} is listed as '{expected.outcome}', but {now}"
        elif expected is None or expected.outcome != found.outcome:
            before = f" (listed as '{expected.outcome}')" if expected else ""
            yield f"new: {label} {found.outcome}{before}: {found.reason}"
