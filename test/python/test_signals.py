"""A signal stops a job, and leaves no temporary file."""

import ctypes
import multiprocessing
import os
import resource
import signal
import sys
import threading
import time

import onnx
import pytest
import torch

import _shapeprop_command
import shapeprop
from onnx_side.claims import parse
from shapeprop import files, interruption
from shapeprop.cli import stats

FORK = multiprocessing.get_context("fork")
#: Only a job that does not stop takes this long.
PATIENCE = 60


def stopped(job, number):
    """The exit code of `job(ready)` in a child, which gets the signal once it calls `ready`."""
    started = FORK.Event()

    def child():
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        for each in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(each, signal.SIG_DFL)
        sys.exit(job(started.set))

    process = FORK.Process(target=child)
    process.start()
    try:
        assert started.wait(PATIENCE)
        os.kill(process.pid, number)
        process.join(PATIENCE)
        return process.exitcode
    finally:
        process.kill()


def hang_with_the_gil():
    """As a long pass of torch does: no Python handler runs."""
    libc, mutex = ctypes.PyDLL(None), ctypes.create_string_buffer(64)
    for _ in range(2):
        libc.pthread_mutex_lock(mutex)


def hang_in_a_native_write(folder, ready):
    """A write past the size limit raises a signal, whose handler waits for ever."""
    before = set(folder.iterdir())

    def watch():
        while not any(path.stat().st_size for path in set(folder.iterdir()) - before):
            time.sleep(0.01)
        ready()
        threading.Event().wait()

    # The signal that stops the job goes to this thread, and so does not end the wait.
    threading.Thread(target=watch, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGXFSZ, libc.pause)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8, 8))


def command(*arguments):
    sys.argv[1:] = map(str, arguments)
    return _shapeprop_command.main()


@pytest.mark.parametrize("name", ["export", "export --verify", "annotate", "generalize"])
@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, 130), (signal.SIGTERM, -signal.SIGTERM), (signal.SIGHUP, -signal.SIGHUP)],
)
def test_a_command_that_is_busy_writing(tmp_path, name, number, status):
    torch.jit.trace(torch.nn.ReLU(), torch.ones(3)).save(tmp_path / "m.pt")
    onnx.save(parse("(float[B] x) => (float[] y) { y = Relu(x) }"), tmp_path / "m.onnx")
    source = tmp_path / ("m.onnx" if name == "annotate" else "m.pt")
    target = tmp_path / ("m.pt" if name == "generalize" else "m.onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def job(ready):
        os.fsync = lambda _: (ready(), hang_with_the_gil())
        if name == "export":
            hang_in_a_native_write(tmp_path, ready)
        return command(*name.split(), source, target, "-i", "f32[B]")

    assert stopped(job, number) == status
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_sigterm_during_an_export_from_python(tmp_path):
    def job(ready):
        hang_in_a_native_write(tmp_path, ready)
        shapeprop.export(torch.nn.ReLU(), (torch.ones(3),), tmp_path / "m.onnx")

    assert stopped(job, signal.SIGTERM) == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_a_handler_of_the_program_is_left_alone(tmp_path):
    def job(ready):
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        with files.replacing(tmp_path / "m.onnx"):
            ready()
            while True:
                time.sleep(0.01)

    assert stopped(job, signal.SIGTERM) == 7
    assert not list(tmp_path.iterdir())


def test_a_forked_child_leaves_the_folders_of_its_parent(tmp_path):
    with files.temporary_folder(tmp_path) as folder:
        code = stopped(lambda ready: (ready(), hang_with_the_gil()), signal.SIGTERM)
        assert code == -signal.SIGTERM
        assert folder.is_dir()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_stats_ends_its_workers(tmp_path, number):
    (tmp_path / "m.pt").touch()
    worker = FORK.Value("i")

    def job(ready):
        def hang(*_, **__):
            worker.value = os.getpid()
            ready()
            hang_with_the_gil()

        stats.survey = hang
        return command("stats", tmp_path)

    assert stopped(job, number) == 128 + number
    with pytest.raises(ProcessLookupError):
        os.kill(worker.value, 0)


@pytest.mark.parametrize("name", ["analyze", "export", "generalize", "annotate"])
def test_ctrl_c_stops_a_native_job_from_python(tmp_path, monkeypatch, name):
    function = torch.jit.CompilationUnit("def f(x):\n" + "  x = x.relu()\n" * 99 + "  return x\n").f
    body = " ".join(f"v{i + 1} = Relu(v{i})" for i in range(99))
    graph = parse(f"(float[B] v0) => (float[] v99) {{ {body} }}")
    job = {
        "analyze": lambda: shapeprop.analyze(function, "f32[B]"),
        "export": lambda: shapeprop.export_specs(function, "f32[B]", tmp_path / "m.onnx"),
        "generalize": lambda: shapeprop.generalize(function, "f32[B]", {"B": 5}),
        "annotate": lambda: shapeprop.annotate(graph),
    }[name]
    poll, raised = interruption.poll, threading.Event()

    def press_ctrl_c_and_poll():
        try:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            for _ in range(100 * PATIENCE):
                time.sleep(0.01)
                poll()
        except BaseException:
            raised.set()
            raise

    time.sleep(0.1)  # A thread is polled only so often.
    monkeypatch.setattr(interruption, "poll", press_ctrl_c_and_poll)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            job()
    finally:
        signal.signal(signal.SIGINT, handler)
    monkeypatch.undo()
    assert raised.wait(PATIENCE)
    assert not list(tmp_path.iterdir())
    assert job()
