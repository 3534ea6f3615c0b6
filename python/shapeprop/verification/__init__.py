"""Holds an export against its model, in ONNX Runtime."""

from shapeprop.verification.inputs import Sizes, read_example
from shapeprop.verification.runs import Run, Status, Verification, verify

__all__ = ["Run", "Sizes", "Status", "Verification", "read_example", "verify"]
