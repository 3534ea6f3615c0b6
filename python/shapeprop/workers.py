"""Running a job on many files, where a crash or a hang costs only the file that caused it."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Generator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

# torch never frees some of what it loads, so a process ends after this many files.
_MAX_BATCH = 50


def map_isolated(
    job: Callable[[Item], Result],
    items: Sequence[Item],
    failed: Callable[[str], Result],
    *,
    jobs: int,
    timeout: int,
) -> Generator[Result, None, None]:
    """Yield `job(item)` for each item in order, or `failed(reason)` where that did not return.

    `concurrent.futures` will not do: one crash breaks its whole pool.
    """
    # A forked process starts with torch imported, which takes seconds.
    context = multiprocessing.get_context("fork")
    size = max(1, min(_MAX_BATCH, len(items) // (4 * jobs)))
    waiting = deque(range(len(items))[at : at + size] for at in range(0, len(items), size))
    running: dict[Any, tuple[Any, range]] = {}
    finished: dict[int, Result] = {}

    def start(batch: range) -> None:
        reader, writer = context.Pipe(duplex=False)
        share = [items[index] for index in batch]
        process = context.Process(target=_work, args=(job, share, failed, timeout, writer))
        process.start()
        writer.close()
        running[reader] = process, batch

    def receive(reader: Any) -> None:
        process, batch = running[reader]
        try:
            finished[batch[0]] = reader.recv()
            running[reader] = process, batch[1:]
            if len(batch) > 1:
                return
        except (EOFError, OSError):
            process.join()
            late = process.exitcode == -signal.SIGALRM
            finished[batch[0]] = failed(f"it took over {timeout} s" if late else "it crashed")
            if len(batch) > 1:
                waiting.appendleft(batch[1:])
        process.join()
        reader.close()
        del running[reader]

    try:
        for index in range(len(items)):
            while index not in finished:
                while waiting and len(running) < jobs:
                    start(waiting.popleft())
                for reader in wait(list(running)):
                    receive(reader)
            yield finished.pop(index)
    finally:
        for process, _ in running.values():
            process.kill()
            process.join()


def _work(
    job: Callable[[Item], Result],
    items: list[Item],
    failed: Callable[[str], Result],
    timeout: int,
    results: Connection,
) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    torch.set_num_threads(1)
    for item in items:
        signal.alarm(timeout)
        try:
            result = job(item)
        except Exception as error:  # Whatever one file causes stays in its row.
            result = failed(f"{type(error).__name__}: {error}")
        signal.alarm(0)
        results.send(result)
