"""Holds the analysis of one TorchScript function against running it, at many sizes."""

import ast
import functools
import json
import random
from dataclasses import dataclass, field

import torch
from torch.utils._pytree import tree_leaves

import shapeprop
from shapeprop import _rules

SIZE_LIMIT = 2**24
# The operators whose result's size can depend on the elements of an operand.
DATA_DEPENDENT = {
    f"aten::{name}"
    for name in (
        *("nonzero", "nonzero_numpy", "argwhere", "masked_select", "index", "bincount", "one_hot"),
        *("_unique2", "unique_dim", "unique_consecutive", "repeat_interleave"),
        *("narrow", "tensor_split", "_pack_padded_sequence", "_pad_packed_sequence"),
    )
} | {"torchvision::nms"}


@dataclass
class Verdict:
    """`faults` are wrong facts and rejected valid sizes. The other lists only cost precision."""

    faults: list[str] = field(default_factory=list)
    inexact: list[str] = field(default_factory=list)
    accepted_in_vain: list[str] = field(default_factory=list)
    runs: int = 0


def packed(tensor):
    """A copy with the default strides, which is what a spec describes."""
    return torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())


def resized(tensor, shape):
    """Repeats or drops elements along each dim, so that indices and labels stay plausible."""
    if tensor.numel() == 0:
        return torch.zeros(shape, dtype=tensor.dtype)
    for axis, size in enumerate(shape):
        tensor = tensor.index_select(axis, torch.arange(size) % tensor.shape[axis])
    return packed(tensor)


def other_shapes(shapes, draw):
    """Changes one dim, or every dim of one size, or all of them, keeping equal sizes equal."""
    sizes = sorted({size for shape in shapes for size in shape})

    def other(size):
        return draw.choice([0, 1, 1, 2, 3, max(size - 1, 0), size + 1, size + 2, 2 * size])

    kind = draw.choice(["dim", "dim", "size", "size", "all"])
    if kind == "dim":
        changed = [list(shape) for shape in shapes]
        shape = draw.choice([shape for shape in changed if shape])
        axis = draw.randrange(len(shape))
        shape[axis] = other(shape[axis])
        return changed
    images = {size: other(size) for size in (sizes if kind == "all" else [draw.choice(sizes)])}
    return [[images.get(size, size) for size in shape] for shape in shapes]


def symbols_of(tensors):
    return {
        f"S{i}_{axis}": size for i, t in enumerate(tensors) for axis, size in enumerate(t.shape)
    }


def spec(tensor, dims):
    return f"{str(tensor.dtype).removeprefix('torch.')}[{','.join(map(str, dims))}]"


def static_specs(tensors):
    return [spec(tensor, tensor.shape) for tensor in tensors]


def symbolic_specs(tensors):
    return [spec(t, [f"S{i}_{axis}" for axis in range(t.dim())]) for i, t in enumerate(tensors)]


@functools.cache
def _compiled(expression):
    return compile(ast.parse(expression, mode="eval"), "<dim>", "eval")


def evaluate(dim, sizes):
    """None if the dim has a symbol whose value is not given."""
    if not isinstance(dim, str):
        return dim
    try:
        return eval(_compiled(dim), {"__builtins__": {}, "Min": min, "Max": max}, sizes)
    except NameError:
        return None


class Claims:
    """One analysis of a function, ready to be compared with any run of it."""

    def __init__(self, function, specs, may_be_empty=()):
        ranges = dict.fromkeys(may_be_empty, (0, SIZE_LIMIT))
        self.label = f"{'symbolic' if 'S' in str(specs) else 'static'}, {len(ranges)} sizes from 0"
        self.analysis, self.outputs, self.symbols, self.error = None, [], {}, None
        try:
            self.analysis = shapeprop.analyze(function, specs, ranges=ranges)
        except shapeprop.ModelError as error:
            self.error = str(error)
            return
        report = json.loads(self.analysis.to_json())
        self.outputs, self.symbols = report["outputs"], report["symbols"]
        defined = self.analysis.definitions
        for claim in self.outputs:
            if (tensor := claim.get("element", claim)).get("shape"):
                tensor["shape"] = [defined.get(dim, dim) for dim in tensor["shape"]]

    def accepts(self, sizes):
        return self.analysis is not None and self.analysis.accepts(**sizes)

    def faults(self, sizes, results):
        if self.accepts(sizes) is False:
            yield f"rejected: {self.error or [str(each) for each in self.analysis.constraints]}"
            return
        sizes = dict(sizes)
        for claim, result in self._paired(results):
            if not isinstance(result, torch.Tensor):
                if evaluate(claim.get("value"), sizes) not in (None, result):
                    yield f"claimed {claim} for {result}"
            elif not all(self._holds(claim, result, sizes)):
                yield f"claimed {claim} for {spec(result, result.shape)} {result.stride()}"

    def is_exact(self, sizes, data_dependent):
        return self.analysis is not None and all(
            claim["kind"] == "tensor"
            and claim["dtype"] is not None
            and claim["shape"] is not None
            and (data_dependent or all(evaluate(dim, sizes) is not None for dim in claim["shape"]))
            for claim in self.outputs
        )

    def _paired(self, results):
        if len(self.outputs) == 1 and self.outputs[0]["kind"] == "list":
            assert self.outputs[0].get("items") is None
            return [(self.outputs[0]["element"], result) for result in results]
        return zip(self.outputs, results, strict=True)

    def _matches(self, dim, size, sizes):
        """Gives a new symbol its value, which its other uses must then agree with."""
        entry = self.symbols.get(dim)
        if entry is None or dim in sizes:
            return evaluate(dim, sizes) in (None, size)
        if not entry.get("varies"):
            sizes[dim] = size
        limits = [entry["max"], evaluate(entry.get("limit"), sizes)]
        return (entry["min"] is None or entry["min"] <= size) and all(
            limit is None or size <= limit for limit in limits
        )

    def _holds(self, claim, tensor, sizes):
        if claim["kind"] != "tensor":
            yield claim["kind"] == "unknown"
            return
        yield claim["dtype"] is None or getattr(torch, claim["dtype"]) == tensor.dtype
        if claim["shape"] is not None:
            yield len(claim["shape"]) == tensor.dim()
            yield from map(self._matches, claim["shape"], tensor.shape, [sizes] * tensor.dim())
        if tensor.numel() == 0:
            return

        def agrees(claimed, real):
            return claimed is None or all(
                evaluate(each, sizes) in (None, value)
                for each, value in zip(claimed, real(), strict=True)
            )

        yield agrees(claim.get("contents"), lambda: tensor.flatten().tolist())
        yield agrees(claim.get("extremes"), lambda: [int(tensor.min()), int(tensor.max())])
        layout = claim.get("layout", {})
        yield agrees(layout.get("strides"), tensor.stride)
        yield agrees([layout.get("offset")], lambda: [tensor.storage_offset()])
        yield not layout.get("contiguous") or tensor.is_contiguous()
        yield not layout.get("fills_storage") or tensor.untyped_storage().nbytes() == tensor.nbytes


def run(function, tensors):
    """The function's flattened results, and the operands that it ran on."""
    operands = [packed(tensor) for tensor in tensors]
    with torch.jit.optimized_execution(False):
        results = tree_leaves(function(*operands))
    return [result for result in results if result is not None], operands


def declares_aliasing(graph):
    """Whether a chain of operators that are known to alias leads from an input to an output."""
    aliases = set(graph.inputs())
    for node in graph.nodes():
        schema = node.schema()
        passes_on = (
            schema == "(no schema)"
            or _rules.aliases_unannotated(node.kind())
            or any(result.alias_info for result in torch._C.parse_schema(schema).returns)
        )
        if passes_on and aliases.intersection(node.inputs()):
            aliases.update(node.outputs())
    return bool(aliases.intersection(graph.outputs()))


def shares_storage(results, operands):
    def storages(values):
        tensors = [value for value in values if isinstance(value, torch.Tensor)]
        return {tensor.untyped_storage().data_ptr() for tensor in tensors if tensor.numel() > 0}

    return bool(storages(results) & storages(operands))


def judge(function, tensors, *, variants=8, seed=0):
    """Analyses with static dims, with symbolic ones, and with symbolic ones that may be 0."""
    verdict, draw = Verdict(), random.Random(seed)
    own_sizes = symbols_of(tensors)
    empty = {name for name, size in own_sizes.items() if size == 0}
    static = Claims(function, static_specs(tensors))
    symbolic = Claims(function, symbolic_specs(tensors), empty)
    from_zero = Claims(function, symbolic_specs(tensors), own_sizes)

    def compare(claims, sizes, inputs, results):
        where = f"at {static_specs(inputs)} ({claims.label})"
        verdict.faults += [f"{fault} {where}" for fault in claims.faults(sizes, results)]

    def check(inputs):
        sizes = symbols_of(inputs)
        in_range = all(size > 0 or name in empty for name, size in sizes.items())
        try:
            results, operands = run(function, inputs)
        except (RuntimeError, IndexError, ValueError, torch.jit.Error) as error:
            if from_zero.accepts(sizes):
                reason = str(error).strip().splitlines()[-1]
                verdict.accepted_in_vain.append(f"{reason} at {static_specs(inputs)}")
            return None
        verdict.runs += 1
        for claims in (symbolic, from_zero) if in_range else (from_zero,):
            compare(claims, sizes, inputs, results)
        if shares_storage(results, operands) and not declares_aliasing(function.graph):
            verdict.faults.append(f"an undeclared alias at {static_specs(inputs)}")
        return results

    results = check(tensors)
    assert results is not None, "the function must run on its own example"
    compare(static, {}, tensors, results)
    data_dependent = any(node.kind() in DATA_DEPENDENT for node in function.graph.nodes())
    if not symbolic.is_exact(own_sizes, data_dependent):
        missing = symbolic.analysis and [each.op for each in symbolic.analysis.missing_rules]
        claimed = [(claim.get("dtype"), claim.get("shape")) for claim in symbolic.outputs]
        verdict.inexact.append(f"{missing or claimed} at {static_specs(tensors)}")
    for _ in range(variants if own_sizes else 0):
        shapes = other_shapes([tensor.shape for tensor in tensors], draw)
        check([resized(tensor, shape) for tensor, shape in zip(tensors, shapes, strict=True)])
    return verdict


def trace(function, tensors):
    return torch.jit.trace(function, tuple(map(packed, tensors)), check_trace=False)
