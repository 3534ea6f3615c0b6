"""Exports with an option that only PyTorch's exporter has, and annotates the file."""

import io
from collections import Counter

import onnx

from shapeprop.analysis import Analysis
from shapeprop.annotation import annotate, annotate_file
from shapeprop.exporting.bridge import export_with_stock
from shapeprop.exporting.call import Call
from shapeprop.exporting.output import is_file_object, write_whole
from shapeprop.exporting.settings import Settings
from shapeprop.exporting.summary import Summary
from shapeprop.files import scratch_folder


def export_and_annotate(call: Call, settings: Settings, analysis: Analysis) -> Summary:
    if is_file_object(call.f):
        export_with_stock(call, plain := io.BytesIO())
        model = annotate(
            onnx.load_from_string(plain.getvalue()), ranges=settings.ranges, assume=settings.assume
        )
        write_whole(call.f, model.SerializeToString())
    else:
        with scratch_folder(call.f) as folder:
            export_with_stock(call, str(folder / "model.onnx"))
            annotate_file(
                folder / "model.onnx", call.f, ranges=settings.ranges, assume=settings.assume
            )
            model = onnx.load(folder / "model.onnx", load_external_data=False)
    weights = {weight.name for weight in model.graph.initializer}
    return Summary(
        analysis,
        [port.name for port in model.graph.input if port.name not in weights],
        [port.name for port in model.graph.output],
        dict(Counter(node.op_type for node in model.graph.node)),
        [],
    )
