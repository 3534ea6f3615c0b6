"""Each folder of C++ includes only what docs/architecture.md allows it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

TORCH = {"torch", "ATen", "c10"}
PROTOBUF = {"onnx", "google"}
PYTHON = {"pybind11", "Python.h"}
LIBRARIES = TORCH | PROTOBUF | PYTHON

#: Top to bottom: folders that may include each other, and what else they may include.
SIZES = {"csrc/expr", "csrc/shape", "csrc/shape/kernels"}
ANALYSIS = SIZES | {"passes/rules", "passes"}
REWRITING = ANALYSIS | {"passes/scripts", "passes/specialize"}
REWRITES = [f"passes/{name}" for name in ("state", "functionalize", "decompose")]
PASSES = REWRITING | {"passes/generalize", "passes/differentiate", *REWRITES}
ONNX_SIDE = {f"export/{name}" for name in ("ir", "rules", "annotate", "simplify", "proto", "files")}
LOWERING = {"export/lower", "export/legalize"}
EXPORT = PASSES | ONNX_SIDE | LOWERING | {"export/driver"}
LAYERS = [
    ({"csrc/expr"}, set()),
    ({"csrc/shape", "csrc/shape/kernels"}, SIZES),
    ({"passes/rules"}, SIZES),
    ({"passes"}, SIZES | {"passes/rules"} | TORCH),
    ({"passes/scripts"}, ANALYSIS | TORCH),
    ({"passes/specialize"}, REWRITING | TORCH),
    *(({folder}, REWRITING | TORCH) for folder in [*REWRITES, "passes/generalize"]),
    ({"passes/differentiate"}, REWRITING | {"passes/functionalize", "passes/decompose"} | TORCH),
    ({"export/ir", "export/files"}, SIZES),
    ({"export/rules", "export/annotate", "export/simplify"}, SIZES | ONNX_SIDE),
    ({"export/proto"}, SIZES | {"export/ir"} | PROTOBUF),
    (LOWERING, SIZES | ONNX_SIDE | {"passes/rules"}),
    ({"export/driver"}, EXPORT | TORCH),
    ({"ops"}, EXPORT | TORCH),
    ({"python/binding"}, EXPORT | TORCH | PYTHON),
]
ALLOWED = {folder: folders | others for folders, others in LAYERS for folder in folders}

SOURCES = sorted(
    path.relative_to(ROOT)
    for top in ("csrc", "passes", "export", "ops", "python")
    for path in (ROOT / top).rglob("*")
    if path.suffix in {".h", ".cpp"}
)


def includes(path):
    return re.findall(r'^#\s*include\s*["<](.+?)[">]', (ROOT / path).read_text(), re.MULTILINE)


def owner(header):
    """Our folder or the library that it belongs to. None for one that any file may use."""
    if (ROOT / header).exists():
        return str(Path(header).parent)
    library = header.partition("/")[0]
    return library if library in LIBRARIES else None


def test_every_folder_has_its_layer():
    assert {str(path.parent) for path in SOURCES} == set(ALLOWED)


@pytest.mark.parametrize("folder", sorted(ALLOWED))
def test_a_folder_includes_only_what_its_layer_may(folder):
    breaches = [
        f"{path} includes {header}"
        for path in SOURCES
        if path.parent == Path(folder)
        for header in includes(path)
        if owner(header) not in {None, *ALLOWED[folder]}
    ]
    assert breaches == []


@pytest.mark.parametrize("header", ["passes/analysis.h", "export/driver/export.h"])
def test_a_documented_header_needs_nothing_that_is_not_installed(header):
    reached, pending = set(), [header]
    while pending:
        name = pending.pop()
        if name not in reached and (ROOT / name).exists():
            pending += includes(name)
        reached.add(name)
    assert not {owner(name) for name in reached} & {"export/proto", *PROTOBUF, *PYTHON}


def test_only_the_bridge_calls_the_stock_exporter():
    naming = {
        path.name
        for path in (ROOT / "python").rglob("*.py")
        if re.search(
            r"torchscript_exporter|_jit_pass_onnx|^\s+torch\.onnx\.export\(",
            path.read_text(),
            re.MULTILINE,
        )
    }
    assert naming == {"bridge.py"}
