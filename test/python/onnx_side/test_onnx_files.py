"""Declared shapes, specs, files and faults."""

import json
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import shapeprop
from onnx_side.claims import parse, shapes
from shapeprop import ModelError, ShapeWarning, UsageError, annotate
from shapeprop.annotation import annotate_file

JOIN = "(float[B,P] x, float[B,T] z) => (float[] y) { y = Concat<axis = 1>(x, z) }"


def with_dims(*inputs):
    model = parse(JOIN)
    for info, dims in zip(model.graph.input, inputs, strict=True):
        info.CopyFrom(helper.make_tensor_value_info(info.name, onnx.TensorProto.FLOAT, dims))
    return model


@pytest.mark.parametrize(
    ("first", "second", "joined"),
    [
        (["B", "B - 1"], ["B", "2*B"], ["B", "3*B - 1"]),
        (["batch-size", "batch size"], ["batch-size", 1], ["batch-size", "batch_size_ + 1"]),
        ([2, None], [2, -1], [2, "S0 + S1"]),
        ([2, "None"], [2, "None"], [2, "S0 + S1"]),
    ],
)
def test_declared_dims(first, second, joined):
    assert shapes(annotate(with_dims(first, second)))["y"] == joined


def test_specs_ranges_and_assumptions():
    found = shapes(annotate(parse(JOIN), {"z": "[B,2*K]"}, ranges={"P": (3, 3)}, assume="K <= 9"))
    assert (found["x"], found["z"], found["y"]) == (["B", "P"], ["B", "2*K"], ["B", "2*K + 3"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["i64[B,P]"]}, "is f32, not i64"),
        ({"inputs": ["w:f32[B]"]}, "no input 'w'"),
        ({"inputs": ["f32[B,"]}, "bad input spec"),
        ({"ranges": {"Q": (1, 2)}}, "no symbol 'Q'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(UsageError, match=message):
        annotate(parse(JOIN), **options)


@pytest.mark.parametrize("declared", ["float[B,P]", "float[B]", "float[n,n]", "int64[B,?]"])
def test_a_false_declaration_is_reported_and_replaced(declared):
    with pytest.warns(ShapeWarning, match="'y' was declared"):
        model = annotate(parse(JOIN.replace("float[] y", f"{declared} y")))
    assert shapes(model)["y"] == ["B", "P + T"]


def test_annotating_twice_changes_nothing_and_warns_of_nothing():
    model = parse(JOIN.replace("y = Concat", "n = NonZero(x) y = Concat"))
    before = model.SerializeToString()
    with warnings.catch_warnings(action="error"):
        once = annotate(model)
        assert annotate(once) == once
    assert model.SerializeToString() == before


def test_the_file_states_its_domain_and_a_later_run_keeps_to_it():
    first = parse("""(float[P,T] x) => (float[] y) {
        s = Constant<value_ints = [0]>() e = Constant<value_ints = [1]>() y = Slice(x, s, e) }""")
    assert shapes(annotate(first))["y"] == [1, "T"]
    once = annotate(first, ranges={"P": (0, 9)}, assume="T == 4")
    assert shapes(annotate(once))["y"] == ["Min(1, P)", 4]
    stated = {entry.key: json.loads(entry.value) for entry in once.metadata_props}
    assert stated["shapeprop.ranges"] == {"P": [0, 9], "T": [1, 2**24]}
    assert stated["shapeprop.assumptions"] == ["T == 4"]


def test_shapes_rely_on_the_constraints_of_an_export_but_rewrites_do_not():
    model = parse("""(float[P] x) => (float[] y) {
        s = Constant<value_ints = [0]>() e = Constant<value_ints = [4]>() y = Slice(x, s, e) }""")
    helper.set_model_props(model, {"shapeprop.constraints": '["P <= 4", "Q > 1"]'})
    assert shapes(annotate(model))["y"] == ["P"]
    assert shapes(annotate(model, ["f32[P]"]))["y"] == ["Min(4, P)"]
    assert "Slice" in [node.op_type for node in annotate(model, simplify=True).graph.node]


def test_a_pinned_symbol_is_reported():
    with pytest.warns(ShapeWarning, match="only if B is 2"):
        annotate(with_dims(["B", 1], [2, 1]))


def test_threads_give_the_same_bytes():
    model = parse(JOIN.replace("y = Concat", "n = NonZero(x) y = Concat"))
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda _: annotate(model).SerializeToString(), range(64))
    assert len(set(results)) == 1


HUGE = f"n = Constant<value_ints = [{2**40}, {2**40}]>() y = ConstantOfShape(n)"


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("a = Relu(y) y = Relu(a)", UsageError, "cyclic"),
        ("y = Relu(a) a = Relu(x)", UsageError, "unsorted"),
        ("y = Relu(x) y = Sin(x)", UsageError, "defined twice"),
        ("a = Relu(x)", UsageError, "nothing defines the output 'y'"),
        ("y = Constant<value = int64[2] {1}>()", UsageError, "not as much data"),
        ("y = Concat<axis = 2>(x, x)", ModelError, "Concat at y: axis 2 is out of range"),
        ("y = Concat(x, x)", ModelError, "'axis' is missing"),
        ("y = Add(x)", ModelError, "input 1 is missing"),
        ("s = SequenceConstruct(x) y = SequenceConstruct(s)", ModelError, "must be a tensor"),
        (HUGE, ModelError, "overflows"),
    ],
)
def test_faulty_graphs(body, error, message):
    with pytest.raises(error, match=message):
        annotate(parse(f"(float[B,3] x) => (float[] y) {{ {body} }}"))


def test_an_input_that_overflows():
    with pytest.raises(UsageError, match="overflows"):
        annotate(with_dims([2**40, 2**40], [1, 1]))


def function(name, body):
    return f'<domain: "local", opset_import: ["" : 18, "local" : 1]> {name} (a) => (b) {{ {body} }}'


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ([function("F0", "b = local.F0(a)")], "calls itself"),
        (
            [function(f"F{i}", f"c = local.F{i + 1}(a) b = local.F{i + 1}(c)") for i in range(40)],
            "expand to over",
        ),
    ],
)
def test_functions_without_end(functions, message):
    text = "(float[B] x) => (float[] y) { y = local.F0(x) }"
    with pytest.raises(UsageError, match=message):
        annotate(parse(text, functions=" ".join(functions)))


def nested_loops(depth):
    body = f"out{depth} = Concat<axis = 0>(in{depth}, in{depth})"
    for level in range(depth, 0, -1):
        body = f"""out{level - 1} = Loop(n, , in{level - 1}) <body = b (int64 i{level},
            bool go{level}, float[] in{level}) => (bool on{level}, float[] out{level}) {{
            on{level} = Identity(go{level}) {body} }}>"""
    return parse(f"(float[B] in0, int64 n) => (float[] out0) {{ {body} }}")


def test_deeply_nested_loops_end_without_a_guess():
    assert shapes(annotate(nested_loops(3)))["out0"] == ["u0"]
    assert shapes(annotate(nested_loops(25)))["out0"] in (None, ["u0"])


def test_no_corruption_crashes(tmp_path):
    """Each byte is changed in turn, and the file is cut there."""
    whole = nested_loops(2).SerializeToString()
    source, outcomes = tmp_path / "in.onnx", set()
    for at in range(1, len(whole)):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            source.write_bytes(data)
            try:
                with warnings.catch_warnings(action="ignore"):
                    annotate_file(source, tmp_path / "out.onnx", simplify=True)
                outcomes.add(None)
            except shapeprop.Error as error:
                outcomes.add(type(error))
    assert outcomes >= {None, UsageError}


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "empty"), (b"PK\x03\x04..", "zip"), (b"version https://git-lfs", "LFS"), (b"hi", "not")],
)
def test_other_files_leave_the_target_as_it_was(tmp_path, data, message):
    (path := tmp_path / "model.onnx").write_bytes(data)
    with pytest.raises(UsageError, match=message):
        annotate_file(path, path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [data]


@pytest.fixture
def external(tmp_path):
    model = parse("(float[B,40] x) => (float[] y) { m = MatMul(x, w) y = Reshape(m, n) }")
    arrays = {"w": np.arange(2000, dtype="f").reshape(40, 50), "n": np.array([-1, 25])}
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items())
    (tmp_path / "a").mkdir()
    (tmp_path / "b").mkdir()
    path = tmp_path / "a" / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


def test_external_data_is_not_read(external):
    (external.parent / "weights").unlink()
    annotate_file(external, external)
    found = shapes(onnx.load(external, load_external_data=False))
    assert (found["m"], found["y"]) == (["B", 50], ["u0", "u1"])


def test_external_data_follows_to_another_folder(external):
    target = external.parent.parent / "b" / "out.onnx"
    annotate_file(external, target)
    assert onnx.load(target).graph.initializer == onnx.load(external).graph.initializer
    (target.parent / "weights").write_bytes(b"another model's")
    with pytest.raises(UsageError, match="would replace"):
        annotate_file(external, target)


def test_external_data_outside_the_folder_is_refused(external):
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../other"
    external.write_bytes(model.SerializeToString())
    (external.parent.parent / "other").write_bytes(b"not the model's")
    with pytest.raises(UsageError, match="outside"):
        annotate_file(external, external.parent.parent / "b" / "out.onnx")
    assert not list((external.parent.parent / "b").iterdir())


def test_the_node_tests():
    script = Path(__file__).parents[3] / "scripts/checks/check_onnx_node_tests.py"
    command = [sys.executable, script, "--least-exact", "0.97"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
