"""Calls the export, in ONNX Runtime."""

import json
import os
import pickle
import re
import subprocess
import sys
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import torch

from shapeprop.errors import UsageError
from shapeprop.files import StrPath
from shapeprop.verification import isolated_run
from shapeprop.verification.inputs import Arrays
from shapeprop.verification.reference import last_line

_MISSING_KERNEL = re.compile("NOT_IMPLEMENTED|not a registered function/op|MLDataType for")


class FileFailsError(Exception):
    @property
    def lacks_kernel(self) -> bool:
        return bool(_MISSING_KERNEL.search(str(self.__cause__)))


def _session(file: str | bytes, weights_folder: bytes | None = None) -> Any:
    """With `weights_folder`, the graph runs as it is written."""
    try:
        import onnxruntime
    except ImportError as error:
        raise UsageError("verifying needs the package onnxruntime") from error
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads would spin while torch's need the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if weights_folder is not None:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", weights_folder
        )
    try:
        return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise FileFailsError(f"ONNX Runtime cannot load it: {last_line(error)}") from error


def _definitions(model: onnx.ModelProto) -> dict[str, str]:
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    try:
        return {
            name: str(text)
            for name, text in json.loads(metadata.get("shapeprop.definitions", "{}")).items()
        }
    except (ValueError, AttributeError):
        raise UsageError("the model's shapeprop.definitions are malformed") from None


def _dims(info: onnx.ValueInfoProto, definitions: dict[str, str]) -> list[int | str]:
    return [
        dim.dim_value
        if dim.HasField("dim_value")
        else definitions.get(dim.dim_param, dim.dim_param)
        for dim in info.type.tensor_type.shape.dim
    ]


class Runtime:
    def __init__(self, file: StrPath | bytes, model: Any) -> None:
        self._file = file if isinstance(file, bytes) else os.fspath(file)
        self._model = model
        self._session = _session(self._file)
        proto = self._proto()
        graph, definitions = proto.graph, _definitions(proto)
        self.outputs = [output.name for output in graph.output]
        #: The dtype and the dims that the file states for each output that is a tensor.
        self.declared = {
            output.name: (
                onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type).name,
                _dims(output, definitions),
            )
            for output in graph.output
            if (kind := output.type.tensor_type).elem_type and kind.HasField("shape")
        }
        dims = (
            dim for info in (*graph.value_info, *graph.output) for dim in _dims(info, definitions)
        )
        self.dims = list(dict.fromkeys(dim for dim in dims if isinstance(dim, str)))
        ports = self._session.get_inputs() + self._session.get_outputs()
        self.has_bfloat16 = any("bfloat16" in port.type for port in ports)

    def _proto(self) -> onnx.ModelProto:
        if isinstance(self._file, bytes):
            return onnx.load_from_string(self._file)
        return onnx.load(self._file, format="protobuf", load_external_data=False)

    @cached_property
    def _weights(self) -> dict[str, torch.Tensor]:
        """For a file that was exported without them."""
        return self._model.state_dict() if isinstance(self._model, torch.nn.Module) else {}

    def call(self, arrays: Arrays) -> list[Any]:
        return self._run(self._session, arrays)

    def call_apart(self, arrays: Arrays) -> list[Any]:
        """In a process of its own, since some kernels abort on empty tensors."""
        request = pickle.dumps((self._file, self._feed(arrays)))
        command = [sys.executable, isolated_run.__file__]
        done = subprocess.run(command, input=request, capture_output=True, check=False)
        if done.returncode:
            raise FileFailsError("ONNX Runtime fails")
        return list(pickle.loads(done.stdout))

    def inner_values(self, arrays: Arrays) -> list[Any]:
        """Every value that a node of the main graph makes."""
        proto = self._proto()
        names = [name for node in proto.graph.node for name in node.output if name]
        del proto.graph.output[:], proto.graph.value_info[:]
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
        folder = b"" if isinstance(self._file, bytes) else os.path.dirname(os.fsencode(self._file))
        return self._run(_session(proto.SerializeToString(), folder), arrays)

    def _feed(self, arrays: Arrays) -> Arrays:
        feed = {}
        for port in self._session.get_inputs():
            if port.name not in arrays and port.name not in self._weights:
                raise FileFailsError(f"the file has an input '{port.name}' that the model lacks")
            given = arrays.get(port.name)
            if given is not None and given.dtype.kind == "c":
                given = np.stack([given.real, given.imag], -1)
            feed[port.name] = self._weights[port.name].numpy(force=True) if given is None else given
        return feed

    def _run(self, session: Any, arrays: Arrays) -> list[Any]:
        feed = self._feed(arrays)
        try:
            return list(session.run(None, feed))
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise FileFailsError(f"ONNX Runtime fails: {last_line(error)}") from error
