"""Chooses between our own back end and the stock exporter, while there are two."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from shapeprop import _native
from shapeprop.errors import ModelError
from shapeprop.exporting.job import Job

#: Private: "native" or "stock" allows only that one. Otherwise stock takes what ours refuses.
_SWITCH = "SHAPEPROP_BACK_END"
_OPSETS = range(9, 21)


def _needs_stock(job: Job) -> bool:
    """For the options that only make sense inside it."""
    kind = job.call.get("operator_export_type") or torch.onnx.OperatorExportTypes.ONNX
    return bool(
        kind != torch.onnx.OperatorExportTypes.ONNX
        or job.call.get("export_modules_as_functions")
        or job.call.get("verbose")
        or job.opset not in _OPSETS
    )


class NativeAttempt:
    def __init__(self, bridge: Callable[[torch.Graph], bytes]) -> None:
        self._bridge = bridge
        self._refusal: ModelError | None = None
        self.is_final = os.environ.get(_SWITCH) == "native"

    def compile(self, job: Job) -> Any:
        """None if the stock exporter is to go on."""
        is_off = os.environ.get(_SWITCH) == "stock" or _needs_stock(job)
        if self._refusal or (is_off and not self.is_final):
            return None
        options = job.options()
        options.bridge = self._bridge
        try:
            return job.compile(_native.OnnxModel, options)
        except ModelError as error:
            if self.is_final:
                raise
            self._refusal = error
            return None

    @contextmanager
    def explaining_refusals(self) -> Iterator[None]:
        """Stock stops at the first operator that it lacks, where we list them all."""
        try:
            yield
        except ModelError as error:
            lacks_operator = isinstance(error.__cause__, torch.onnx.errors.UnsupportedOperatorError)
            if self._refusal and lacks_operator:
                raise self._refusal from None
            raise
