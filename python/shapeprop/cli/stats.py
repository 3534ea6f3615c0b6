"""`shapeprop stats`: how many models of a folder have each signature."""

import argparse
import dataclasses
import functools
import json
import os
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from rich.progress import Progress

from shapeprop.cli import options
from shapeprop.cli.terminal import console, say, section
from shapeprop.interruption import unwinding_on_signals
from shapeprop.survey import Row, models_in, survey
from shapeprop.workers import map_isolated


def add_parser(subparsers: options.Subparsers) -> argparse.ArgumentParser:
    summary = "count the signatures of the models in a folder, and the operators without a rule"
    parser: argparse.ArgumentParser = subparsers.add_parser(
        "stats", help=summary, description=summary
    )
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="searched with its subfolders")
    options.add_model_options(parser)
    parser.add_argument(
        "-j",
        "--jobs",
        type=_count,
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="files to read at once (default: one for each core)",
    )
    parser.add_argument(
        "--timeout", type=_count, default=300, metavar="S", help="seconds for a file (default: 300)"
    )
    parser.add_argument("--json", action="store_true", help="print a line for each model")
    return parser


def run(args: argparse.Namespace) -> int:
    options.load_libraries(args)
    paths = models_in(args.folder)
    job = functools.partial(survey, method=args.method)
    rows = map_isolated(
        job, paths, lambda why: Row(error=why), jobs=args.jobs, timeout=args.timeout
    )
    signatures: Counter[str] = Counter()
    models: Counter[str] = Counter()
    uses: Counter[str] = Counter()
    unread: list[list[str]] = []
    # It draws without a thread of its own, which forking would not survive.
    progress = Progress(
        console=console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not sys.stderr.isatty() or (args.json and sys.stdout.isatty()),
    )
    with unwinding_on_signals(), progress, closing(rows):
        task = progress.add_task("Reading models", total=len(paths))
        for path, row in zip(paths, rows, strict=True):
            progress.update(task, advance=1, refresh=True)
            signatures[str(row.signature)] += 1
            models.update(row.missing_rules.keys())
            uses.update(row.missing_rules)
            if row.error:
                unread.append([str(path), " ".join(row.error.split())])
            if args.json:
                print(json.dumps({"path": str(path), **dataclasses.asdict(row)}), flush=True)
    if args.json:
        return 0
    for signature, count in sorted(signatures.items(), key=lambda entry: entry[::-1]):
        say(f"{count:7} {signature}")
    ranking = sorted(models, key=lambda op: (-models[op], -uses[op], op))
    section(
        "Operators without a rule",
        [[op, f"{uses[op]}x", f"in {models[op]} of the models"] for op in ranking],
    )
    section("Without a signature", unread)
    return 0


def _count(text: str) -> int:
    if not text.strip().isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"expected a positive number, not '{text}'")
    return int(text)
