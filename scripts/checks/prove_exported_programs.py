"""Export generated programs with dynamic sizes, and hold each file against TorchScript.

A program may be refused. A file that computes something else, that ONNX Runtime cannot load or run,
or a crash, is a fault. Program number N is the same in every run with the same seed.
"""

import argparse
import importlib
import sys
from collections import Counter
from pathlib import Path

TESTS = Path(__file__).resolve().parents[2] / "test/python"
sys.path[:0] = [str(TESTS / "exporting"), str(TESTS / "onnx_side")]
differential = importlib.import_module("differential")
programs = importlib.import_module("programs")
KINDS = {
    "writes": programs.generate,
    "gradients": programs.generate_gradient,
    "layers": importlib.import_module("layer_programs").generate_layers,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=int, default=0, help="the number of the first program")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--kind", choices=KINDS, default="writes")
    parser.add_argument("--reduce", action="store_true", help="show a small program for each fault")
    parser.add_argument("--verbose", action="store_true", help="also list the refusals")
    options = parser.parse_args()

    numbers = range(options.start, options.start + options.count)
    seeds = [f"{options.seed}/{number}" for number in numbers]
    total = Counter(dict.fromkeys(("matched", "refused", "uncompared", *differential.FAULTS), 0))
    generate = KINDS[options.kind]
    outcomes = differential.judge_seeds(generate, seeds, options.jobs)
    for number, seed, outcome in zip(numbers, seeds, outcomes, strict=True):
        total[outcome.kind] += 1
        is_fault = outcome.kind in differential.FAULTS
        listing = ""
        if is_fault and options.reduce:
            program, outcome = differential.reduced(generate(seed), outcome)
            listing = f"\n# {' '.join(program.specs)}, opset {program.opset}\n{program.source}"
        if is_fault or (options.verbose and outcome.kind != "matched"):
            detail = " ".join(outcome.detail.split())[:400]
            print(f"{number}: {outcome.kind} {detail}{listing}", flush=True)
    print(*(f"{kind}={count}" for kind, count in total.items()))
    return int(any(total[kind] for kind in differential.FAULTS))


if __name__ == "__main__":
    sys.exit(main())
