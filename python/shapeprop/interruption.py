"""Stopping a job at Ctrl-C or SIGTERM. Native jobs call `poll` as they go from node to node."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from shapeprop import _signals


class _Thread(threading.local):
    abandoned: threading.Event | None = None


_thread = _Thread()


def poll() -> None:
    """On the main thread, Python runs the handlers of pending signals as it enters a function."""
    if _thread.abandoned and _thread.abandoned.is_set():
        raise CancelledError


def on_own_thread(job: Callable[..., Any], *arguments: Any) -> Any:
    """A new thread gets a malloc arena of its own. The job stops if the caller is interrupted.

    In the arena that loading and freezing models has fragmented, a job of many small allocations
    takes up to three times as long.
    """
    abandoned = threading.Event()

    def run() -> Any:
        _thread.abandoned = abandoned
        return job(*arguments)

    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(run).result()
        finally:
            abandoned.set()


def exit_on_interrupt() -> None:
    """From now on Ctrl-C removes the temporary files and ends the process, with status 130."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _signals.exit_on_interrupt()


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM raise, for a block that must undo more than temporary files."""
    with ExitStack() as restore:
        for number in (signal.SIGINT, signal.SIGTERM):
            is_fatal = signal.getsignal(number) is signal.SIG_DFL
            if is_fatal and threading.current_thread() is threading.main_thread():
                restore.callback(signal.signal, number, signal.SIG_DFL)
                signal.signal(number, lambda caught, _: sys.exit(128 + caught))
        yield
