"""Exports a model, and holds the file against the model and against its own claims."""

import io
import math

import claims
import numpy as np
import onnx
import torch

import shapeprop


def reloaded(module):
    saved = io.BytesIO()
    torch.jit.save(torch.jit.script(module.eval()), saved)
    return torch.jit.load(io.BytesIO(saved.getvalue()))


def script(source):
    """Compiles `f`. A source that is one expression is the body of `f(x)`."""
    text = source if "def " in source else f"def f(x):\n  return {source}"
    unit = torch.jit.CompilationUnit()
    unit.define(text + "\n", {"math": math, "torch": torch, "F": torch.nn.functional}.get)
    return unit.f


def exported(model, *specs, opset=18, exact=True, method="forward", rtol=1e-4, **options):
    file = io.BytesIO()
    summary = shapeprop.export_specs(
        model, specs, file, opset_version=opset, method=method, **options
    )
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    checked = shapeprop.verify(model, file.getvalue(), summary, method=method, rtol=rtol)
    assert checked.status == "passed", (checked.failure, checked.gaps)
    assert not [run for run in checked.runs if "model fails" in run.detail]
    # Each check loads the file anew, so only the first sizes and the least are used.
    tried = [run.sizes for run in checked.runs]
    for sizes in [*tried[:3], min(tried, key=lambda sizes: sum(sizes.values()))]:
        inexact = claims.check(proto, sizes)
        assert not (exact and inexact), {name: claims.shapes(proto)[name] for name in inexact}
    return proto


def output_shapes(proto):
    return [claims.dims(output) for output in proto.graph.output]


def assert_matches(proto, model, *args):
    feed = zip(proto.graph.input, torch.jit._flatten(args)[0], strict=True)
    got = claims.run(proto, {info.name: value.numpy() for info, value in feed}, optimize=True)
    with torch.no_grad():
        wanted = torch.jit._flatten((model(*args),))[0]
    for want, array in zip(wanted, got.values(), strict=True):
        np.testing.assert_allclose(array, want.numpy(), 1e-4, 1e-5, strict=True)
