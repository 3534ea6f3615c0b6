"""Write least_opsets.tsv: for each operator, the least opset at which a call of it exports.

The call is a sample of OpInfo or of the tests, or else is made up from the operator's schemas.
"""

import argparse
import io
from collections.abc import Iterator
from pathlib import Path

import torch
from export_trials import chosen_samples, spec_of
from list_operators import plain
from opinfo_runs import opinfo, oracle, start
from schema_calls import calls_of

import shapeprop
from rules.test_operators import EXACT, SOUND
from shapeprop import _rules

OPSETS = range(9, 25)
TABLE = Path(__file__).with_name("least_opsets.tsv")


def least_opset(function: torch.jit.ScriptFunction, tensors: list[torch.Tensor]) -> int | None:
    def exports(opset: int) -> bool:
        try:
            specs = list(map(spec_of, tensors))
            shapeprop.export_specs(function, specs, io.BytesIO(), opset_version=opset)
        except shapeprop.Error:
            return False
        return True

    if exports(OPSETS[0]):
        return OPSETS[0]
    return next(filter(exports, OPSETS[1:])) if exports(OPSETS[-1]) else None


def traced_samples(
    entries: list[str],
) -> Iterator[tuple[torch.jit.ScriptFunction, list[torch.Tensor]]]:
    for function, *tensors in (EXACT | SOUND).values():
        yield oracle.trace(function, tensors), tensors
    for name in entries:
        entry = opinfo.ENTRIES[name]
        dtypes = entry.supported_dtypes("cpu")
        dtype = next((d for d in ("float32", "int64") if getattr(torch, d) in dtypes), None)
        samples = (
            [s for _, kind, s in chosen_samples(entry, dtype) if kind == "plain"] if dtype else []
        )
        for sample in samples[len(samples) // 2 :][:1]:
            if traced := opinfo.traced_sample(entry, sample, lambda tensor: tensor):
                yield traced


def main() -> None:
    least: dict[str, int] = {}
    for function, tensors in traced_samples(
        start(argparse.ArgumentParser(description=__doc__)).entries
    ):
        if opset := least_opset(function, tensors):
            for node in function.graph.nodes():
                operator = node.kind().removeprefix("aten::")
                least[operator] = min(opset, least.get(operator, opset))
    for operator in plain(_rules.tensor_rule_names()) - least.keys():
        calls = [call.compiled() for call in calls_of(operator, 6)]
        if opsets := list(filter(None, (least_opset(*call) for call in calls))):
            least[operator] = min(opsets)
    TABLE.write_text("".join(f"{name}\t{least[name]}\n" for name in sorted(least)))


if __name__ == "__main__":
    main()
