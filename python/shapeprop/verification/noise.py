"""Runs a model as another correct implementation might: with other rounding, and other ties."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

#: Relative errors, somewhat above those of the kernels of either side.
_NOISE = {torch.float16: 2**-9, torch.bfloat16: 2**-6, torch.float32: 2**-19, torch.float64: 2**-48}
#: These copy, choose or fill, and never round.
_EXACT = frozenset(
    """
    _local_scalar_dense _to_copy _unsafe_view abs adaptive_max_pool2d amax amin aminmax cat clamp
    clamp_max clamp_min clone constant_pad_nd copy cummax cummin embedding empty empty_like
    empty_strided fill flip full full_like gather hardtanh im2col index index_put index_select
    kthvalue masked_fill masked_select max max_pool2d_with_indices max_pool3d_with_indices maximum
    median min minimum neg new_empty new_full reflection_pad1d reflection_pad2d relu repeat
    replication_pad1d replication_pad2d resize roll scalar_tensor scatter set sort stack take topk
    tril triu upsample_nearest2d where
    """.split()  # noqa: SIM905
)
#: Runtimes get these right to a fraction of 1, however small the result is.
_ABSOLUTE = frozenset(
    """
    celu cos elu erf erfc expm1 log1p log_sigmoid_forward mkldnn_rnn_layer sigmoid sin softplus
    """.split()  # noqa: SIM905
)
#: And these, which multiply their operand by such a function, to a fraction of that operand.
_GATED = frozenset(("gelu", "mish", "silu"))
#: These round positions or angles, so they err by a share of the largest element that grows with
#: the size.
_POSITIONAL = re.compile(r"_fft_|_?upsample_\w*(linear|cubic)|grid_sampler|linspace")


def _name(operator: Any) -> str:
    return str(operator.overloadpacket.__name__).removesuffix("_")


def _topk(x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, *_: Any) -> Any:
    return tuple(part.narrow(dim, 0, k).clone() for part in _sort(x, dim, largest))


def _sort(x: torch.Tensor, dim: int = -1, descending: bool = False, **_: Any) -> Any:
    return tuple(torch.sort(x, stable=True, dim=dim, descending=descending))


def _kthvalue(x: torch.Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    parts = (part.narrow(dim, k - 1, 1).clone() for part in _sort(x, dim))
    return tuple(part if keepdim else part.squeeze(dim) for part in parts)


#: torch leaves the order of equal elements open. ONNX puts the earlier one first.
_STABLE: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.topk.default: _topk,
    torch.ops.aten.sort.default: _sort,
    torch.ops.aten.kthvalue.default: _kthvalue,
}


def _exact_elements(tensor: torch.Tensor) -> torch.Tensor:
    """Masks, sizes and positions are numbers of few digits, which both sides compute exactly."""
    short = (tensor == tensor.round()) & (tensor.abs() < 2**16)
    if tensor.element_size() >= 4:
        short |= (torch.frexp(tensor)[0] * 2**12).frac() == 0
    nonzero = tensor != 0
    by_chance = 10 * (short & nonzero).sum() < nonzero.sum()
    return short & ~by_chance


class Variation(TorchDispatchMode):
    """Breaks ties as ONNX does, and moves each rounded result by a few units in the last place.

    The relative noise is multiplied by `gain`, and capped at `limit`. Two variations of one seed
    and opposite gains move each element both ways, so one crosses any threshold within reach.
    """

    def __init__(self, limit: float = 0, seed: int = 0, gain: int = 1) -> None:
        super().__init__()
        self._limit, self._gain = limit, gain
        self._generator = torch.Generator().manual_seed(seed)
        #: TorchScript would pass it on as a `RuntimeError`.
        self.interrupt: BaseException | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Shielding the mode from the compiler would import that, which takes seconds.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            return self._call(func, args, kwargs or {})
        except (KeyboardInterrupt, SystemExit) as interrupt:
            self.interrupt = interrupt
            raise

    def _call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func in _STABLE and args[0].dim():
            return _STABLE[func](*args, **kwargs)
        name = _name(func)
        gate = args[0].abs() if name in _GATED and self._limit else None
        result = func(*args, **kwargs)
        if name in _EXACT or func.is_view or torch.Tag.inplace_view in func.tags:
            return result
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if not isinstance(tensor, torch.Tensor) or not tensor.numel():
                continue
            if _POSITIONAL.match(name):
                shapes = (each.shape for each in (tensor, *args) if isinstance(each, torch.Tensor))
                longest = max(size for shape in shapes for size in (16, *shape))
                self.disturb(tensor, tensor.abs().max().item() * longest / 16)
            else:
                self.disturb(tensor, 1 if name in _ABSOLUTE else gate)
        return result

    def disturb(self, tensor: torch.Tensor, scale: torch.Tensor | float | None = None) -> None:
        """In place. By default, the noise is relative to each element."""
        if tensor.is_complex() and not tensor.is_conj():
            scale = tensor.abs()[..., None] if scale is None else scale
            tensor = torch.view_as_real(tensor)
        if tensor.dtype not in _NOISE or not self._limit or tensor.layout != torch.strided:
            return
        if 0 in tensor.stride() and tensor.numel() > 1:  # Its elements may share memory.
            return
        if scale is None:
            scale = tensor.masked_fill(_exact_elements(tensor), 0)
        size = max(-self._limit, min(self._gain * _NOISE[tensor.dtype], self._limit))
        noise = torch.empty_like(tensor).uniform_(-1, 1, generator=self._generator)
        noise += noise.sign()  # No element is left almost as it was.
        tensor.add_(noise.mul_(scale).nan_to_num_(0, 0, 0), alpha=size / 2)
