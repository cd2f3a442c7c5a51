"""An ensemble in physical units, with a gate that says which of its answers to trust."""

import copy
import math
import zlib
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from amsrecord._base import checks
from amsrecord._base.checks import Array
from amsrecord._dataset.dataset import Dataset
from amsrecord._deploy import calibration, files, native
from amsrecord._deploy.calibration import Calibration
from amsrecord._deploy.layers import Denormalize, Normalize, pin, result_type
from amsrecord._deploy.regions import fit_regions, region_count
from amsrecord._schema.names import INPUTS, OUTPUTS, SIDES
from amsrecord._stats.fieldstats import FieldStats, coding_of, varies
from amsrecord._stats.stats import Stats
from amsrecord.errors import ArgumentError, ArgumentTypeError

_TRIAL_ROWS = 8
_BLOCK_ROWS = 2**13  # that the members get at a time while they are calibrated


class Surrogate(torch.nn.Module):
    """Maps rows of inputs to (outputs, uncertainty), both as (rows, outputs).

    A row is trusted where all of its uncertainty is below 1. Until `calibrate`, none is.

    Args:
        members: Trained networks from normalised inputs to normalised outputs. They are copied.
        stats: The statistics that they were trained with.
    """

    __constants__ = ("_refused", "_largest_input")
    _refused = 1e6  # the uncertainty of an unfamiliar row; even a sum of many is finite in float32
    _largest_input = 1e9  # normalised; a larger one counts as infinite, as in the C evaluator

    threshold: Tensor  # the spread that has the uncertainty 1
    region_weights: Tensor
    region_biases: Tensor
    _io_type: Tensor  # empty; its type is the one that AMS is told, and follows a cast

    def __init__(self, members: Iterable[torch.nn.Module], stats: Stats):
        super().__init__()
        self._normalize, self._denormalize = Normalize(stats, INPUTS), Denormalize(stats, OUTPUTS)
        pin(self._normalize)
        pin(self._denormalize)
        _check_stats(stats)
        self._stats, self._columns = stats, len(stats[INPUTS].mean)
        self.members = _copies(members)
        self._low, self._high = map(torch.tensor, _box(stats))
        self._varies = torch.tensor(varies(stats[OUTPUTS]))

        held = [*self.members.parameters(), *self.members.buffers()]
        like = next((own for own in held if own.is_floating_point()), torch.empty(0))
        width = region_count(self._columns) * self._columns
        self.register_buffer("threshold", like.new_zeros(()))
        self.register_buffer("region_weights", like.new_zeros(width, self._columns))
        self.register_buffer("region_biases", like.new_zeros(width))
        is_single = all(stats[side].dtype.itemsize <= 4 for side in SIDES)
        io_type = like.new_empty(0, dtype=torch.float32 if is_single else torch.float64)
        self.register_buffer("_io_type", io_type, persistent=False)
        self._members_crc = 0  # of their weights when the gate was set
        self.eval()
        self._check_members()

    def _check_members(self) -> None:
        if self.threshold.element_size() < 4:
            raise ArgumentError("the gate needs float32 or float64: convert each member's .float()")
        rows, wanted = self._trial_rows(), (_TRIAL_ROWS, len(self._varies))
        for number, member in enumerate(self.members):
            try:
                found = member(rows.clone())
            except (RuntimeError, TypeError) as error:
                found = error
            if getattr(found, "shape", None) != wanted:
                raise ArgumentError(
                    f"member {number} must map {rows.dtype} of shape {(*rows.shape,)} to {wanted}, "
                    f"as the statistics have it, but gave {getattr(found, 'shape', found)!r}"
                )
            alone = member(rows[:2].clone())
            if not torch.allclose(alone, found[:2], 1e-2, 1e-3, equal_nan=True):
                raise ArgumentError(
                    f"the answers of member {number} are random, or depend on the other rows of a "
                    "call, so no gate would hold. If it is a trace, call its eval() before tracing"
                )

    def _trial_rows(self) -> Tensor:
        """Normalised inputs that differ from each other."""
        values = torch.arange(_TRIAL_ROWS * self._columns).reshape(_TRIAL_ROWS, -1)
        return (values * 2.4).sin().to(self.threshold)

    def train(self, mode: bool = True) -> "Surrogate":
        """Stay in evaluation mode, for which the gate was set, even inside a model that trains."""
        return super().train(False)

    def get_extra_state(self) -> Tensor:
        """What the gate was set for: the members' checksum, and the statistics' scaling."""
        fields = (self._stats[side] for side in SIDES)
        scaling = [values for field in fields for values in (field.shift, field.scale)]
        return torch.from_numpy(np.concatenate([[self._members_crc], *scaling]))

    def set_extra_state(self, state: Tensor) -> None:
        own = self.get_extra_state()
        if state.shape != own.shape or not torch.allclose(state[1:].to(own), own[1:], 1e-9, 0):
            self.threshold.zero_()
            raise ArgumentError(
                "this checkpoint is of a Surrogate with other statistics: make one with those"
            )
        self._members_crc = int(state[0])

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs for rows of inputs, in physical units, and their uncertainty."""
        if not isinstance(inputs, Tensor):
            raise TypeError("a Surrogate takes a tensor, such as torch.from_numpy(rows)")
        if inputs.dim() == 0 or inputs.size(-1) != self._columns:
            raise ValueError(f"the inputs must be (rows, {self._columns}), not {inputs.shape}")
        normal, is_finite = self._normalized(inputs)
        mean, spread = self._predict(normal)
        outputs = self._denormalize(mean, normal).masked_fill(~is_finite, math.nan)
        outputs = outputs.to(result_type(inputs)).contiguous()
        is_sound = outputs.isfinite().all(-1, keepdim=True) & self._is_in_box(normal)
        ratio = (spread / self.threshold).nan_to_num(self._refused).clamp(max=self._refused)
        uncertainty = ratio.masked_fill(~(is_sound & self._is_in_region(normal)), self._refused)
        return outputs, uncertainty.to(outputs.dtype).contiguous()

    def _normalized(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Normalised rows in float64, and which were finite. The others are replaced by zeros."""
        normal = self._normalize(inputs.double())
        is_finite = (normal.abs() <= self._largest_input).all(-1, keepdim=True)
        return normal.masked_fill(~is_finite, 0.0), is_finite

    def _predict(self, normal: Tensor) -> tuple[Tensor, Tensor]:
        """The members' mean and standard deviation. For a constant output, both are 0."""
        narrow = normal.to(self.threshold.dtype)
        # Each member gets a copy, since its first layer might work in place.
        guesses = torch.stack([member(narrow.clone()) for member in self.members]).double()
        guesses = guesses.masked_fill(~self._varies.to(normal.device), 0.0)
        mean = guesses.mean(0)
        return mean, (guesses - mean).square().mean(0).sqrt()

    def _is_in_box(self, normal: Tensor) -> Tensor:
        low, high = self._low.to(normal.device), self._high.to(normal.device)
        return ((low <= normal) & (normal <= high)).all(-1, keepdim=True)

    def _is_in_region(self, normal: Tensor) -> Tensor:
        weights, biases = self.region_weights, self.region_biases
        offsets = torch.nn.functional.linear(normal.to(weights.dtype), weights, biases)
        return (
            torch.unflatten(offsets.square(), -1, [-1, self._columns]).sum(-1).amin(-1, True) <= 1
        )

    @torch.jit.unused
    def calibrate(self, held_out: Dataset, tolerance: float) -> Calibration:
        """Set the gate, so that 99% of the trusted rows of `held_out` are within `tolerance`.

        The tolerance is in normalised units, and holds for each output of a row. If no gate can
        meet it, this raises `DataError` and changes nothing.
        """
        if not 0 < (tolerance := checks.real("tolerance", tolerance)) < math.inf:
            raise ArgumentError(f"tolerance must be positive and finite, not {tolerance}")
        batch = calibration.read_held_out(held_out, self._stats)
        truth = self._stats.normalize(batch)
        outputs, mean, spread, in_box = self._survey(batch[INPUTS])
        errors = np.nan_to_num(np.abs(mean - truth[OUTPUTS]), nan=math.inf, posinf=math.inf)
        worst, spread = errors.max(1), spread.max(1)

        is_familiar = in_box & np.isfinite(outputs).all(1) & np.isfinite(spread)
        if is_familiar.any():
            checked = truth[INPUTS][is_familiar & (worst <= tolerance)]
            regions = fit_regions(self._training_rows(truth[INPUTS][is_familiar]), checked)
            is_familiar[is_familiar] = regions.contain(truth[INPUTS][is_familiar])
        threshold = calibration.choose_threshold(
            spread[is_familiar], worst[is_familiar], tolerance, len(worst)
        )
        self.threshold.fill_(threshold)
        self._members_crc = _crc(self.members)
        self.region_weights.copy_(torch.from_numpy(regions.weights).flatten(0, 1))
        self.region_biases.copy_(torch.from_numpy(regions.biases).flatten())

        trusted = is_familiar & (spread < threshold)
        measured = trusted & np.isfinite(worst)
        columns = self._stats[OUTPUTS].names

        def by_column(values: Array) -> dict[str, float]:
            return dict(zip(columns, np.sqrt(np.square(values).mean(0)).tolist()))

        return Calibration(
            rows=len(worst),
            answered=float(trusted.mean()),
            unfamiliar=float(1 - is_familiar.mean()),
            within=float((worst[trusted] <= tolerance).mean()),
            error=by_column(errors[measured]),
            physical_error=by_column(outputs[measured] - batch[OUTPUTS][measured]),
        )

    @torch.jit.unused
    def _survey(self, inputs: Array) -> list[Array]:
        """The rows' outputs, normalised outputs and spreads, and which are in the training box."""
        parts = []
        for block in torch.split(torch.from_numpy(inputs), _BLOCK_ROWS):
            normal, is_finite = self._normalized(block.to(self.threshold.device))
            mean, spread = self._predict(normal)
            in_box = (is_finite & self._is_in_box(normal))[:, 0]
            parts.append([self._denormalize(mean, normal), mean, spread, in_box])
        return [torch.cat(blocks).numpy(force=True) for blocks in zip(*parts)]

    @torch.jit.unused
    def _training_rows(self, held_out: Array) -> Array:
        """Normalised inputs like those trained on. Older statistics keep none of their own."""
        if (sample := self._stats[INPUTS].sample) is not None:
            rows: Array = self._stats.normalize({INPUTS: sample})[INPUTS]
            if (is_finite := np.isfinite(rows).all(1)).any():
                return np.asarray(rows[is_finite])
        return np.random.default_rng(0).permutation(held_out)[:_BLOCK_ROWS]

    @torch.jit.unused
    def save(self, path: checks.PathLike, *, dtype: torch.dtype | str | None = None) -> None:
        """Write TorchScript, which AMS and FTorch load. It replaces only another such file.

        Args:
            dtype: The type that AMS is told to call it with; by default that of the recording.
        """
        self._require_gate()
        name = str(dtype).removeprefix("torch.") if isinstance(dtype, torch.dtype) else dtype
        model = copy.deepcopy(self)
        if name is not None:
            io_type = getattr(torch, checks.dtype(name, floating=True).name)
            model._io_type = model._io_type.to(io_type)
        files.save_script(path, model, self._trial_rows())

    @torch.jit.unused
    def save_native(self, path: checks.PathLike) -> None:
        """Write the file that the C, C++ and Fortran evaluator loads. It replaces only another."""
        self._require_gate()
        gate = native.Gate(
            float(self.threshold), *_box(self._stats), self.region_weights, self.region_biases
        )
        files.save_native(path, native.encode(self.members, self._stats, gate))

    @torch.jit.unused
    def _require_gate(self) -> None:
        if not self.threshold > 0:
            raise ArgumentError(
                "this Surrogate has no gate yet, so it would trust no row: first call "
                "calibrate(held_out, tolerance=0.05)"
            )
        if self._members_crc != _crc(self.members):
            raise ArgumentError("the members have changed since the gate was set: calibrate again")

    @torch.jit.export
    def get_ams_info(self) -> dict[str, str]:
        """The type and the device that AMS should call it with, as text."""
        is_double = self._io_type.dtype == torch.float64
        kind = "float64" if is_double else "float32"
        return {"ams_type": kind, "ams_device": self._io_type.device.type}

    @torch.jit.export
    def get_ams_dtype(self) -> torch.dtype:
        """That type, for the versions of AMS that ask for it alone."""
        return self._io_type.dtype

    @torch.jit.export
    def get_ams_device(self) -> torch.device:
        """That device, likewise."""
        return self._io_type.device


def _copies(members: Iterable[torch.nn.Module]) -> torch.nn.ModuleList:
    is_list = isinstance(members, Iterable) and not isinstance(members, torch.nn.Sequential)
    given = list(members) if is_list else []
    if not given or not all(isinstance(member, torch.nn.Module) for member in given):
        raise ArgumentTypeError(
            "members must be a list of one or more torch modules, as in [first, second, third]"
        )
    try:
        with torch.no_grad():  # or the copy of a traced member would depend on its original
            return torch.nn.ModuleList(map(copy.deepcopy, given)).requires_grad_(False)
    except RuntimeError as error:
        raise ArgumentError(
            "a member cannot be copied. First make any pruning or weight_norm permanent, with "
            f"torch's function that removes it: {error}"
        ) from error


def _crc(members: torch.nn.Module) -> int:
    """A checksum of the weights that a cast or a move to another device does not change."""
    crc = 0
    for values in members.state_dict().values():
        if isinstance(values, Tensor):
            crc = zlib.crc32(values.float().numpy(force=True).tobytes(), crc)
    return crc


def _check_stats(stats: Stats) -> None:
    for side in SIDES:
        field = stats[side]
        if field.mean.ndim != 1 or field.pooled_axes or field.states or not field.names:
            raise ArgumentError(
                f"a Surrogate maps flat rows of inputs to outputs, but the statistics of {side!r} "
                "are of grids, arrays or differences: put Normalize and Denormalize around such a "
                "model"
            )
        if not field.count.all():
            raise ArgumentError(
                f"{field.names[field.count.argmin()]!r} has no finite value in the statistics: "
                "select the other columns"
            )


def _box(stats: Stats) -> tuple[Array, Array]:
    """The normalised range of each training input, and what rounding to float32 may add to it."""
    field: FieldStats = stats[INPUTS]
    sizes = np.maximum(np.abs(field.min), np.abs(field.max))
    for start, stop, transform, _ in coding_of(stats, INPUTS).spans:
        for place in range(start, stop) if transform else ():
            assert transform
            sizes[place] = max(map(transform.magnitude, (field.min[place], field.max[place])))
    low, high = field.min - 2.0**-23 * sizes, field.max + 2.0**-23 * sizes
    return (low - field.shift) / field.scale, (high - field.shift) / field.scale
