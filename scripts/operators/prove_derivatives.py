"""Export the gradient of each sample of PyTorch's OpInfo database, and hold it against autograd.

An operator may be refused. A file that differs, or that does not run, ends in exit status 1.
"""

import argparse
import gc
import signal
import sys
from collections import Counter
from concurrent.futures.process import BrokenProcessPool
from typing import Any

import torch
from export_trials import PASSED, SECONDS_PER_SAMPLE, chosen_samples, judge, warm_up
from opinfo_runs import apart, opinfo, oracle, start

# Each element of a result has a weight of its own, so that a gradient in the wrong place shows.
GRADIENT = """
def gradient({operands}):
  {leaves} = {switched}
  {results} = function({operands})
  total = {total}
  gradients = []
  for found in torch.autograd.grad([total], [{leaves}], allow_unused=True):
    gradients.append(torch.zeros([]) if found is None else found)
  return gradients
"""
KNOWN_GAPS = {
    ("nn.functional.layer_norm", 2): "torch gives rounding noise for the 0 of a single feature",
    ("nn.functional.layer_norm", 4): "the same",
    ("nn.functional.adaptive_avg_pool3d", 0): "ONNX Runtime cannot multiply an empty batch",
}
WEIGHTED = "({0} * (torch.arange({0}.numel()) + 1.0).cos().reshape({0}.size())).sum()"


def gradient_of(function: Any, tensors: list[torch.Tensor]) -> Any | None:
    """The gradient by each operand of floats, or None if autograd does not give it."""
    operands = [f"x{at}" for at in range(len(tensors))]
    leaves = [name for name, t in zip(operands, tensors, strict=True) if t.is_floating_point()]
    results = {f"y{at}": result for at, result in enumerate(oracle.run(function, tensors)[0])}
    source = GRADIENT.format(
        operands=", ".join(operands),
        leaves=", ".join(leaves),
        switched=", ".join(f"{name}.detach().requires_grad_(True)" for name in leaves),
        results=", ".join(results),
        total=" + ".join(WEIGHTED.format(y) for y in results if results[y].is_floating_point()),
    )
    unit = torch.jit.CompilationUnit()
    try:
        unit.define(source, {"torch": torch, "function": function}.get)
        gradients, _ = oracle.run(unit.gradient, tensors)
    except RuntimeError:
        return None
    return None if any(gradient.is_sparse for gradient in gradients) else unit.gradient


def try_entry(name: str) -> dict[int, tuple[str, str]]:
    """The outcome of each sample, and its reason."""
    entry, outcomes = opinfo.ENTRIES[name], {}
    if not entry.supports_autograd or torch.float32 not in entry.supported_dtypes("cpu"):
        return {}
    for index, _, sample in chosen_samples(entry, "float32"):
        signal.alarm(SECONDS_PER_SAMPLE)
        torch.manual_seed(index)
        traced = opinfo.traced_sample(entry, sample, lambda tensor: tensor)
        if (name, index) in KNOWN_GAPS:
            continue
        if traced and (gradient := gradient_of(*traced)):
            outcomes[index] = judge(name, gradient, traced[1], resize=True)
    return outcomes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="also list the refusals")
    options = start(parser)
    warm_up()
    gc.freeze()  # A child that collects would copy all of its parent's pages.
    samples: Counter[str] = Counter()
    whole: Counter[bool] = Counter()
    for name in options.entries:
        try:
            outcomes = apart(try_entry, name)
        except BrokenProcessPool:
            outcomes = {-1: ("crashes", "the process ends")}
        samples.update(outcome for outcome, _ in outcomes.values())
        gaps = {found: index for index, found in outcomes.items() if found[0] != PASSED}
        whole[not gaps] += bool(outcomes)
        for (outcome, reason), index in gaps.items():
            if options.verbose or outcome != "refused":
                print(f"{name}, sample {index}: {outcome}, {reason}", flush=True)
    print(f"{whole[True]} of {whole.total()} entries pass whole; samples:", dict(samples))
    return int(not samples or bool(samples.keys() - {PASSED, "refused"}))


if __name__ == "__main__":
    sys.exit(main())
