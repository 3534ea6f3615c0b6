"""Holds an export against its model, in ONNX Runtime."""

from shapeprop.verification.examples import read_example, write_example
from shapeprop.verification.inputs import Sizes
from shapeprop.verification.runs import verify
from shapeprop.verification.verdict import Origin, Run, Status, Verification

__all__ = [
    "Origin",
    "Run",
    "Sizes",
    "Status",
    "Verification",
    "read_example",
    "verify",
    "write_example",
]
