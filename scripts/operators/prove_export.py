"""Export samples of PyTorch's OpInfo database, and hold the outcomes to the list of known gaps.

Every dim but those of 1 is dynamic, and each file runs at the sample's sizes and at others. A
failure that is not listed ends in exit status 1, and so does a listed one that is gone.
"""

import argparse
import gc
import sys
from collections import Counter
from pathlib import Path

import export_gaps
from export_trials import PASSED, QUOTAS, Case, try_entry, warm_up
from opinfo_runs import opinfo, start


def print_counts(results: export_gaps.Gaps, dtype: str) -> None:
    own = {case: result for case, result in results.items() if case.dtype == dtype}
    entries = {case.entry for case in own}
    with_gaps = {case.entry for case, result in own.items() if result.outcome != PASSED}
    outcomes = Counter(result.outcome for result in own.values())
    print(
        f"{dtype}: {len(entries - with_gaps)} of {len(entries)} entries pass whole; samples:",
        *(f"{outcome}={count}" for outcome, count in outcomes.most_common()),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", action="append", choices=QUOTAS, help="default: all")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only each Nth entry")
    parser.add_argument("--gaps", type=Path, default=Path(__file__).with_name("export_gaps.tsv"))
    parser.add_argument("--update", action="store_true", help="rewrite the list for what is run")
    options = start(parser)
    if options.every < 1:
        parser.error("--every takes a number from 1 on")
    if not options.gaps.exists() and not options.update:
        parser.error(f"there is no list {options.gaps}; --update makes one")
    names, dtypes = options.entries[:: options.every], options.dtype or list(QUOTAS)
    listed = export_gaps.read(options.gaps) if options.gaps.exists() else {}

    def is_due(case: Case) -> bool:
        return case.entry not in opinfo.ENTRIES or (case.entry in names and case.dtype in dtypes)

    warm_up()
    gc.freeze()  # A child that collects would copy all of its parent's pages.
    results: export_gaps.Gaps = {}
    for name in names:
        results |= try_entry(name, dtypes)

    due = {case: result for case, result in listed.items() if is_due(case)}
    complaints = list(export_gaps.complaints(due, results))
    for complaint in complaints:
        print(complaint)
    for dtype in dtypes:
        print_counts(results, dtype)
    if options.update:
        export_gaps.write(options.gaps, {c: r for c, r in listed.items() if c not in due} | results)
    elif complaints:
        print("Mend what is new; --update rewrites the list.")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
