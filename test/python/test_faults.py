"""Bad files, hostile sizes and failed writes, through the command line."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from onnx_side.claims import parse
from shapeprop.cli import main

MEMORY_CAP = 1 << 29
CPU_SECONDS_CAP = 20
RELU = "(float[B,T] x) => (float[] y) { y = Relu(x) }"


@pytest.fixture
def capped(capfd):
    """Runs a command in a child process, which dies if it passes a cap on memory or time."""

    def child(arguments, prepare):
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + MEMORY_CAP,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP,) * 2)
        prepare()
        sys.exit(main([*map(str, arguments)]))

    def run(*arguments, prepare=lambda: None):
        fork = multiprocessing.get_context("fork")
        process = fork.Process(target=child, args=(arguments, prepare), daemon=True)
        process.start()
        process.join(5 * CPU_SECONDS_CAP)
        error = capfd.readouterr().err
        assert "Traceback" not in error
        assert len(error) < 1000
        return process.exitcode, error

    return run


@pytest.fixture
def script(tmp_path):
    torch.jit.script(nn.Linear(4, 64)).save(str(tmp_path / "m.pt"))
    return tmp_path / "m.pt"


@pytest.fixture
def graph(tmp_path):
    onnx.save(parse(RELU), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.fixture(params=["infer", "annotate"])
def job(request, script, graph):
    return ["infer", script] if request.param == "infer" else ["annotate", graph, graph]


def test_damage_to_any_member_of_an_archive_is_noticed(script, capsys):
    whole = script.read_bytes()
    with zipfile.ZipFile(script) as archive:
        members = archive.infolist()
    assert len(members) > 5
    for member in members:
        name_bytes, extra_bytes = np.frombuffer(whole, "<u2", 2, member.header_offset + 26).tolist()
        at = member.header_offset + 30 + name_bytes + extra_bytes + member.compress_size // 2
        script.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        assert main(["infer", str(script), "-i", "f32[B,4]"]) == 2
        assert "corrupt" in capsys.readouterr().err


def test_a_cut_or_damaged_archive_never_gives_another_answer(script, capsys):
    arguments = ["infer", str(script), "-i", "f32[B,4]", "--json"]
    whole, statuses = script.read_bytes(), set()
    assert main(arguments) == 0
    expected = capsys.readouterr().out
    for at in range(0, len(whole), 23):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :]):
            script.write_bytes(data)
            status = main(arguments)
            assert (status, capsys.readouterr().out) in ((0, expected), (2, ""))
            statuses.add(status)
    assert statuses == {0, 2}


def test_an_archive_that_unpacks_to_far_more_than_its_size(capped, script):
    with (
        zipfile.ZipFile(script, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("m/extra/zeros", "w") as member,
    ):
        for _ in range(257):
            member.write(bytes(1 << 20))
    status, error = capped("infer", script, "-i", "f32[B,4]")
    assert status == 2
    assert "unpacks to" in error


def save_program(path):
    with path.open("wb") as file:
        torch.export.save(torch.export.export(nn.ReLU(), (torch.ones(2),)), file)


@pytest.mark.parametrize(
    ("write", "what", "cure"),
    [
        (lambda path: torch.save(nn.Linear(1, 1).state_dict(), path), "state_dict", "jit.script"),
        (lambda path: torch.save(nn.Linear(1, 1), path), "pickled module", "jit.script"),
        (lambda path: path.write_bytes(b"\x80\x02}q\0."), "a pickle", "jit.script"),
        (lambda path: path.write_bytes(b'\x08\0\0\0\0\0\0\0{"w":{}}'), "safetensors", "jit.script"),
        (lambda path: path.write_text("version https://git-lfs"), "LFS pointer", "git lfs pull"),
        (save_program, ".pt2", "torch.onnx.export"),
        (os.mkfifo, "not a file", ""),
        (lambda path: path.symlink_to(path), "symbolic links", ""),
    ],
)
def test_both_jobs_name_other_files(capped, tmp_path, write, what, cure):
    write(path := tmp_path / "model")
    for arguments in (["infer", path], ["annotate", path, path]):
        status, error = capped(*arguments)
        assert status == 2
        assert what in error and cure in error


def test_each_job_points_to_the_other(capped, script, graph):
    assert "shapeprop export" in capped("annotate", script, graph)[1]
    assert "use annotate" in capped("export", graph, script.with_name("out.onnx"))[1]


def names(count, separator, form="n{}"):
    return separator.join(map(form.format, range(count)))


PAST_THE_LIMITS = {
    "long spec": (["-i", f"f32[{'B' * 65536}]"], "longer than 65536"),
    "deep spec": (["-i", "[" * 30000 + "]" * 30000], "nested more than 64"),
    "deep dim": (["-i", f"f32[{'-' * 60000}B,4]"], "nested more than 64"),
    "many dims": (["-i", f"f32[{names(65, ',')}]"], "over 64 dims"),
    "large dim": (["-i", f"f32[{2**63},4]"], "overflows"),
    "large product": (["-i", f"f32[{2**62},4]"], "overflows"),
    "large power": (["-i", "f32[((B + 9)**16)**16,4]"], "overflows"),
    "long sum": (["-i", f"f32[{names(9000, '+')},4]"], "too large"),
    "long products": (
        ["-i", f"f32[{names(700, '+', names(10, '*', 'n{}_{{0}}'))},4]"],
        "too large",
    ),
    "division by zero": (["-i", "f32[B//0,4]"], "division by zero"),
    "large range": (["-i", "f32[B,4]", "--range", f"B=1..{2**64}"], "2**62"),
    "long assumption": (["-i", "f32[B,4]", "--assume", "B > 0" + " " * 65536], "longer than"),
    "deep assumption": (["-i", "f32[B,4]", "--assume", "not " * 9000 + "B > 1"], "nested more"),
    "many alternatives": (
        ["-i", "f32[B,4]", "--assume", names(4000, " or ", "B == {}")],
        "over 256 comparisons",
    ),
    "false assumption": (["-i", "f32[B,4]", "--assume", "B < 0"], "in the assumption"),
}


@pytest.mark.parametrize("case", PAST_THE_LIMITS)
def test_input_past_the_limits(capped, job, case):
    options, message = PAST_THE_LIMITS[case]
    status, error = capped(*job, *options)
    assert status == 2
    assert message in error


def nested_ifs(depth):
    model = parse(RELU)
    graph = model.graph
    for _ in range(depth):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    graph.name = "innermost"
    return model.SerializeToString()


def with_body(body):
    return parse(f"(float[B,T] x) => (float[] y) {{ {body} }}").SerializeToString()


def with_numbers(numbers, node):
    return with_body(f"n = Constant<value_ints = {list(numbers)}>() y = {node}")


FAULTY_GRAPHS = {
    "truncated": (with_body("y = Relu(x)")[:-40], 2, "truncated"),
    "cyclic": (with_body("a = Relu(y) y = Relu(a)"), 2, "cyclic"),
    "unsorted": (with_body("y = Relu(a) a = Relu(x)"), 2, "unsorted"),
    "nested": (nested_ifs(40), 2, "nested too deeply"),
    "axis": (with_body(f"y = Flatten<axis = {-(2**63)}>(x)"), 1, "out of range"),
    "axis operand": (with_numbers([2**62], "Unsqueeze(x, n)"), 1, "out of range"),
    "overflow": (with_numbers([2**62, 4], "ConstantOfShape(n)"), 1, "overflows"),
}


@pytest.mark.parametrize("case", FAULTY_GRAPHS)
def test_a_faulty_graph_is_left_as_it_was(capped, graph, case):
    data, expected, message = FAULTY_GRAPHS[case]
    graph.write_bytes(data)
    status, error = capped("annotate", graph, graph, "--simplify")
    assert (status, graph.read_bytes()) == (expected, data)
    assert message in error


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("x.sum(2)", "out of range"),
        (f"x.new_zeros([{2**62}, 4]).flatten()", "overflows 64 bits"),
        (f"x.transpose(0, {-(2**63) + 1})", "out of range"),
    ],
)
def test_a_faulty_script(capped, script, result, message):
    unit = torch.jit.CompilationUnit(f"def f(x):\n    return {result}\n")
    unit.f.save(str(script))
    status, error = capped("infer", script, "-i", "f32[B,T]")
    assert status == 1
    assert message in error


def fill_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))


def press_ctrl_c_at_the_last_moment():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    os.fsync = lambda _: signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("target", ["m.onnx", "old.onnx", "new.onnx"])
@pytest.mark.parametrize(
    ("fault", "status"), [(fill_disk, 2), (press_ctrl_c_at_the_last_moment, 130)]
)
def test_a_failed_write_changes_nothing(capped, graph, target, fault, status):
    model = parse(RELU)
    model.doc_string = "long " * 1000
    onnx.save(model, graph)
    graph.with_name("old.onnx").write_text("an earlier result")
    before = {path: path.read_bytes() for path in graph.parent.iterdir()}
    assert capped("annotate", graph, graph.with_name(target), prepare=fault)[0] == status
    assert {path: path.read_bytes() for path in graph.parent.iterdir()} == before


def test_other_processes_give_the_same_bytes(script, graph):
    body = "n = NonZero(x) s = Shape(n) c = ConstantOfShape(s) y = Concat<axis = 1>(c, c)"
    graph.write_bytes(with_body(body))
    program = """if True:
        from shapeprop.cli import main
        assert main(["infer", "m.pt", "-i", "f32[B,T,C]", "--json"]) == 0
        assert main(["annotate", "m.onnx", "out.onnx", "--simplify"]) == 0
        print(open("out.onnx", "rb").read())"""
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program],
            cwd=graph.parent,
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    )
    assert first == second
