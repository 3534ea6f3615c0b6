"""Time `annotate` beside its peers on one file: scripts/run python scripts/time_annotate.py FILE"""

import sys
import timeit
from collections.abc import Callable

import onnx
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

import shapeprop


def best(job: Callable[[], object], runs: int) -> float:
    return min(timeit.repeat(job, number=1, repeat=runs))


def main(path: str) -> None:
    model = onnx.load(path)
    ours = best(lambda: shapeprop.annotate(model), 9)
    print(f"{len(model.graph.node)} nodes\n{ours:8.3f} s  annotate")
    others = {
        "annotate(simplify=True)": best(lambda: shapeprop.annotate(model, simplify=True), 9),
        "protobuf round trip": best(lambda: onnx.load_from_string(model.SerializeToString()), 9),
        "onnx.shape_inference": best(
            lambda: onnx.shape_inference.infer_shapes(model, data_prop=True), 5
        ),
        "ONNX Runtime's tool": best(
            lambda: SymbolicShapeInference.infer_shapes(model, auto_merge=True), 2
        ),
    }
    for name, seconds in others.items():
        print(f"{seconds:8.3f} s  {name}, {seconds / ours:.1f}x")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
