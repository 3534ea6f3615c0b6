"""`shapeprop deploy`: the settings of a deployment target, for an ONNX file."""

import argparse
import shlex

from shapeprop.cli import options
from shapeprop.cli.terminal import say, section
from shapeprop.deployment import triton_repository, trtexec_profile
from shapeprop.errors import UsageError

_OWN_OPTIONS = {"trtexec": ["typical"], "triton": ["output", "name", "batching", "overwrite"]}


def add_parser(subparsers: options.Subparsers) -> argparse.ArgumentParser:
    parser: argparse.ArgumentParser = subparsers.add_parser(
        "deploy", description="print a trtexec command, or write a Triton model repository"
    )
    parser.add_argument("model", metavar="MODEL", help="an ONNX file")
    parser.add_argument("--for", dest="target", required=True, choices=_OWN_OPTIONS)
    options.add_range_option(parser, "the values of a size that are to be served")
    group = parser.add_argument_group("for trtexec")
    group.add_argument(
        "--typical",
        action="extend",
        type=options.sizes,
        metavar="B=4,T=128",
        help="the sizes to optimize for (default: the middle of each range)",
    )
    group = parser.add_argument_group("for triton")
    group.add_argument("-o", "--output", metavar="DIR", help="the repository's folder")
    group.add_argument("--name", help="the model's name (default: that of its file)")
    group.add_argument(
        "--batching",
        choices=("auto", "on", "off"),
        help="'on' takes your word that the rows of a batch do not mix (default: where proved)",
    )
    group.add_argument(
        "--overwrite", action="store_const", const=True, help="replace the model if it is there"
    )
    return parser


def run(args: argparse.Namespace) -> int:
    for target, names in _OWN_OPTIONS.items():
        for name in names:
            if target != args.target and getattr(args, name) is not None:
                raise UsageError(f"--{name} is an option for {target}, not for {args.target}")
    ranges = options.ranges_of(args)
    if args.target == "trtexec":
        if not args.model.isprintable():
            raise UsageError(f"the name {args.model!r} cannot be printed in a command")
        profile = trtexec_profile(args.model, ranges=ranges, typical=dict(args.typical or ()))
        print(shlex.join(profile.command))
        return 0
    if not args.output:
        raise UsageError("--for triton needs --output DIR, the repository's folder")
    written = triton_repository(
        args.model,
        args.output,
        name=args.name,
        ranges=ranges,
        batching=args.batching or "auto",
        overwrite=bool(args.overwrite),
    )
    say(f"Wrote {written.folder}")
    if written.max_batch_size:
        say(f"Batching is on, up to {written.max_batch_size}")
    else:
        say(f"Batching is off, since {written.reason}")
    section("State, which Triton keeps for each sequence", ((name,) for name in written.state))
    return 0
