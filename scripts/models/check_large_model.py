"""Take a model with over 2 GB of weights through infer, export and annotate. Linux only.

It prints the time and the peak memory of each command, and compares the annotated file with the
model. It needs 10 GB of memory and 8 GB of disk.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch

WIDTH, LAYERS = 8192, 9


def run(title: str, *arguments: str | Path) -> None:
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{title} failed"
    print(
        f"| {title} | {time.perf_counter() - start:.1f} s | {usage.ru_maxrss / 2**10:,.0f} MB |",
        flush=True,
    )


def check(folder: Path) -> None:
    saved, exported, copy = folder / "model.pt", folder / "model.onnx", folder / "copy/model.onnx"
    copy.parent.mkdir()
    # A child starts from its parent's peak memory, so even the model is built in one.
    layers = f"torch.nn.Sequential(*(torch.nn.Linear({WIDTH}, {WIDTH}) for _ in range({LAYERS})))"
    print("| Step | Time | Peak memory |\n|---|---|---|")
    run("Building it", "-c", f"import torch; torch.jit.script({layers}).save({str(saved)!r})")
    run("`import torch`", "-c", "import torch")
    run("`torch.jit.load`", "-c", f"import torch; torch.jit.load({str(saved)!r})")
    spec = f"--input=f32[B,T,{WIDTH}]"
    run("`infer`", "-m", "shapeprop", "infer", saved, spec)
    run("`export`", "-m", "shapeprop", "export", saved, exported, spec)
    run("`export --verify`", "-m", "shapeprop", "export", saved, exported, spec, "--verify")
    run("`annotate` in place", "-m", "shapeprop", "annotate", exported, exported)
    run("`annotate` to another folder", "-m", "shapeprop", "annotate", exported, copy)

    assert Path(f"{copy}.data").stat().st_size > 2**31
    onnx.checker.check_model(copy, full_check=True)
    model, session = torch.jit.load(saved), onnxruntime.InferenceSession(copy)
    assert session.get_outputs()[0].shape == ["B", "T", WIDTH]
    x = torch.randn(2, 3, WIDTH)
    (got,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    np.testing.assert_allclose(got, model(x).detach(), rtol=1e-3, atol=1e-5)
    print("The annotated copy matches the model.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        check(Path(temporary))
