"""The only module that touches private parts of `torch.onnx`.

It swaps a few of the exporter's functions for ones that act only on a thread inside `hooked`.
"""

import functools
import inspect
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch.onnx import _constants
from torch.onnx._internal.torchscript_exporter import _globals, jit_utils, registration, utils

from shapeprop import _native
from shapeprop.errors import Error, ModelError
from shapeprop.exporting.converted import amend, check_types
from shapeprop.exporting.job import Job
from shapeprop.exporting.lowerings import LOWERINGS
from shapeprop.exporting.native import NativeAttempt
from shapeprop.exporting.output import check_destination, output_to, write_native
from shapeprop.exporting.proved_types import conform
from shapeprop.exporting.rebinding import refuse_rebound, tensor_attributes
from shapeprop.exporting.settings import Settings
from shapeprop.exporting.summary import Summary
from shapeprop.modes import has_script_in_training_mode, in_mode

_SCRIPT = (torch.jit.ScriptModule, torch.jit.ScriptFunction)


@dataclass
class _Thread(threading.local):
    settings: Settings | None = None
    summaries: list[Summary] = field(default_factory=list)
    job: Job | None = None
    verbose: bool = False
    native: Any = None
    #: The lists of input and output names that the running exporter was given.
    names: Any = None


_thread = _Thread()
# The exporter keeps its state in globals, so it runs for one thread at a time.
_exporter_lock = threading.RLock()
_patch_lock = threading.Lock()
_users = 0


class _ExportedError(Exception):
    """Leaves the stock exporter, which was only needed to trace the module."""


def _export(stock: Callable[..., Any], *positional: Any, **keywords: Any) -> None:
    assert _thread.settings is not None
    call = inspect.signature(stock).bind(*positional, **keywords).arguments
    opset = call.get("opset_version") or _constants.ONNX_DEFAULT_OPSET
    trains = has_script_in_training_mode(call["model"])
    job = Job(_thread.settings, call, opset, _lowered_by_user(opset), trains)
    check_destination(call["f"])
    _thread.native = NativeAttempt(functools.partial(_convert_one_node, job))
    try:
        with _thread.native.explaining_refusals():
            try:
                _attempt(stock, job)
            except ModelError:
                if job.guarded or _thread.native.is_final:
                    raise
                # What cannot be exported without the domain's defaults checks them at run time.
                _attempt(stock, replace(job, guarded=True, prepared=None, _warnings=[]))
    except _ExportedError:
        pass


def _attempt(stock: Callable[..., Any], job: Job) -> None:
    options = job.call | {"input_names": [], "output_names": [], "dynamic_axes": {}}
    model, args = options["model"], options["args"]
    args = args if isinstance(args, tuple | list) else (args,)
    if not options.get("export_params", True):  # Nobody could supply a folded weight.
        options["do_constant_folding"] = False
    _thread.names = options["input_names"], options["output_names"]
    with _exporter_lock, in_mode(model, job.training):
        if not isinstance(model, _SCRIPT):
            traced = utils._pre_trace_quant_model(model, args)
            if traced is not model:
                job.check_trace(model, args, as_module=True)
            model = traced
        if isinstance(model, _SCRIPT):
            job.take_script(model, args)
            _export_natively_or_prepare(job, lambda _: None)
            # The exporter now needs no more of the model than its mode.
            stand_in = torch.nn.Identity().train(getattr(model, "training", False))
            options.update(model=stand_in, args=((),))
        with output_to(options["f"]) as output:
            _thread.job, _thread.verbose = job, bool(options.get("verbose"))
            try:
                with warnings.catch_warnings():  # What it leaves unfolded is still right.
                    warnings.filterwarnings("ignore", "Constant folding - ")
                    # It takes an instance norm for training. A real training trace is refused.
                    warnings.filterwarnings("ignore", "ONNX export mode is .*'instance_norm'")
                    stock(**options | {"f": output.scratch})
            except (RuntimeError, TypeError, IndexError) as error:
                if isinstance(error, Error) or job.prepared is None:
                    raise
                raise ModelError(f"the exporter failed: {_reason(error)}") from error
            finally:
                _thread.job = None
            finished, native_summary = job.prepared.finish(output.converted())
            check_types(finished, native_summary.operators)
            summary = job.summarize(native_summary)
            output.write(finished)
    _thread.summaries.append(summary)


def _export_natively_or_prepare(job: Job, check: Callable[[list[torch.Tensor]], None]) -> None:
    """`check` is given the tensors that the results depend on."""
    if (compiled := _thread.native.compile(job)) is not None:
        check(compiled.tensors_read())
        summary = job.summarize(compiled.summary())
        write_native(compiled, job.call["f"])
        _thread.summaries.append(summary)
        raise _ExportedError
    job.prepared = job.compile(_native.StockExport, job.options())
    check(job.prepared.tensors_read())
    # The exporter holds these very lists.
    _thread.names[0][:], _thread.names[1][:] = job.prepared.input_names, job.prepared.output_names


def _create_jit_graph(stock: Callable[..., Any], job: Job, model: Any, args: Any) -> Any:
    result = ()
    if job.prepared is None:
        job.check_trace(model, args, as_module=False)
        before = tensor_attributes(model)
        weights = torch.jit._unique_state_dict(model, keep_vars=True)
        graph, _, result, _ = stock(model, args)
        job.nesting = torch.jit._flatten(tuple(args))[1]
        job.take_trace(graph, weights)
        _export_natively_or_prepare(job, functools.partial(refuse_rebound, before, model))
    return job.prepared.graph, job.prepared.parameters, result, None


def _convert_one_node(job: Job, graph: torch.Graph) -> bytes:
    """The bridge: runs the user's symbolic function, in the exporter that it was written for."""
    state, kind = _globals.GLOBALS, torch.onnx.OperatorExportTypes.ONNX
    site = _native.site_of(list(graph.nodes())[-1])
    before = state.in_onnx_export, state.export_onnx_opset_version, _thread.job
    state.in_onnx_export, state.export_onnx_opset_version, _thread.job = True, job.opset, None
    try:
        utils._trigger_symbolic_function_registration()
        converted: Any = utils._optimize_graph(graph, kind)
        opsets = job.call.get("custom_opsets") or {}
        made = converted._export_onnx({}, job.opset, {}, False, kind, True, False, opsets)
    except Exception as error:  # The function may raise anything.
        raise ModelError(f"cannot export {site}: {_reason(error)}") from error
    finally:
        state.in_onnx_export, state.export_onnx_opset_version, _thread.job = before
    return bytes(made[0])


def _reason(error: Exception) -> str:
    """The exporter's first sentences, without the graph that it appends."""
    first_line = str(error).strip().partition("\n")[0]
    return first_line.partition("  [Caused by")[0].partition(" Please ")[0][:400].rstrip(". ") + "."


def _run_symbolic_function(
    stock: Callable[..., Any],
    job: Job,
    graph: torch.Graph,
    block: torch.Block,
    node: torch.Node,
    inputs: Any,
    env: Any,
    values_in_env: Any,
    new_nodes: Any,
    *rest: Any,
) -> Any:
    kind, opset = node.kind(), _globals.GLOBALS.export_onnx_opset_version

    def lower(*operands: Any) -> Any:
        return stock(graph, block, node, operands, env, values_in_env, new_nodes, *rest)

    g = jit_utils.GraphContext(graph, block, opset, node, {}, env, values_in_env, new_nodes)
    try:
        own = None if kind in job.lowered_by_user else LOWERINGS.get(kind)
        result = own(g, job.prepared, lower, *inputs) if own else lower(*inputs)
    except Error:
        raise
    except torch.onnx.errors.UnsupportedOperatorError as error:
        cure = "use a newer opset" if "was added in" in str(error) else _REGISTER
        raise ModelError(
            f"cannot export {_native.site_of(node)}: {_reason(error)} To go on, {cure}."
        ) from error
    except Exception as error:
        raise ModelError(
            f"cannot export {_native.site_of(node)}: {_reason(error)} To go on, fix the sizes that "
            f"it depends on in the input spec, or {_REGISTER}."
        ) from error
    return conform(g, node, result)


_REGISTER = "write it with other operators, or use torch.onnx.register_custom_op_symbolic"


def _lowered_by_user(opset: int) -> list[str]:
    """torchvision registers symbolic functions as it is imported. Those are not the user's."""
    return [
        kind
        for kind, group in registration.registry._registry.items()
        if (function := group.get(opset)) in group._functions._overrides.values()
        and not getattr(function, "__module__", "").startswith("torchvision.")
    ]


class _Passes:
    """Stands for `torch._C` in the exporter, to leave out or to watch some of its passes."""

    # The facts stand in for its inference over the whole graph, and for the example outputs.
    _SKIPPED = ("_jit_pass_onnx_graph_shape_type_inference", "_jit_pass_onnx_assign_output_shape")
    # It would print the whole graph on any failure.
    _QUIET = ("_jit_onnx_log", "_jit_set_onnx_log_enabled")

    def __getattr__(self, name: str) -> Any:
        job = _thread.job
        if job is None:
            return getattr(torch._C, name)
        if name in self._SKIPPED or (name in self._QUIET and not _thread.verbose):
            return lambda *_: None
        if name == "_jit_pass_onnx_deduplicate_initializers" and job.options().weights_may_change:
            return lambda _graph, weights, _training: weights
        if name == "_jit_pass_onnx_assign_scoped_names_for_node_and_value":
            return functools.partial(self._rename, job, getattr(torch._C, name))
        return getattr(torch._C, name)

    @staticmethod
    def _rename(job: Job, stock: Callable[..., None], graph: torch.Graph) -> None:
        amend(graph)
        job.prepared.find_seeds(graph)
        stock(graph)
        job.prepared.publish_seeds()


def _during_job(stock: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def dispatch(*args: Any, **keywords: Any) -> Any:
        job = _thread.job
        return stock(*args, **keywords) if job is None else ours(stock, job, *args, **keywords)

    return dispatch


def _when_enabled(stock: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def dispatch(*args: Any, **keywords: Any) -> Any:
        if _thread.settings is None:
            return stock(*args, **keywords)
        return ours(stock, *args, **keywords)

    return dispatch


def _public_export(stock: Callable[..., Any], model: Any, *args: Any, **keywords: Any) -> Any:
    if isinstance(model, _SCRIPT):  # The new exporter, which is the default, refuses these.
        keywords.setdefault("dynamo", False)
    return stock(model, *args, **keywords)


def _replacements() -> dict[tuple[Any, str], Any]:
    return {
        (torch.onnx, "export"): _when_enabled(torch.onnx.export, _public_export),
        (utils, "_export"): _when_enabled(utils._export, _export),
        (utils, "_create_jit_graph"): _during_job(utils._create_jit_graph, _create_jit_graph),
        (utils, "_run_symbolic_function"): _during_job(
            utils._run_symbolic_function, _run_symbolic_function
        ),
        (utils, "_C"): _Passes(),
    }


_originals = {place: getattr(*place) for place in _replacements()}


@contextmanager
def hooked(settings: Settings) -> Iterator[list[Summary]]:
    """Yield a list that gains a summary for each export of this thread."""
    global _users
    with _patch_lock:
        if _users == 0:
            for place, replacement in _replacements().items():
                _originals[place] = getattr(*place)
                setattr(*place, replacement)
        _users += 1
    outer = _thread.settings, _thread.summaries
    _thread.settings, _thread.summaries = settings, []
    try:
        yield _thread.summaries
    finally:
        _thread.settings, _thread.summaries = outer
        with _patch_lock:
            _users -= 1
            if _users == 0:
                for place, original in _originals.items():
                    setattr(*place, original)
