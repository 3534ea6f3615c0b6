"""Export each case of a folder, and hold the file against its model in OpenVINO.

A case is NAME.pt beside NAME.json, whose "inputs" map each name to a spec such as "f32[B,3,H,W]",
and whose "sizes" list the settings to run at. It needs the package openvino.
"""

import argparse
import io
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import openvino
import torch
from torch.utils import _pytree as pytree

import shapeprop

DTYPES = {"f32": torch.float32, "i64": torch.int64, "bool": torch.bool}
TOLERANCE = 1e-3


def make_input(name: str, spec: str, sizes: dict[str, int]) -> torch.Tensor:
    """Integers are small tokens, or a mask that keeps the first token."""
    dtype, _, dims = spec.rstrip("]").partition("[")
    shape = [sizes[dim] if dim in sizes else int(dim) for dim in dims.replace(",", " ").split()]
    if DTYPES[dtype].is_floating_point:
        return torch.randn(shape)
    if "mask" in name:
        return torch.randint(2, shape).index_fill(-1, torch.tensor(0), 1).to(DTYPES[dtype])
    return torch.randint(2, 50, shape).to(DTYPES[dtype])


def check_case(core: openvino.Core, path: Path) -> None:
    case = json.loads(path.read_text())
    model, file = torch.jit.load(path.with_suffix(".pt")), io.BytesIO()
    specs = case["inputs"]
    shapeprop.export_specs(model, list(specs.values()), file, input_names=list(specs))
    # On some processors it would compute in bfloat16.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": torch.get_num_threads()}
    compiled = core.compile_model(core.read_model(file.getvalue()), "CPU", settings)
    taken = {name for port in compiled.inputs for name in port.names}
    for sizes in case["sizes"]:
        torch.manual_seed(0)
        inputs = {name: make_input(name, spec, sizes) for name, spec in specs.items()}
        found = compiled({name: inputs[name].numpy() for name in taken & inputs.keys()}).to_tuple()
        with torch.no_grad(), torch.jit.optimized_execution(False):
            leaves = pytree.tree_leaves(model(*inputs.values()))
        wanted = [np.asarray(leaf) for leaf in leaves if leaf is not None]
        for want, got in zip(wanted, found, strict=True):
            scale = float(np.abs(want.astype(np.float64)).max(initial=0))
            if want.shape != got.shape or not np.allclose(got, want, TOLERANCE, TOLERANCE * scale):
                raise ValueError(f"the results differ at {sizes}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--only", nargs="+", metavar="NAME")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    paths = [path for folder in args.folders for path in sorted(folder.glob("*.json"))]
    paths = [path for path in paths if not args.only or path.stem in args.only]
    core, passed = openvino.Core(), 0
    for path in paths:
        try:
            check_case(core, path)
        except (RuntimeError, ValueError) as error:
            print(f"{path.stem}: {' '.join(str(error).split())[-400:]}", flush=True)
        else:
            passed += 1
    print(f"{passed} of {len(paths)} files run right in OpenVINO {openvino.__version__}")
    return 0 if paths and passed == len(paths) else 1


if __name__ == "__main__":
    sys.exit(main())
