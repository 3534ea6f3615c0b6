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
from shapeprop.exporting.converted import amend
from shapeprop.exporting.job import Job
from shapeprop.exporting.lowerings import LOWERINGS
from shapeprop.exporting.output import output_to
from shapeprop.exporting.proved_types import conform
from shapeprop.exporting.rebinding import refuse_rebound, tensor_attributes
from shapeprop.exporting.settings import Settings
from shapeprop.exporting.summary import Summary
from shapeprop.modes import has_script_in_training_mode, in_mode

_SCRIPT = (torch.jit.ScriptModule, torch.jit.ScriptFunction)
_MODES = {torch.onnx.TrainingMode.EVAL: False, torch.onnx.TrainingMode.TRAINING: True}


@dataclass
class _Thread(threading.local):
    settings: Settings | None = None
    summaries: list[Summary] = field(default_factory=list)
    job: Job | None = None
    verbose: bool = False


_thread = _Thread()
# The exporter keeps its state in globals, so it runs for one thread at a time.
_exporter_lock = threading.RLock()
_patch_lock = threading.Lock()
_users = 0


def _export(stock: Callable[..., Any], *positional: Any, **keywords: Any) -> Any:
    options = inspect.signature(stock).bind(*positional, **keywords).arguments
    job = _job_for(options)
    try:
        return _attempt(stock, options, job)
    except ModelError:
        if job.guarded:
            raise
    # What cannot be exported without the defaults of the domain checks them at run time.
    return _attempt(stock, options, replace(_job_for(options), guarded=True, verdict=job.verdict))


def _job_for(options: dict[str, Any]) -> Job:
    assert _thread.settings is not None
    opset = options.get("opset_version") or _constants.ONNX_DEFAULT_OPSET
    mode = _MODES.get(options.get("training", torch.onnx.TrainingMode.EVAL))
    trains = getattr(options["model"], "training", False) if mode is None else mode
    script_trains = has_script_in_training_mode(options["model"])
    are_inputs = options.get("keep_initializers_as_inputs") or not options.get(
        "export_params", True
    )
    return Job(
        _thread.settings,
        list(options.get("input_names") or ()),
        list(options.get("output_names") or ()),
        options.get("dynamic_axes") or {},
        opset,
        _lowered_by_user(opset),
        mode,
        bool(trains or are_inputs),
        for_training=bool(trains) or (mode is None and script_trains),
        came_in_training_mode=script_trains,
    )


def _attempt(stock: Callable[..., Any], given: dict[str, Any], job: Job) -> Any:
    options = given | {"input_names": job.input_names, "output_names": job.output_names}
    model, args = options["model"], options["args"]
    args = args if isinstance(args, tuple | list) else (args,)
    if not options.get("export_params", True):  # Nobody could supply a folded weight.
        options["do_constant_folding"] = False
    with output_to(options["f"]) as output, _exporter_lock, in_mode(model, job.training):
        if not isinstance(model, _SCRIPT):
            traced = utils._pre_trace_quant_model(model, args)
            if traced is not model:
                job.check_trace(model, args, as_module=True)
            model = traced
        if isinstance(model, _SCRIPT):
            job.prepare_script(model, args)
            # The exporter now needs no more of the model than its mode.
            stand_in = torch.nn.Identity().train(getattr(model, "training", False))
            options.update(model=stand_in, args=((),))
        _thread.job, _thread.verbose = job, bool(options.get("verbose"))
        try:
            with warnings.catch_warnings():  # What it leaves unfolded is still right.
                warnings.filterwarnings("ignore", "Constant folding - ")
                # It takes an instance norm for training. A real training trace has been refused.
                warnings.filterwarnings("ignore", "ONNX export mode is set to .*'instance_norm'")
                result = stock(**options | {"f": output.scratch, "dynamic_axes": {}})
        except (RuntimeError, TypeError, IndexError) as error:
            if isinstance(error, Error) or job.prepared is None:
                raise
            raise ModelError(f"the exporter failed: {_reason(error)}") from error
        finally:
            _thread.job = None
        finished, summary = job.finish(output.converted())
        output.write(finished)
    _thread.summaries.append(summary)
    return result


def _create_jit_graph(stock: Callable[..., Any], job: Job, model: Any, args: Any) -> Any:
    result = ()
    if job.prepared is None:
        job.check_trace(model, args, as_module=False)
        before = tensor_attributes(model)
        weights = torch.jit._unique_state_dict(model, keep_vars=True)
        graph, _, result, _ = stock(model, args)
        job.prepare_trace(graph, weights)
        refuse_rebound(before, model, job.tensors_read)
    return job.prepared.graph, job.prepared.parameters, result, None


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
    return [
        kind
        for kind, group in registration.registry._registry.items()
        if kind.startswith(("aten::", "prim::"))
        and group.get(opset) in group._functions._overrides.values()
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
        if name == "_jit_pass_onnx_deduplicate_initializers" and job.weights_may_change:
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
