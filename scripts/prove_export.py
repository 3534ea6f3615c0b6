"""Export the samples of PyTorch's OpInfo database, and hold each file against its operator.

Every dim above 1 is dynamic. An operator may be refused; a file that computes something else, or
that ONNX Runtime rejects, is a fault.
"""

import argparse
import importlib
import io
import re
import sys
from collections import Counter
from concurrent.futures.process import BrokenProcessPool

import torch
from opinfo_runs import apart, opinfo, start

import shapeprop

#: Their results are random or not initialised.
UNREPEATABLE = re.compile(
    r"empty|rand|normal$|normal\.|bernoulli|multinomial|dropout|uniform|rrelu"
)
#: Repeating a sample to reach other sizes makes ties, and undoes its order.
DEPEND_ON_ORDER = {"topk", "kthvalue", "bucketize", "searchsorted"}
SPARE_SIZES = 4


def outcome(
    function: torch.jit.ScriptFunction,
    tensors: list[torch.Tensor],
    options: argparse.Namespace,
    resized: bool,
) -> tuple[str, str]:
    dims = [[f"n{size}" if size > 1 else str(size) for size in tensor.shape] for tensor in tensors]
    specs = [f"{t.dtype}[{','.join(names)}]" for t, names in zip(tensors, dims, strict=True)]
    ranges = {f"n{n}": (1, n + SPARE_SIZES) for t in tensors for n in t.shape if n > 1}
    if options.empty and (first := dims[0][0]) in ranges:
        ranges[first] = (0, ranges[first][1])
    file = io.BytesIO()
    try:
        summary = shapeprop.export_specs(
            function, specs, file, ranges=ranges, opset_version=options.opset
        )
    except shapeprop.Error as error:
        return "refused", str(error)
    example = {f"arr_{index}": tensor.detach().numpy() for index, tensor in enumerate(tensors)}
    checked = shapeprop.verify(function, file.getvalue(), summary, example=example, atol=1e-4)
    runs = [r for r in checked.runs if resized or all(s == f"n{n}" for s, n in r.sizes.items())]
    if failed := [f"{specs} at {r.sizes}: {r.detail}" for r in runs if r.status == "failed"]:
        return "FAULT", failed[0]
    return "passed" if any(run.status == "passed" for run in runs) else "inconclusive", ""


def prove(name: str, options: argparse.Namespace) -> dict[str, str]:
    """A note for each kind of outcome among the entry's samples."""
    entry, dtype, notes = opinfo.ENTRIES[name], getattr(torch, options.dtype), {}
    torch.manual_seed(0)
    samples = (
        list(entry.sample_inputs("cpu", dtype)) if dtype in entry.supported_dtypes("cpu") else []
    )
    for sample in samples[:: max(len(samples) // options.samples, 1)]:
        if sample.kwargs.get("dropout_p"):
            continue
        traced = opinfo.traced_sample(entry, sample, lambda tensor: tensor)
        # Sizes of 0, and tensors of rank 0, have corner cases that exporters do not follow.
        if traced and traced[1] and traced[1][0].dim() and all(t.numel() for t in traced[1]):
            kind, note = outcome(traced[0], traced[1], options, name not in DEPEND_ON_ORDER)
            notes.setdefault(kind, f"given {opinfo.settings_of(sample)}: {note}")
    return notes


def prove_apart(name: str, options: argparse.Namespace) -> dict[str, str]:
    try:
        notes: dict[str, str] = apart(prove, name, options)
    except BrokenProcessPool:
        return {"crashed": ""}
    except Exception as error:  # One entry's failure is a result.
        return {"FAULT": f"{type(error).__name__}: {error}"}
    return notes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", default="float32", choices=["float32", "int64", "bool"])
    parser.add_argument("--samples", type=int, default=8, help="about so many of each entry")
    parser.add_argument("--opset", type=int, default=18)
    parser.add_argument("--empty", action="store_true", help="let the first dim be 0")
    parser.add_argument("--verbose", action="store_true", help="also list the refusals")
    options = start(parser)
    # Imported once here, so that no child has to.
    importlib.import_module("onnxruntime")
    importlib.import_module("shapeprop.exporting.seam")

    total: Counter[str] = Counter()
    for name in options.entries:
        if UNREPEATABLE.search(name):
            continue
        notes = prove_apart(name, options)
        worst = next(
            (
                kind
                for kind in ("FAULT", "crashed", "refused", "passed", "inconclusive")
                if kind in notes
            ),
            None,
        )
        total.update([worst] if worst else [])
        if worst in ("FAULT", "crashed") or (options.verbose and worst == "refused"):
            print(f"{name}: {worst} {' '.join(notes[worst].split())[:400]}", flush=True)
    print(*(f"{kind}={count}" for kind, count in total.most_common()))
    return int(total["FAULT"] > 0)


if __name__ == "__main__":
    sys.exit(main())
