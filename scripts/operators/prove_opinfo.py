"""Hold the aten rules against PyTorch's OpInfo database, and print the counts.

scripts/run python scripts/operators/prove_opinfo.py [--verbose] [ENTRY...]
"""

import argparse
import re
import sys
from collections import Counter
from concurrent.futures.process import BrokenProcessPool

import torch
from opinfo_runs import apart, opinfo, start

# Notes by kind, and counts.
Findings = tuple[dict[str, list[str]], Counter[str]]
OTHER_DTYPES = (torch.int64, torch.bool, torch.uint8, torch.complex64, torch.bfloat16)
OTHER_SAMPLES = 6
NEIGHBOURS = 5
NOTES_SHOWN = 5


def prove(name: str, variants: int) -> Findings:
    entry = opinfo.ENTRIES[name]
    floats = list(opinfo.judge_entry(entry, torch.float32, variants=variants))
    others = list(
        opinfo.judge_entry(
            entry, torch.float32, limit=OTHER_SAMPLES, variants=variants // 4, strided=True
        )
    )
    others += opinfo.judge_entry(
        entry, torch.float32, variants=variants // 4, neighbours=NEIGHBOURS * variants
    )
    for dtype in OTHER_DTYPES:
        others += opinfo.judge_entry(entry, dtype, limit=OTHER_SAMPLES, variants=0)
    errors = list(opinfo.judge_errors(entry))
    notes = {
        "WRONG": [fault for verdict in floats + others for fault in verdict.faults],
        "inexact": [note for verdict in floats for note in verdict.inexact],
        "error not found": [message for message, found in errors if not found],
        "accepted in vain": [note for verdict in floats for note in verdict.accepted_in_vain],
    }
    return notes, Counter(
        entries=int(bool(floats)),
        exact=int(bool(floats) and not notes["inexact"]),
        float32_samples=len(floats),
        other_samples=len(others),
        runs=sum(verdict.runs for verdict in floats + others),
        wrong=len(notes["WRONG"]),
        accepted_in_vain=len(notes["accepted in vain"]),
        shape_errors=len(errors),
        shape_errors_found=sum(found for _, found in errors),
    )


def prove_apart(name: str, variants: int) -> Findings:
    try:
        notes, counts = apart(prove, name, variants)
    except BrokenProcessPool:
        notes, counts = apart(prove, name, 0)
        notes["crashed"] = ["only its own samples were checked"]
        counts["crashed"] = 1
    return notes, counts


def distinct(notes: list[str]) -> list[str]:
    """One note of each kind, whatever its numbers."""
    return list({re.sub(r"[^a-z]", "", note.split(" at [")[0]): note for note in notes}.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", type=int, default=8, help="other sizes for each sample")
    parser.add_argument("--verbose", action="store_true", help="also list what costs precision")
    options = start(parser)

    total, inexact = Counter[str](), []
    for name in options.entries:
        notes, counts = prove_apart(name, options.variants)
        total.update(counts)
        inexact += [name] if notes["inexact"] else []
        for kind, lines in notes.items():
            if options.verbose or kind in ("WRONG", "crashed"):
                for line in distinct(lines)[:NOTES_SHOWN]:
                    print(f"{name}: {kind} ({len(lines)}): {line}", flush=True)
    print("inexact:", *inexact)
    print(*(f"{key}={count}" for key, count in total.items()))
    return int(total["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
