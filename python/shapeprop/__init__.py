"""Exact symbolic shapes for TorchScript, carried into ONNX."""

import pkgutil

import torch  # noqa: F401  The native modules link to its libraries.

# In a checkout, the native modules lie in the build folder.
__path__ = pkgutil.extend_path(__path__, __name__)

from shapeprop.installation import cmake_prefix_path, library_path

# isort: split
from shapeprop.analysis import Analysis, Constraint, MissingRule, Value, analyze, propagate_shapes
from shapeprop.annotation import annotate
from shapeprop.errors import Error, ModelError, ShapeWarning, UsageError
from shapeprop.exporting import State, Summary, enabled, export, export_specs
from shapeprop.generalization import free_sizes, generalize
from shapeprop.rules import register_rule
from shapeprop.signatures import signature
from shapeprop.specialization import specialize
from shapeprop.verification import Verification, verify

__all__ = [
    "Analysis",
    "Constraint",
    "Error",
    "MissingRule",
    "ModelError",
    "ShapeWarning",
    "State",
    "Summary",
    "UsageError",
    "Value",
    "Verification",
    "analyze",
    "annotate",
    "cmake_prefix_path",
    "enabled",
    "export",
    "export_specs",
    "free_sizes",
    "generalize",
    "library_path",
    "propagate_shapes",
    "register_rule",
    "signature",
    "specialize",
    "verify",
]
