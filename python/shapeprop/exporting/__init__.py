"""Export to ONNX, with proved shapes."""

from shapeprop.exporting.api import enabled, export, export_specs
from shapeprop.exporting.summary import State, Summary

__all__ = ["State", "Summary", "enabled", "export", "export_specs"]
