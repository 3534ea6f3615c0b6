"""The only module that calls PyTorch's TorchScript exporter.

It runs the user's symbolic functions, which were written for that exporter, and the options that
only it has. With a torch that lacks it, nobody has registered such a function.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any
from unittest.mock import patch

import torch

from shapeprop import _native
from shapeprop.errors import ModelError
from shapeprop.exporting.call import Call

EXPORTER = "torch.onnx._internal.torchscript_exporter"
_NEWEST_OPSET = 20
#: The exporter and the tracer keep their state in globals, so they run for one thread at a time.
exporter_lock = threading.RLock()


def _part(name: str) -> Any:
    return import_module(f"{EXPORTER}.{name}")


@dataclass
class Bridge:
    call: Call

    @property
    def _opset(self) -> int:
        return min(self.call.opset, _NEWEST_OPSET)

    def lowers(self, node: Any) -> bool:
        if node.kind() == "prim::PythonOp" and hasattr(
            getattr(node.pyobj(), "__self__", None), "symbolic"
        ):
            return True
        return self.is_registered(node.kind())

    def is_registered(self, kind: str) -> bool:
        """torchvision registers symbolic functions as it is imported. Those are not the user's."""
        registration = sys.modules.get(f"{EXPORTER}.registration")
        group = registration and registration.registry.get_function_group(kind)
        if not group or (function := group.get(self._opset)) is None:
            return False
        is_torchvisions = getattr(function, "__module__", "").startswith("torchvision.")
        return function in group._functions._overrides.values() and not is_torchvisions

    def convert(self, graph: torch.Graph) -> bytes:
        """Runs the symbolic function of the graph's last node."""
        site = _native.site_of(list(graph.nodes())[-1])
        kind, utils = torch.onnx.OperatorExportTypes.ONNX, _part("utils")
        opsets = dict(self.call.custom_opsets or {})
        try:
            # That last pass forgets the sizes that the function gave with `setType`.
            with (
                self._exporting(),
                patch.object(torch._C, "_jit_pass_onnx_graph_shape_type_inference"),
            ):
                utils._trigger_symbolic_function_registration()
                converted = utils._optimize_graph(graph, kind)
                made = converted._export_onnx({}, self._opset, {}, False, kind, True, False, opsets)
                return bytes(_part("onnx_proto_utils")._add_onnxscript_fn(made[0], opsets))
        except Exception as error:  # The function may raise anything.
            reason = str(error).strip().partition("\n")[0].partition("  [Caused by")[0][:400]
            raise ModelError(
                f"cannot export {site}: its symbolic function fails: {reason}"
            ) from error

    @contextmanager
    def _exporting(self) -> Iterator[None]:
        state = _part("_globals").GLOBALS
        wanted = {
            "in_onnx_export": True,
            "export_onnx_opset_version": self._opset,
            "operator_export_type": torch.onnx.OperatorExportTypes.ONNX,
            "onnx_shape_inference": True,
            "autograd_inlining": False,
        }
        before = {name: getattr(state, name) for name in wanted}
        try:
            for name, value in wanted.items():
                setattr(state, name, value)
            yield
        finally:
            for name, value in before.items():
                setattr(state, name, value)


def export_with_stock(call: Call, f: Any) -> None:
    options = {entry.name: getattr(call, entry.name) for entry in fields(call)}
    options["operator_export_type"] = (
        call.operator_export_type or torch.onnx.OperatorExportTypes.ONNX
    )
    _part("utils").export(**options | {"f": f})
