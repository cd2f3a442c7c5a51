"""`Stats.normalize` and `denormalize` for one field, written so that TorchScript compiles them."""

import math
from typing import Any

import torch
from torch import Tensor

from amsrecord._stats.fieldstats import FieldStats, coding_of
from amsrecord._stats.stats import Stats
from amsrecord.errors import ArgumentError, ArgumentTypeError

# A `Span` in types that TorchScript knows: start, stop, transform, its parameter, and base.
Spans = list[tuple[int, int, str, float, int]]


def spans_of(stats: Stats, field: str) -> Spans:
    spans = coding_of(stats, field).spans
    return [(start, stop, *(own or ("", 0.0)), base) for start, stop, own, base in spans]


def _forward(values: Tensor, name: str, parameter: float) -> Tensor:
    """`Transform.forward`."""
    if name == "asinh":
        return torch.asinh(values / parameter)
    if name == "boxcox":
        return torch.expm1(torch.log(values) * parameter) * (1 / parameter)
    if name == "log":
        above = values > parameter
        logs = torch.log(values.masked_fill(~above, 1.0))
        if parameter == 0:
            return logs.masked_fill(~above, math.nan)
        floored = logs.masked_fill(~above, math.log(parameter))
        return floored.masked_fill(~(values >= -parameter), math.nan)
    return values


def _inverse(values: Tensor, name: str, parameter: float) -> Tensor:
    """`Transform.inverse`."""
    if name == "asinh":
        return torch.sinh(values) * parameter
    if name == "boxcox":
        return torch.pow(torch.clamp(values * parameter + 1, min=0.0), 1 / parameter)
    return torch.exp(values) if name == "log" else values


def _code(values: Tensor, base: Tensor | None, spans: Spans, axis: int, inverse: bool) -> Tensor:
    """`Coding.encode`, or `Coding.decode`."""
    parts: list[Tensor] = []
    for start, stop, name, parameter, first in spans:
        part = values if axis == 0 else values.narrow(axis, start, stop - start)
        if not inverse:
            part = _forward(part, name, parameter)
        if base is not None and first >= 0:
            other = base if axis == 0 else base.narrow(axis, first, stop - start)
            if other.shape != part.shape[max(0, part.dim() - other.dim()) :]:
                raise ValueError(
                    f"the values have shape {values.shape} and the inputs {base.shape}: give the "
                    "same rows of both"
                )
            part = part + other if inverse else part - other
        parts.append(_inverse(part, name, parameter) if inverse else part)
    if len(parts) > 1:
        return torch.cat(parts, axis)
    return parts[0] if len(parts) == 1 else values


def _check(values: Tensor, shift: Tensor, axes: int) -> None:
    """Raise unless a row's first `axes` axes are those of `shift`. A grid may be of any size."""
    skipped = values.dim() - shift.dim()
    for axis in range(axes):
        if skipped < 0 or values.size(skipped + axis) != shift.size(axis):
            raise ValueError(
                f"the values have shape {values.shape}, but the statistics are for rows like "
                f"{shift.shape}: compute them on the same columns, or use stats.select"
            )


def _scale(values: Tensor, shift: Tensor, scale: Tensor, inverse: bool) -> Tensor:
    shift, scale = shift.to(values.device), scale.to(values.device)  # see `pin`
    return values * scale + shift if inverse else (values - shift) / scale


class _Layer(torch.nn.Module):
    shift: Tensor
    scale: Tensor
    base_shift: Tensor | None  # of the inputs, for residuals
    base_scale: Tensor | None
    first_shift: Tensor | None  # of a window's first step, for differences
    first_scale: Tensor | None
    _spans: Spans
    _base_spans: Spans

    def __init__(self, stats: Stats, field: str):
        super().__init__()
        if not isinstance(stats, Stats):
            raise ArgumentTypeError(f"stats must be data.stats(), not {stats!r}")
        if not stats[field].is_feature:
            raise ArgumentError(f"{field!r} is no feature, so it is never normalised")
        coding = coding_of(stats, field)
        base = stats[coding.base] if coding.base else None
        self._keep("", stats[field])
        self._keep("base_", base)
        self._keep("first_", stats[field].states)
        self._axes, self._base_axes = stats[field].mean.ndim, base.mean.ndim if base else 0
        self._spans, self._column_axis = spans_of(stats, field), coding.axis
        self._base_spans = spans_of(stats, coding.base) if base else []

    def _keep(self, prefix: str, field: FieldStats | None) -> None:
        for name in ("shift", "scale"):
            values = torch.tensor(getattr(field, name)) if field else None
            self.register_buffer(prefix + name, values)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        if "_spans" not in state:  # pickled by a release without transforms
            self._keep("base_", None)
            self._keep("first_", None)
            self._spans, self._base_spans, self._column_axis, self._base_axes = [], [], 0, 0

    def _base(self, inputs: Tensor | None, inverse: bool) -> Tensor | None:
        """The transformed inputs, if the field has residuals."""
        shift, scale = self.base_shift, self.base_scale
        if shift is None or scale is None:
            return None
        else:  # noqa: RET505 (TorchScript skips this branch only if it is one)
            if inputs is None:
                raise ValueError(
                    "this field is learnt as a difference from the inputs, so pass them as the "
                    "second argument: as recorded to Normalize, and normalised to Denormalize"
                )
            _check(inputs, shift, self._base_axes)
            if inverse:
                return _scale(inputs.to(shift.dtype), shift, scale, True)
            return _code(inputs.to(shift.dtype), None, self._base_spans, self._column_axis, False)

    def _scaled(self, values: Tensor, inverse: bool) -> Tensor:
        shift, scale = self.first_shift, self.first_scale
        if shift is None or scale is None:
            return _scale(values, self.shift, self.scale, inverse)
        else:  # noqa: RET505
            if values.dim() != self.shift.dim() + 2:
                raise ValueError(
                    "these statistics are of differences, so the values need the axes (windows, "
                    f"steps) before those of a row, but their shape is {values.shape}"
                )
            later = values[:, 1:] if inverse else values[:, 1:] - values[:, :-1]
            first = _scale(values[:, :1], shift, scale, inverse)
            joined = torch.cat([first, _scale(later, self.shift, self.scale, inverse)], 1)
            return joined.cumsum(1) if inverse else joined

    def _like(self, result: Tensor, values: Tensor) -> Tensor:
        if self.shift.element_size() < 4:  # the whole model is in half precision
            return result
        return result.to(result_type(values))


def result_type(values: Tensor) -> torch.dtype:
    """The type of the values, unless that is so narrow that a result could overflow it."""
    keeps_type = values.is_floating_point() and values.element_size() >= 4
    return values.dtype if keeps_type else torch.float32


class Normalize(_Layer):
    """`stats.normalize` for one field, as a layer. Its buffers go wherever the model goes."""

    def forward(self, values: Tensor, inputs: Tensor | None = None) -> Tensor:
        """Residuals need the `inputs` of the same rows, as they were recorded."""
        _check(values, self.shift, self._axes)
        wide, base = values.to(self.shift.dtype), self._base(inputs, False)
        coded = _code(wide, base, self._spans, self._column_axis, False)
        return self._like(self._scaled(coded, False), values)


class Denormalize(_Layer):
    """`stats.denormalize` for one field, as a layer."""

    def forward(self, values: Tensor, inputs: Tensor | None = None) -> Tensor:
        """Residuals need the normalised `inputs` of the same rows."""
        _check(values, self.shift, self._axes)
        coded, base = self._scaled(values.to(self.shift.dtype), True), self._base(inputs, True)
        return self._like(_code(coded, base, self._spans, self._column_axis, True), values)


def pin(layer: torch.nn.Module) -> None:
    """Turn a layer's buffers into plain attributes, which stay float64 when a model is cast."""
    for name, buffer in list(layer.named_buffers()):
        delattr(layer, name)
        setattr(layer, name, buffer)
