"""Lets a model that was made for a GPU run without one."""

import io
from itertools import chain
from typing import Any

import torch


def _devices_in_code(model: Any) -> list[Any]:
    """Loading moves the weights, but a trace also writes its GPU's name into the code."""
    return [
        node
        for module in model.modules()
        for method in map(module._c._get_method, module._c._method_names())
        for node in method.graph.findAllNodes("prim::Constant")
        if node.output().type().kind() == "DeviceObjType"
        or {use.user.kind() for use in node.output().uses()} == {"aten::device"}
    ]


def on_cpu(model: Any) -> Any:
    """The model itself, or a copy if it names another device."""
    if not isinstance(model, torch.jit.ScriptModule):
        return model
    devices = [node.s("value") for node in _devices_in_code(model)]
    devices += [tensor.device.type for tensor in chain(model.parameters(), model.buffers())]
    if set(devices) <= {"cpu"}:
        return model
    # A deep copy would share the code.
    copy = torch.jit.load(io.BytesIO(model.save_to_buffer()), map_location="cpu")
    for node in _devices_in_code(copy):
        node.s_("value", "cpu")
    return copy
