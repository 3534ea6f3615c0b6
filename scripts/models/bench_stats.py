"""Time `shapeprop stats` on a folder of small traced models: bench_stats.py [COUNT]"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn


def archives() -> list[bytes]:
    cases = [
        (nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU()), (1, 3, 32, 32)),
        (nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 4)), (2, 16)),
        (nn.TransformerEncoderLayer(16, 2, 32), (5, 2, 16)),
        (nn.LSTM(8, 8), (5, 2, 8)),
    ]
    return [
        torch.jit.trace(model.eval(), torch.ones(shape), check_trace=False).save_to_buffer()
        for model, shape in cases
    ]


def main(count: int) -> None:
    models = archives()
    with tempfile.TemporaryDirectory() as folder:
        for index in range(count):
            Path(folder, f"{index}.pt").write_bytes(models[index % len(models)])
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-m", "shapeprop", "stats", folder, "-j", "2"])
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    print(
        f"{count} files: {seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"largest process {usage.ru_maxrss // 1024} MB"
    )
    sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2500)
