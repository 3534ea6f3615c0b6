"""Exact symbolic shapes for TorchScript, carried into ONNX."""

import pkgutil

import torch  # noqa: F401  The native modules link to its libraries.

# In a checkout, the native modules lie in the build folder.
__path__ = pkgutil.extend_path(__path__, __name__)

from shapeprop.analysis import Analysis, Constraint, MissingRule, Value, analyze, propagate_shapes
from shapeprop.annotation import annotate
from shapeprop.errors import Error, ModelError, ShapeWarning, UsageError
from shapeprop.rules import register_rule

__all__ = [
    "Analysis",
    "Constraint",
    "Error",
    "MissingRule",
    "ModelError",
    "ShapeWarning",
    "UsageError",
    "Value",
    "analyze",
    "annotate",
    "propagate_shapes",
    "register_rule",
]
