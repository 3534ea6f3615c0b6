"""Compares one result of a model with that of its export."""

from dataclasses import dataclass

import numpy as np

#: How many times the difference that noise has made in an element that element may be off.
_NOISE_MARGIN = 4
#: A relative change that rounding alone does not make.
_JUMP = 0.05
#: So many elements are enough for a quantile.
_SAMPLE = 10_000


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float | None
    #: Quantized values are rounded in steps that are the same for a whole tensor.
    quantized: bool = False

    @property
    def noise_limit(self) -> float:
        """Whoever asks for less than rounding noise gets no allowance for it."""
        return self.rtol + (self.atol or 0)

    def exceeded(self, want: np.ndarray, got: np.ndarray) -> np.ndarray:
        """Which elements of two arrays of one shape differ."""
        if want.dtype.kind != "f":
            return np.asarray(want != got)
        sizes = np.asarray(np.abs(want, dtype=np.promote_types(want.dtype, np.float32)))
        sizes[~np.isfinite(sizes)] = 0
        with np.errstate(all="ignore"):
            off = np.asarray(~(np.abs(got - want.astype(sizes.dtype)) <= self.rtol * sizes))
        if not off.any():
            return off
        limits = np.finfo(want.dtype)
        # Runtimes compute probabilities and activations to the last place of 1, at best. Zeros
        # alone, as where terms cancel, show no scale.
        last_place = min(2 * float(limits.eps), self.rtol) * min(sizes.max() or 1, 1)
        atol = self.rtol * self._floor(sizes) + last_place if self.atol is None else self.atol
        atol = np.broadcast_to(atol, off.shape)[off]
        want, got = want[off].astype(np.float64), got[off].astype(np.float64)
        # One side may overflow a step before the other.
        huge = np.minimum(np.abs(want), np.abs(got)) > limits.max / 4
        overflows = huge & (np.isinf(want) | np.isinf(got)) & (np.sign(want) == np.sign(got))
        off[off.copy()] = ~(np.isclose(got, want, self.rtol, atol, equal_nan=True) | overflows)
        return off

    def _floor(self, sizes: np.ndarray) -> np.ndarray:
        """The magnitude below which an element counts as zero.

        It follows the small elements, and those in the same row, column or channel, so that a
        score cannot hide beside a box in pixels.
        """
        if self.quantized or not sizes.any():
            return np.asarray(sizes.max(initial=0))
        nonzero = sizes[sizes > 0]
        if nonzero.size > _SAMPLE:
            nonzero = np.random.default_rng(0).choice(nonzero, _SAMPLE)
        floor = np.asarray(np.quantile(nonzero, 0.1, method="lower"))
        for axis in range(sizes.ndim):
            others = tuple(other for other in range(sizes.ndim) if other != axis)
            largest = sizes.max(others, keepdims=True)
            floor = np.minimum(floor, np.where(largest > 0, largest / 10, np.inf))
        return floor


def _forms(arrays: list[np.ndarray]) -> list[tuple[np.dtype, tuple[int, ...]]]:
    return [(array.dtype, array.shape) for array in arrays]


class Comparison:
    """One output of one call. A difference is open until a variation of the model explains it."""

    def __init__(
        self, want: list[np.ndarray], got: list[np.ndarray], tolerance: Tolerance, skip_nan: bool
    ) -> None:
        self.want, self._got, self._tolerance = want, got, tolerance
        self._same_form = _forms(want) == _forms(got)
        self._off: list[np.ndarray] = []
        self.is_informative = any(np.isfinite(array).any() for array in want)
        #: Whether most of it agrees with no appeal to noise.
        self.agrees = False
        self.is_open = not self._same_form
        if self._same_form:
            self._off = [
                tolerance.exceeded(wanted, found) & ~(skip_nan & np.isnan(wanted))
                for wanted, found in zip(want, got, strict=True)
            ]
            count = sum(int(off.sum()) for off in self._off)
            self.agrees = 2 * count < sum(int(np.isfinite(array).sum()) for array in want)
            self.is_open = count > 0

    @property
    def open_share(self) -> float:
        """The share of the elements that still differ, a single one apart."""
        count = sum(int(off.sum()) for off in self._off)
        return (count - 1) / sum(off.size for off in self._off) if count else 1

    def allow_for_noise(self, varied: list[np.ndarray]) -> None:
        if self._close_if_form_varies(varied) or not self._same_form:
            return
        for index, (want, got, other) in enumerate(zip(self.want, self._got, varied, strict=True)):
            explained = (want != other) & ~(np.isnan(want) & np.isnan(other))
            if want.dtype.kind == "f":
                with np.errstate(all="ignore"):
                    noise = np.abs(other.astype(np.float64) - want)
                    error = np.abs(got.astype(np.float64) - want)
                explained &= (error <= _NOISE_MARGIN * noise) | ~np.isfinite(noise)
            self._off[index] = self._off[index] & ~explained
        self.is_open = any(off.any() for off in self._off)

    def moved_rows(self, varied: list[np.ndarray]) -> list[np.ndarray]:
        """For each table of this output, the rows whose place the variation has given to others."""
        if _forms(varied) != _forms(self.want):
            return []
        return [
            ~np.isclose(other, want, _JUMP, _JUMP * np.abs(want).mean(), equal_nan=True).all(-1)
            for want, other in zip(self.want, varied, strict=True)
            if want.ndim > 1 and want.size
        ]

    def allow_for_order(self, rows: np.ndarray) -> None:
        """Leaves out these rows, if this output has them: a box's label moves with the box."""
        for index, off in enumerate(self._off):
            if off.shape[: rows.ndim] == rows.shape:
                self._off[index] = off & ~rows.reshape(rows.shape + (1,) * (off.ndim - rows.ndim))
        self.is_open &= not self._same_form or any(off.any() for off in self._off)

    def allow_for_chance(self, redrawn: list[np.ndarray]) -> bool:
        """Returns whether the output is random, in which case only its form is compared."""
        if self._close_if_form_varies(redrawn):
            return True
        pairs = zip(self.want, redrawn, strict=True)
        if all(np.array_equal(want, other, equal_nan=True) for want, other in pairs):
            return False
        self.give_up_values()
        return True

    def give_up_values(self) -> None:
        self.agrees, self.is_open = False, not self._same_form

    def _close_if_form_varies(self, varied: list[np.ndarray]) -> bool:
        if _forms(varied) == _forms(self.want):
            return False
        self.is_open = False
        return True

    def difference(self) -> str:
        if len(self._got) != len(self.want):
            return f"has {len(self._got)} tensors, but the model gives {len(self.want)}"
        for want, got in zip(self.want, self._got, strict=True):
            if _forms([want]) != _forms([got]):
                return (
                    f"is {got.dtype}{list(got.shape)}, "
                    f"but the model gives {want.dtype}{list(want.shape)}"
                )
        want, got, off = next(
            parts for parts in zip(self.want, self._got, self._off, strict=True) if parts[2].any()
        )
        with np.errstate(all="ignore"):
            errors = np.where(off, np.abs(got.astype(np.float64) - want), -1)
        worst = np.unravel_index(errors.argmax(), errors.shape)
        return (
            f"differs by up to {errors[worst]:.3g} in {off.sum()} of {off.size} elements: "
            f"{list(map(int, worst))} is {got[worst]!s}, but the model gives {want[worst]!s}"
        )
