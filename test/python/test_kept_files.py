"""No command loses a file, or a part of one."""

import io
import os
import pickle
import stat
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from torch import nn
from torch.jit.mobile import _backport_for_mobile, _load_for_lite_interpreter

import shapeprop
from onnx_side.claims import parse
from shapeprop import UsageError
from shapeprop.cli import main
from shapeprop.cli.staging import publish
from shapeprop.external_data import data_file_for


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in `tmp_path`. If `refused`, it must say so and change nothing."""
    monkeypatch.chdir(tmp_path)
    umask = os.umask(0o022)

    def run(*arguments, refused=None, status=2):
        before = contents(tmp_path)
        found, error = main([*map(str, arguments)]), capsys.readouterr().err
        assert found == (status if refused else 0), error
        if refused:
            assert refused in error
            assert contents(tmp_path) == before

    yield run
    os.umask(umask)


class Baked(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(4))

    def forward(self, x):
        return (x * self.scale).reshape(5, 44)


@pytest.fixture(scope="module")
def traced():
    return torch.jit.trace(Baked(), torch.ones(5, 11, 4))


def save_linear(path, value=1, location="weights"):
    path = Path(path)
    model = parse("(float[B,32] x) => (float[B,32] y) { y = MatMul(x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.full((32, 32), value, "f"), "w"))
    (path.parent / location).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location=location)


def weight_of(path):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {"x": np.eye(32, dtype="f")})[0][0, 0]


OTHER_MODELS = {
    "a TorchScript file": lambda model, path: model.save(path),
    "a state_dict": lambda model, path: torch.save(model.state_dict(), path),
    "a pickle": lambda _, path: torch.save({}, path, _use_new_zipfile_serialization=False),
    "a pickle from": lambda _, path: Path(path).write_bytes(pickle.dumps({})),
    "a flatbuffer": lambda model, path: torch.jit.save_jit_module_to_flatbuffer(model, path),
    "a safetensors": lambda _, path: Path(path).write_bytes(b'\x08\1\0\0\0\0\0\0{"w":'),
    "corrupt zip": lambda model, path: Path(path).write_bytes(model.save_to_buffer()[:999]),
}


@pytest.mark.parametrize("kind", OTHER_MODELS)
def test_onnx_replaces_no_other_model(run, traced, tmp_path, kind):
    traced.save("m.pt")
    save_linear("m.onnx")
    OTHER_MODELS[kind](traced, "other")
    os.symlink("other", "link.onnx")
    os.link("other", "big.onnx.data")
    for target in ("other", "link.onnx"):
        run("export", "m.pt", target, refused=kind)
        run("annotate", "m.onnx", target, refused=kind)
    before, x = contents(tmp_path), (torch.ones(5, 11, 4),)
    with pytest.raises(UsageError, match=kind):
        shapeprop.export_specs("m.pt", ["f32[5,11,4]"], "other")
    with pytest.raises(UsageError, match=kind):
        shapeprop.export(Baked(), x, Path("other"))
    with pytest.raises(UsageError, match=kind), shapeprop.enabled():
        torch.onnx.export(Baked(), x, "other", dynamo=False)
    with pytest.raises(UsageError, match=kind):
        data_file_for("big.onnx")
    assert contents(tmp_path) == before


def test_a_file_of_unknown_kind_is_replaced_only_if_named_as_onnx(run):
    save_linear("m.onnx")
    for name in ("train.py", "old.onnx"):
        Path(name).write_text("import torch")
    run("annotate", "m.onnx", "train.py", refused="no ONNX file")
    Path("empty").touch()
    for target in ("old.onnx", "empty", "empty"):
        run("annotate", "m.onnx", target)
        assert weight_of(target) == 1


@pytest.mark.parametrize("target", ["new/", "new/.", "m.onnx/", ""])
def test_a_target_that_names_no_file(run, traced, target):
    traced.save("m.pt")
    save_linear("m.onnx")
    run("export", "m.pt", target, refused="cannot write")
    run("annotate", "m.onnx", target, refused="cannot write")
    run("generalize", "m.pt", target, "-i", "f32[B,T,4]", refused="cannot write")


def test_names_that_are_not_utf8(run, traced):
    folder = Path(os.fsdecode(b"caf\xe9"))
    folder.mkdir()
    model, graph = (folder / os.fsdecode(b"\xff" + suffix) for suffix in (b".pt", b".onnx"))
    model.write_bytes(traced.save_to_buffer())
    run("generalize", model, model, "-i", "f32[B,T,4]")
    run("infer", model)
    run("export", model, graph)
    run("export", model, graph, "--verify")
    run("annotate", graph, graph)
    run("stats", folder)
    assert set(folder.iterdir()) == {model, graph}
    onnx.checker.check_model(graph.read_bytes())
    with pytest.raises(UsageError, match="UTF-8"):
        data_file_for(graph)


def test_a_flatbuffer_is_named_and_the_cure_works(run, traced):
    traced._save_for_lite_interpreter("m.ptl", _use_flatbuffer=True)
    run("infer", "m.ptl", refused="torch.jit.load(PATH).save(NEW_PATH)")
    torch.jit.load("m.ptl").save("m.pt")
    run("infer", "m.pt", "-i", "f32[5,11,4]")


def test_a_file_object_gets_the_whole_model(tmp_path):
    class Slow(io.RawIOBase):
        taken = b""

        def write(self, data):
            self.taken += bytes(data[:7])
            return len(data[:7])

    with (tmp_path / "m.onnx").open("wb") as file, Slow() as slow:
        for target in (file, slow):
            shapeprop.export(nn.ReLU(), (torch.ones(2),), target)
        onnx.checker.check_model(tmp_path / "m.onnx")
        assert slow.taken == (tmp_path / "m.onnx").read_bytes()
    with pytest.raises(UsageError, match="binary file"):
        shapeprop.export(nn.ReLU(), (torch.ones(2),), io.StringIO())


def test_generalize_keeps_the_other_records(run, traced):
    extra = {"labels.txt": b"cat dog", "a/b": b"\xff\0"}
    traced.save("m.pt", _extra_files=extra)
    with zipfile.ZipFile("m.pt", "a") as archive:
        archive.writestr("m/notes.txt", "mine")
    for _ in range(2):
        run("generalize", "m.pt", "m.pt", "-i", "f32[B,T,4]")
    found = dict.fromkeys(extra, "")
    model = torch.jit.load("m.pt", _extra_files=found, _restore_shapes=True)
    assert found == extra
    assert list(model.graph.inputs())[1].type().sizes() == [5, 11, 4]
    assert shapeprop.signature("m.pt") == ["f32[S0,S1,4]"]
    with zipfile.ZipFile("m.pt") as archive:
        assert archive.read("archive/notes.txt") == b"mine"


@pytest.mark.parametrize("debug", [False, True])
def test_generalize_frees_the_mobile_bytecode_too(run, traced, debug):
    traced._save_for_lite_interpreter("m.ptl", _save_mobile_debug_info=debug)
    run("generalize", "m.ptl", "m.ptl", "-i", "f32[B,T,4]")
    assert _load_for_lite_interpreter("m.ptl")(torch.ones(2, 3, 4)).shape == (2, 12)
    with zipfile.ZipFile("m.ptl") as archive:
        assert ("archive/mobile_debug_handles.pkl" in archive.namelist()) == debug


def test_generalize_refuses_what_it_cannot_keep(run, traced):
    sizes = ["-i", "f32[B,T,4]", "--traced-at", "B=5,T=11"]
    traced._save_for_lite_interpreter("m.ptl")
    assert _backport_for_mobile("m.ptl", "old.ptl", 6)
    run("generalize", "old.ptl", "old.ptl", *sizes, refused="version 6")

    with zipfile.ZipFile("m.ptl") as old, zipfile.ZipFile("gpu.pt", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"\3\0\0\0cpu", b"\6\0\0\0cuda:0"))
    run("generalize", "gpu.pt", "gpu.pt", *sizes, refused="cuda:0")
    run("generalize", "gpu.pt", "cpu.pt", *sizes)

    def add_one(module, inputs: tuple[torch.Tensor], output):
        return output + 1

    hooked = Baked()
    hooked.register_forward_hook(add_one)
    torch.jit.script(hooked).save("hooked.pt")
    run("generalize", "hooked.pt", "hooked.pt", *sizes, refused="hooks", status=1)

    save_linear("m.onnx")
    torch.save(traced.state_dict(), "checkpoint.pt")
    for target in ("m.onnx", "checkpoint.pt"):
        run("generalize", "cpu.pt", target, *sizes, refused="will not replace")


def test_annotate_never_replaces_the_weights(run):
    save_linear("m.onnx", location="sub/w.onnx")
    os.symlink("sub/w.onnx", "link.onnx")
    os.mkdir("b")
    for target in ("sub/w.onnx", "link.onnx", "b/sub"):
        run("annotate", "m.onnx", target, refused="keeps its weights")


def test_a_target_that_is_a_link_has_the_weights_under_both_names(run):
    save_linear("new/m.onnx", 1)
    save_linear("store/m.onnx", 2)
    os.symlink("store/m.onnx", "m.onnx")
    run("annotate", "new/m.onnx", "m.onnx", refused="would replace")
    os.remove("store/weights")
    run("annotate", "new/m.onnx", "m.onnx")
    assert weight_of("m.onnx") == weight_of("store/m.onnx") == 1
    with pytest.raises(UsageError, match="link into another folder"):
        data_file_for("m.onnx")


def test_an_export_with_its_weights_apart_is_published_as_a_pair(run):
    save_linear("first.onnx", 3)
    onnx.save(
        onnx.load("first.onnx"),
        "first.onnx",
        save_as_external_data=True,
        location="first.onnx.data",
        size_threshold=0,
    )
    assert weight_of("first.onnx") == 3
    Path("m.onnx").touch(0o600)
    publish(Path("first.onnx"), "m.onnx")
    assert weight_of("m.onnx") == 3
    assert mode_of(Path("m.onnx.data")) == 0o600


def test_a_cache_of_links_to_blobs(run):
    save_linear("snapshot/m.onnx")
    os.mkdir("blobs")
    for name, blob in (("m.onnx", "aa"), ("weights", "bb")):
        os.rename(f"snapshot/{name}", f"blobs/{blob}")
        os.symlink(f"../blobs/{blob}", f"snapshot/{name}")
    run("annotate", "snapshot/m.onnx", "snapshot/out.onnx", refused="another folder")
    for target in ("mine.onnx", "snapshot/m.onnx"):
        run("annotate", "snapshot/m.onnx", target)
        assert weight_of(target) == 1
    assert sorted(os.listdir("blobs")) == ["aa", "bb"]


def test_data_is_copied_from_every_part_of_a_model(run):
    os.mkdir("a")

    def external(name):
        Path("a", name).write_text(name)
        tensor = onnx.TensorProto(name=name, data_type=1, dims=[1], data_location=1)
        tensor.external_data.add(key="location", value=name)
        return tensor

    def holding(name):
        return helper.make_graph([], name, [], [], [external(name)])

    model = parse("(float[B] x) => (float[] y) { y = Relu(x) }")
    function = model.functions.add(name="Unused", domain="local")
    function.node.append(helper.make_node("Constant", [], ["c"], value=external("in_function")))
    function.attribute_proto.append(helper.make_attribute("t", external("default")))
    model.training_info.add(initialization=holding("first"), algorithm=holding("step"))
    sparse = onnx.SparseTensorProto(values=external("values"), indices=external("indices"))
    function.node.append(helper.make_node("Any", [], ["d"], g=[holding("listed")], s=[sparse]))
    Path("a/m.onnx").write_bytes(model.SerializeToString())
    os.mkdir("b")
    run("annotate", "a/m.onnx", "b/m.onnx")
    assert sorted(os.listdir("b")) == sorted(os.listdir("a"))


def test_a_failed_copy_leaves_nothing(run, monkeypatch):
    save_linear("a/m.onnx", location="sub/weights")
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    run("annotate", "a/m.onnx", "m.onnx", refused="cannot write")


@pytest.mark.parametrize(("mode", "copied"), [(0o600, 0o600), (0o440, 0o640), (0o777, 0o644)])
def test_copies_are_as_private_as_their_originals(run, traced, mode, copied):
    save_linear("a/m.onnx")
    traced.save("a/m.pt")
    for path in Path("a").iterdir():
        path.chmod(mode)
    run("annotate", "a/m.onnx", "m.onnx")
    run("generalize", "a/m.pt", "m.pt", "-i", "f32[B,T,4]")
    assert {mode_of(Path(name)) for name in ("m.onnx", "weights", "m.pt")} == {copied}


def test_a_private_target_stays_so_with_its_new_weights(run):
    save_linear("a/m.onnx")
    Path("a/weights").chmod(0o644)
    Path("m.onnx").touch(0o600)
    run("annotate", "a/m.onnx", "m.onnx")
    assert mode_of(Path("m.onnx")) == mode_of(Path("weights")) == 0o600
