"""Write a first corpus for each fuzzer: python scripts/checks/make_fuzz_seeds.py FOLDER"""

import sys
from collections.abc import Iterator
from pathlib import Path

import onnx.parser
from check_onnx_node_tests import FOLDER, prepare

MAX_MODEL_BYTES = 3000

EXPRESSIONS = [
    "(H + 31)//32*32 - H % 7",
    "Min(512, T, 2*a) + Max(a*b, -1)//B",
    "floor(H/2 + 1/2) + ceiling(W/3) + Mod(H, W) + FloorDiv(a, -3)**2",
    "9223372036854775807 - (a % b)*4611686018427387904",
    "H % 32 == 0 and not (1 <= a < W or b != 2*H) or False",
]

SPECS = [
    "f32[B,3,H,W]\n!H % 32 == 0 and W//2 == H\n!B*H <= 1024 or W != 4",
    "x: torch.float16( batch size, batch-size, ?, -1, 'a b' )\nn=int\n!n < batch_size",
    "x:1x3x224x224\nn=T-1\nscale=0.5\nflag:bool\nmask=None",
    "list:[long[B,P+T], (B, Min(T, 4))]\npair:(bool[B,(T + 1)//2], 3)\n!P == 2*T",
    "dict:{'ids': i64[B,T], \"mask\": u8[B,T*T]}\n{a: [1, 2.5, True, float]}",
]

# What no node test has: a local function, a loop that grows, and a domain from an earlier run.
MODEL = """
<ir_version: 10, opset_import: ["": 18, "local": 1],
 metadata_props: ["shapeprop.ranges": "{\\"B\\": [0, 9]}",
                  "shapeprop.assumptions": "[\\"T > 1\\"]"]>
main (float[B,T] x) => (float[] y) <int64[2] flat = {0, -1}> {
  s = Shape<start = 1>(x) t = Squeeze(s) joined = local.Twice<along = 1>(x)
  y = Loop(t, , joined) <body = step (int64 i, bool go, float[] old) => (bool on, float[] new) {
    on = Less(i, t) grown = Concat<axis = 1>(old, x) new = Reshape(grown, flat) }> }
<domain: "local", opset_import: ["": 18]>
Twice <along> (a) => (b) { b = Concat<axis: int = @along>(a, a) }
"""


def models() -> Iterator[bytes]:
    yield onnx.parser.parse_model(MODEL).SerializeToString()
    for number, path in enumerate(sorted(FOLDER.iterdir())):
        model, _, _ = prepare(path, symbolic=number % 4 != 0)
        if model.ByteSize() <= MAX_MODEL_BYTES:
            yield model.SerializeToString()


def main() -> None:
    corpora = {
        "expr": map(str.encode, EXPRESSIONS),
        "spec": map(str.encode, SPECS),
        "onnx": models(),
    }
    for name, seeds in corpora.items():
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / f"seed{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
