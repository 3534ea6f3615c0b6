"""Write least_opsets.tsv: for each operator, the least opset at which an OpInfo sample exports."""

import argparse
import io
from pathlib import Path

import torch
from export_trials import chosen_samples, spec_of
from opinfo_runs import opinfo, start

import shapeprop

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


def main() -> None:
    least: dict[str, int] = {}
    for name in start(argparse.ArgumentParser(description=__doc__)).entries:
        entry = opinfo.ENTRIES[name]
        dtypes = entry.supported_dtypes("cpu")
        dtype = next((d for d in ("float32", "int64") if getattr(torch, d) in dtypes), None)
        samples = (
            [s for _, kind, s in chosen_samples(entry, dtype) if kind == "plain"] if dtype else []
        )
        for sample in samples[len(samples) // 2 :][:1]:
            traced = opinfo.traced_sample(entry, sample, lambda tensor: tensor)
            if traced and (opset := least_opset(*traced)):
                for node in traced[0].graph.nodes():
                    operator = node.kind().removeprefix("aten::")
                    least[operator] = min(opset, least.get(operator, opset))
    TABLE.write_text("".join(f"{name}\t{least[name]}\n" for name in sorted(least)))


if __name__ == "__main__":
    main()
