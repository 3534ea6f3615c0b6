"""Checks the trace of a Python module against the module, at other sizes than the example's."""

from shapeprop.tracing.check import Verdict, check_trace

__all__ = ["Verdict", "check_trace"]
