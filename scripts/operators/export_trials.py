"""Exports the samples of one OpInfo entry, and holds each file against the real operator.

It uses only the public `export_specs`, so it judges any way of writing the file.
"""

import ctypes
import io
import multiprocessing
import re
import signal
from collections.abc import Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple

import onnxruntime
import torch
from opinfo_runs import apart, opinfo, oracle
from torch.utils._pytree import tree_leaves

import shapeprop

OPSET = 18
#: How many samples of each kind are tried, by dtype.
QUOTAS = {
    "float32": {"plain": 12, "0-d": 3, "empty": 3},
    "int64": {"plain": 5, "0-d": 2, "empty": 2},
    "bool": {"plain": 5, "0-d": 2, "empty": 2},
    "float16": {"plain": 5, "0-d": 2, "empty": 2},
}
PASSED = "passed"
#: Relative to each element, and to the typical one.
TOLERANCES = {torch.float16: 2e-2, torch.float32: 1e-3, torch.float64: 1e-3}
#: Their elements are not initialised.
UNINITIALISED = re.compile(r"empty")
#: NumPy, through which ONNX Runtime gives its results, lacks this dtype.
UNREADABLE = "bfloat16"
#: They may give any index among equal elements, so their samples get no equal ones.
BREAK_TIES = re.compile(r"topk|kthvalue|median|^mode")
#: Repeating elements to reach other sizes undoes the order that they need.
NEED_ORDER = re.compile(r"bucketize|searchsorted|embedding_bag")
#: Repeating rows makes a matrix singular, and then its factors are not unique.
NEED_FULL_RANK = re.compile(
    r"geqrf|qr$|\blu($|_factor)|svd$|eigh$|cond$|pinverse|^logdet|(inv|solve|cholesky)_ex"
)
SECONDS_PER_SAMPLE = 60


class Case(NamedTuple):
    entry: str
    dtype: str
    #: Its position among the entry's samples of that dtype.
    sample: int


class Result(NamedTuple):
    #: "plain", "0-d" or "empty"
    kind: str
    #: "passed", "refused", "raises", "unloadable", "fails", "differs" or "crashes"
    outcome: str
    reason: str = ""


class _Progress(ctypes.Structure):
    """Where a child process is, for its parent to read after a crash."""

    _fields_ = (
        ("dtype", ctypes.c_char * 16),
        ("kind", ctypes.c_char * 16),
        ("sample", ctypes.c_int),
        ("in_torch", ctypes.c_bool),
    )


_progress = multiprocessing.RawValue(_Progress)


def kind_of(tensors: Sequence[torch.Tensor]) -> str:
    if any(tensor.numel() == 0 for tensor in tensors):
        return "empty"
    return "0-d" if tensors and tensors[0].dim() == 0 else "plain"


def chosen_samples(entry: Any, dtype: str) -> Iterator[tuple[int, str, Any]]:
    """The quota of each kind, evenly spread, and ending with the last, which has most options."""
    torch.manual_seed(0)
    by_kind: dict[str, list[tuple[int, Any]]] = {kind: [] for kind in QUOTAS[dtype]}
    for index, sample in enumerate(entry.sample_inputs("cpu", getattr(torch, dtype))):
        by_kind[kind_of(opinfo.split_tensors(sample)[0])].append((index, sample))
    for kind, samples in by_kind.items():
        count = min(QUOTAS[dtype][kind], len(samples))
        for step in range(1, count + 1):
            index, sample = samples[step * len(samples) // count - 1]
            yield index, kind, sample


def spec_of(tensor: torch.Tensor) -> str:
    """Dims of one size share a symbol. A dim of 1 stays, since it may be broadcast."""
    return oracle.spec(tensor, [size if size == 1 else f"n{size}" for size in tensor.shape])


def resizings(tensors: Sequence[torch.Tensor]) -> list[dict[int, int]]:
    """New sizes for old: all larger, all smaller, and the first dynamic one alone at 1 or more."""
    sizes = [size for tensor in tensors for size in tensor.shape if size != 1]
    if not sizes:
        return []
    larger, smaller = {n: n + 3 for n in sizes}, {n: max(n - 1, 0) for n in sizes}
    return [larger, smaller, {sizes[0]: 1}, {sizes[0]: 2 * sizes[0] + 2}]


def without_ties(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.dtype == torch.bool:
        return tensor
    return (torch.randperm(tensor.numel()) - tensor.numel() // 2).view_as(tensor).to(tensor.dtype)


def of_full_rank(matrix: torch.Tensor) -> torch.Tensor:
    """Also positive definite, if it is square."""
    noise = torch.randn_like(matrix)
    rows, columns = matrix.shape[-2:]
    return noise @ noise.mT + torch.eye(rows) if rows == columns else noise


def run_in_torch(function: Any, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    _progress.in_torch = True
    try:
        results, _ = oracle.run(function, tensors)
    finally:
        _progress.in_torch = False
    return [
        torch.view_as_real(each.resolve_conj()) if each.is_complex() else each for each in results
    ]


def difference(got: torch.Tensor, wanted: torch.Tensor, with_values: bool) -> str | None:
    if got.dtype != wanted.dtype:
        return f"{got.dtype} for {wanted.dtype}"
    if got.shape != wanted.shape:
        return "another shape"
    if not with_values or wanted.numel() == 0:
        return None
    if tolerance := TOLERANCES.get(wanted.dtype):
        got, wanted = got.double(), wanted.double()
        typical = wanted.nan_to_num(0, 0, 0).abs().median().item()
        close = torch.isclose(got, wanted, tolerance, tolerance * max(typical, 0.1), equal_nan=True)
    else:
        close = got == wanted
    return None if close.all() else "other values"


def brief(error: Exception) -> str:
    """The cause, without places, names of values, sizes and advice."""
    text = " ".join(str(error).split())
    for noise, replacement in (
        (r"^cannot export (\S+).*?: ", r"\1: "),
        (r" To go on, .*", ""),
        (r"Exporting the operator \S+ to ONNX opset version \d+ is not supported.*", "no lowering"),
        (r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", ""),
        (r"Non-zero status code returned while running (\w+) node.*?Status Message:", r"\1:"),
        (r"\S+\.(cc|h|cpp):\d+ .*?\)( const)?( \[with .*?\])? ", ""),
        (r"This is an invalid model\. | node with name .*| in node \(.*?\)", ""),
        (r"^Node \S+ Op |\[ShapeInferenceError\] ", ""),
        (r"\S*/\S+", "_"),
    ):
        text = re.sub(noise, replacement, text)
    return text[:140].rstrip(". ")


def session_of(file: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def judge(
    name: str,
    function: Any,
    tensors: list[torch.Tensor],
    resize: bool,
    opset: int = OPSET,
    is_static: bool = False,
) -> tuple[str, str]:
    """The outcome of one sample, and its reason."""
    names, file = [f"x{index}" for index in range(len(tensors))], io.BytesIO()
    ranges = {"n0": (0, oracle.SIZE_LIMIT)} if kind_of(tensors) == "empty" and not is_static else {}
    specs = [oracle.spec(t, t.shape) if is_static else spec_of(t) for t in tensors]
    try:
        shapeprop.export_specs(
            function, specs, file, ranges=ranges, input_names=names, opset_version=opset
        )
    except shapeprop.Error as error:
        return "refused", brief(error)
    except Exception as error:
        return "raises", f"{type(error).__name__}: {brief(error)}"
    try:
        session = session_of(file.getvalue())
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        return "unloadable", brief(error)

    others = resizings(tensors) if resize and not NEED_ORDER.search(name) else []
    for sizes in [{}, *others]:
        where = " at other sizes" if sizes else ""
        operands = [oracle.resized(t, [sizes.get(n, n) for n in t.shape]) for t in tensors]
        if BREAK_TIES.search(name):
            operands[0] = without_ties(operands[0])
        if sizes and NEED_FULL_RANK.search(name):
            operands[0] = of_full_rank(operands[0])
        state = torch.get_rng_state()
        try:
            wanted = run_in_torch(function, operands)
        except (RuntimeError, IndexError, torch.jit.Error):
            if not sizes:
                raise
            continue  # These sizes do not suit the sample.
        repeatable = torch.equal(state, torch.get_rng_state()) and not UNINITIALISED.search(name)
        feed = {port.name: operands[names.index(port.name)] for port in session.get_inputs()}
        try:
            got = tree_leaves(session.run(None, {key: t.numpy() for key, t in feed.items()}))
        except Exception as error:
            return "fails", brief(error) + where
        if len(got) != len(wanted):
            return "differs", f"another count of results{where}"
        for array, result in zip(got, wanted, strict=True):
            if found := difference(torch.tensor(array), result, repeatable):
                return "differs", found + where
    return PASSED, ""


def _try_entry(
    name: str, dtypes: Sequence[str], crashed: dict[Case, Result], fragile: set[Case]
) -> dict[Case, Result]:
    entry, results = opinfo.ENTRIES[name], dict(crashed)
    for dtype in dtypes:
        if name == UNREADABLE or getattr(torch, dtype) not in entry.supported_dtypes("cpu"):
            continue
        for index, kind, sample in chosen_samples(entry, dtype):
            if (case := Case(name, dtype, index)) in crashed:
                continue
            _progress.dtype, _progress.kind, _progress.sample = dtype.encode(), kind.encode(), index
            signal.alarm(SECONDS_PER_SAMPLE)
            torch.manual_seed(index)
            if traced := opinfo.traced_sample(entry, sample, lambda tensor: tensor):
                results[case] = Result(kind, *judge(name, *traced, resize=case not in fragile))
    return results


def try_entry(name: str, dtypes: Sequence[str]) -> dict[Case, Result]:
    """The result of each chosen sample that can be traced. A crash costs only its own sample."""
    crashed: dict[Case, Result] = {}
    # Some of torch's own kernels crash on sizes that they do not check.
    fragile: set[Case] = set()
    while True:
        _progress.sample, _progress.in_torch = -1, False
        try:
            return apart(_try_entry, name, dtypes, crashed, fragile)
        except BrokenProcessPool:
            case = Case(name, _progress.dtype.decode(), _progress.sample)
            if case.sample < 0:
                raise
            if _progress.in_torch and case not in fragile:
                fragile.add(case)
            else:
                crashed[case] = Result(_progress.kind.decode(), "crashes", "the process ends")


def warm_up() -> None:
    """Pays for imports and first calls once, and not in each child process."""
    _try_entry("nn.functional.group_norm", ["float32"], {}, set())
    signal.alarm(0)
