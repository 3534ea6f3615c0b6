"""Turns PyTorch's own operator samples into TorchScript functions for the oracle."""

import itertools
import random
import re

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import SampleInput
from torch.utils._pytree import tree_flatten, tree_unflatten

from rules.oracle import Claims, Verdict, judge, packed, run, static_specs, trace

ENTRIES = {entry.full_name: entry for entry in op_db if entry.supported_dtypes("cpu")}
# A spec has no more dims than this.
MAX_RANK = 64

# An error sample counts as a fault of shapes if its message speaks of them, and of nothing else.
ABOUT_SHAPES = re.compile(r"size|shape|dim|\d-?D\b|square|broadcast|empty|elements|length", re.I)
ABOUT_OTHERS = re.compile(r"dtype|type|device|memory location|overflow|out=|layout|overlap", re.I)


def split_tensors(sample):
    """The sample's tensors, and a function that puts others in their places."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def arguments(replacements):
        filled = dict(enumerate(leaves)) | dict(zip(places, replacements, strict=True))
        first, args, kwargs = tree_unflatten(filled.values(), structure)
        return (first, *args), kwargs

    return [leaves[i] for i in places], arguments


def with_other_strides(tensor):
    """The same elements, with the dims in reverse order in memory, behind a gap."""
    if tensor.dim() == 0:
        return tensor
    order = list(reversed(range(tensor.dim())))
    return torch.stack([tensor.permute(order)] * 2).contiguous()[1].permute(order)


def neighbour(sample, draw):
    """The sample with one argument changed: an integer, a flag, or a tensor's rank or dtype."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, int | torch.Tensor)]
    for place in draw.sample(places, min(len(places), 1)):
        leaf = leaves[place]
        if isinstance(leaf, bool):
            leaves[place] = not leaf
        elif isinstance(leaf, int):
            leaves[place] = draw.choice([0, 1, -1, leaf - 1, leaf + 1, -leaf])
        elif leaf.layout == torch.strided:
            lower = leaf[0] if leaf.dim() > 0 and len(leaf) > 0 else leaf
            dtype = draw.choice([torch.float64, torch.float16, torch.int32, torch.bool])
            leaves[place] = draw.choice([leaf[None], leaf[..., None], lower, leaf.to(dtype)])
    first, args, kwargs = tree_unflatten(leaves, structure)
    return SampleInput(first, args=args, kwargs=kwargs)


def traced_sample(entry, sample, prepare):
    """None if the sample cannot be traced, or if its trace does not run."""
    tensors, arguments = split_tensors(sample)

    def call(*operands):
        args, kwargs = arguments([prepare(operand) for operand in operands])
        result = entry(*args, **kwargs)
        return tuple(result) if isinstance(result, list | tuple) else result

    if any(tensor.layout != torch.strided for tensor in tensors):
        return None
    try:
        function = trace(call, tensors)
        results, _ = run(function, tensors)
    except Exception:
        return None
    dense = all(result.layout == torch.strided for result in results)
    return (function, tensors) if dense else None


def settings_of(sample):
    return [arg for arg in (*sample.args, *sample.kwargs.items()) if "tensor(" not in repr(arg)]


def judge_entry(entry, dtype, *, limit=None, variants=8, strided=False, neighbours=0):
    """One verdict for each traceable sample, or for so many neighbours of the samples."""
    if dtype not in entry.supported_dtypes("cpu"):
        return
    torch.manual_seed(0)
    samples = list(entry.sample_inputs("cpu", dtype))
    if neighbours and samples:
        draw = random.Random(entry.full_name)
        samples = [neighbour(draw.choice(samples), draw) for _ in range(neighbours)]
    step = 1 if limit is None else max(len(samples) // limit, 1)
    for index, sample in itertools.islice(enumerate(samples), 0, None, step):
        traced = traced_sample(entry, sample, with_other_strides if strided else lambda x: x)
        if traced is None:
            continue
        verdict = judge(*traced, variants=variants, seed=index)
        settings = settings_of(sample)
        yield Verdict(
            [f"{fault} given {settings}" for fault in verdict.faults],
            [f"{note} given {settings}" for note in verdict.inexact],
            [f"{note} given {settings}" for note in verdict.accepted_in_vain],
            verdict.runs,
        )


class _Name(str):
    def __repr__(self):
        return str(self)


def scripted_sample(entry, sample):
    """An error sample cannot be traced, so its call is compiled from source. None if that fails."""
    tensors, arguments = split_tensors(sample)
    names = [_Name(f"t{i}") for i in range(len(tensors))]
    args, kwargs = arguments(names)
    call = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())])
    for callee in (f"torch.{entry.name}", f"torch.ops.aten.{entry.aten_name or entry.name}"):
        try:
            source = f"def call({', '.join(names)}):\n    return {callee}({call})\n"
            return torch.jit.CompilationUnit(source).call, [packed(tensor) for tensor in tensors]
        except Exception:
            continue
    return None


def judge_errors(entry):
    """For each error sample whose shapes are at fault: its message, and whether that is found."""
    for error in entry.error_inputs("cpu") if entry.error_inputs_func else ():
        scripted = (
            None
            if "out" in error.sample_input.kwargs
            else scripted_sample(entry, error.sample_input)
        )
        if scripted is None:
            continue
        function, tensors = scripted
        try:
            run(function, tensors)
        except Exception as failure:
            message = str(failure).strip().splitlines()[-1].split("Error: ", 1)[-1]
            if any(tensor.dim() > MAX_RANK for tensor in tensors):
                continue
            if ABOUT_SHAPES.search(message) and not ABOUT_OTHERS.search(message):
                found = Claims(function, static_specs(tensors)).error is not None
                yield f"{message} at {static_specs(tensors)}", found
