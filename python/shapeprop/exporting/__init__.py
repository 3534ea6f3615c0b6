"""ONNX export: the stock exporter's lowering, between shapeprop's passes."""

from shapeprop.exporting.api import enabled, export, export_specs
from shapeprop.exporting.job import Summary

__all__ = ["Summary", "enabled", "export", "export_specs"]
