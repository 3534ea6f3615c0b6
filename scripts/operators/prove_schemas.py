"""Export seeded calls of the tensor operators that have a rule, and hold each file against torch.

The calls are made up from the operators' schemas. One may be refused. Any other failure is printed,
and ends in exit status 1.
"""

import argparse
import re
import signal
import sys
import warnings
from collections import Counter
from concurrent.futures.process import BrokenProcessPool
from itertools import filterfalse

import torch
from export_trials import PASSED, SECONDS_PER_SAMPLE, judge, warm_up
from list_operators import plain
from opinfo_runs import apart
from schema_calls import Call, calls_of

from shapeprop import _rules

#: Made-up arguments lead these to results that torch does not define, or to a documented limit.
LEFT_TO_OPINFO = re.compile(
    r"_no_training|_pdist_forward|roi_|max_unpool|^to$|cholesky_ex|_aa$|conv_transpose"
    r"|instance_norm|gradient|unbind|^binary_cross_entropy$"
)


def judge_calls(name: str, calls: list[Call]) -> list[tuple[str, str]]:
    signal.alarm(SECONDS_PER_SAMPLE)
    return [judge(name, *call.compiled(), False, call.opset, call.is_static) for call in calls]


def outcomes_of(name: str, calls: list[Call]) -> list[tuple[str, str]]:
    try:
        results: list[tuple[str, str]] = apart(judge_calls, name, calls)
    except BrokenProcessPool:
        if len(calls) == 1:
            return [("crashes", "the process ends")]
        return [result for call in calls for result in outcomes_of(name, [call])]
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="such as conv2d; all by default")
    parser.add_argument("--count", type=int, default=30, help="of calls, for each operator")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only each Nth operator")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="also list the refusals")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    warm_up()
    total: Counter[str] = Counter()
    ruled = sorted(plain(_rules.tensor_rule_names()))
    for name in (
        options.operators or list(filterfalse(LEFT_TO_OPINFO.search, ruled))[:: options.every]
    ):
        calls = calls_of(name, options.count, options.seed)
        for call, (outcome, reason) in zip(calls, outcomes_of(name, calls), strict=True):
            total[outcome] += 1
            if outcome != PASSED and (options.verbose or outcome != "refused"):
                operands = " ".join(f"{array.dtype}{list(array.shape)}" for array in call.arrays)
                text = call.source.partition("return ")[2].strip()
                text = text.replace(".clone()", "").replace("torch.ops.", "")
                setting = f"opset {call.opset}" + ", static" * call.is_static
                print(outcome, text, operands, reason, setting, sep="\t", flush=True)
    print(*(f"{outcome}={count}" for outcome, count in total.most_common()))
    return int(bool(total.keys() - {PASSED, "refused"}))


if __name__ == "__main__":
    sys.exit(main())
