"""What a conversion to one file holds: its fields, attributes and rows, and what it lacks."""

import dataclasses
import itertools
import json
import math
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from amsrecord._base.checks import Array, Batch, Progress, listing
from amsrecord._base.ranges import holds, merge
from amsrecord._dataset import export
from amsrecord._dataset.dataset import (
    Dataset,
    describe,
    is_physics,
    require_labels,
    selection_of,
    uncertain_steps,
)
from amsrecord._dataset.export import Description, Loaded
from amsrecord._dataset.steps import has_partial_steps
from amsrecord._dataset.table import Part, Table
from amsrecord._fetch.virtual import GatheredFile
from amsrecord._files.attributes import partial_step_marks
from amsrecord._maintain.ancestry import ancestry
from amsrecord._maintain.sectioning import Sectioning
from amsrecord._maintain.targets import Blocks
from amsrecord._record.sampling.samplers import Sampler, Sampling
from amsrecord._schema import names
from amsrecord._schema.columns import free_name
from amsrecord._schema.fields import WEIGHT, Field, Role
from amsrecord._schema.layouts import CAFFE, Layout
from amsrecord._schema.rounding import round_in_place
from amsrecord.errors import ArgumentError, DataError

_MOST_GAPS = 4000  # ranges of rows without an extra, as many as fit in its attribute


class Conversion:
    """The rows of `table`, as a file of this name takes them. Parquet has no `layout`."""

    def __init__(
        self,
        data: Dataset,
        table: Table,
        path: Path,
        layout: Layout | None,
        sampler: Sampler | None,
        keep_bits: int | None,
    ):
        self._data, self._table, self._path = data, table, path
        self._layout, self._keep_bits = layout, keep_bits
        self._fields = fields = _fields_to_read(data, table, layout, is_sampled=bool(sampler))
        self._source = table.of(dict(fields))
        first = table.parts[0]
        key = first.info.rank or 0, zlib.crc32((first.file.run.stored or "").encode())
        self._sampling = Sampling(sampler, key) if sampler else None
        self._has_own_weight = names.WEIGHT in fields and not fields[names.WEIGHT].is_optional
        ours = (name for name, field in fields.items() if field.role is Role.WEIGHT)
        self._weight = next(ours, None) or free_name(names.WEIGHT, fields)
        if sampler:
            fields[self._weight] = WEIGHT._replace(name=self._weight)
        self._run_names = selection_of(data).catalog.runs
        runs = frozenset(self._run_names[part.file.run] for part in table.parts)
        self._names_runs = not layout and len(runs) > 1  # also those that only their folders name
        about = self._described()
        self.about = about._replace(runs=runs) if self._names_runs else about
        files = table.stored_files
        extras = dict.fromkeys(name for file in files for name in file.missing)
        self._partial = [name for name in extras if any(f.missing.get(name, True) for f in files)]
        self._sectioning = Sectioning(selection_of(data), is_sampled=bool(sampler))
        self._is_copy = self._sectioning.is_copy_as(path.name)
        self.sections = self._sectioning if layout and not self._is_copy else None
        self.rows = 0  # that `blocks` has given

    def _described(self) -> Description:
        about, table = describe(self._data), self._table
        merges_steps = (len(table.parts) > 1 and about.schema.stepped) or table.is_ragged
        schema = dataclasses.replace(
            about.schema,
            fields=self._fields,
            thinned=bool(self._layout)
            and (merges_steps or any(map(has_partial_steps, table.parts))),
            keep_bits=min(filter(None, (self._keep_bits, about.schema.keep_bits)), default=None),
            windowed=table.axes > (1,) or about.schema.windowed,
        )
        return about._replace(schema=schema)

    @property
    def has_states_alone(self) -> bool:
        """Whether all its sources were recorded without outputs."""
        sides = (len(part.info.schema.sides) for part in self._table.parts)
        return self.about.schema.layout.is_ams and all(count == 1 for count in sides)

    def attrs(self) -> dict[str, Array]:
        attrs = dict(self._sectioning.attrs)
        if not self._layout:
            return attrs
        if self._has_own_weight:
            attrs[names.WEIGHTS_NAME] = np.array(self._weight)
        attrs |= ancestry(self._table)
        if self._is_copy:
            attrs |= partial_step_marks((0, *pair) for pair in uncertain_steps(self._data))
        if self._layout is CAFFE and not self.about.schema.layout.is_ams:
            roles = {CAFFE.datasets(field)[0]: field.is_extra for field in self._fields.values()}
            if any(roles.values()) or any("/" in name.strip("/") for name in roles):
                attrs[names.PLAIN_FIELDS] = np.array(json.dumps(roles), object)
        return attrs

    def blocks(self, progress: Progress | None) -> Blocks:
        # Each column of a block costs some calls, so wide rows need larger blocks. But a sample's
        # draws depend on the blocks.
        source, sampling = self._source, self._sampling
        by_column = bool(self._layout and self._layout.by_column and not sampling)
        scale = min(8, 1 + source.row_bytes // 1024) if by_column else 1
        for start, stop in source.blocks(progress, scale):
            batch, part, places, steps = source.records(start, stop, by_column=by_column)
            if sampling:
                gridded = bool(self.about.schema.grid)
                kept, batch = _sampled(batch, sampling, self._weight, gridded=gridded)
                places, steps = places[kept], steps[kept]
            for name, field in self._fields.items():
                if self._keep_bits and field.takes_dtype and not field.is_optional:
                    round_in_place(batch[name], self._keep_bits)
            self.rows += len(steps)
            self._sectioning.note(start, places)
            if len(steps):
                run = self._run_names[part.file.run] if self._names_runs else None
                loaded = Loaded(batch, *export.origins(part, steps, run))
                yield loaded, self._lacking(batch, part, places)
        if not self.rows:
            raise no_rows(self._path)

    def _lacking(self, batch: Batch, part: Part, rows: Array) -> dict[str, Array]:
        """For each extra that some of a block's rows may lack, a mask of those."""
        lacking = {}
        for extra in self.about.schema.extras:
            if isinstance(part.file, GatheredFile) or extra.name in part.labels:
                if extra.name in self._partial:  # its members' marks do not count its rows
                    lacking[extra.name] = _is_filler(batch[extra.name], extra)
            elif gaps := part.info.lacking(extra):
                spans = rows[:, None] + np.array(part.offsets)
                lacking[extra.name] = np.asarray(holds(gaps, spans).any(1))
        return lacking

    def remarks(self) -> Iterator[str]:
        """What its user should know of the finished file. Each follows the file's name."""
        if self._sampling and self._has_own_weight:
            yield f"keeps the data's own 'weight', so the sample's weights are in {self._weight!r}"
        if lacking := [name for name in self._partial if name not in self._fields]:
            yield f"lacks the extras {listing(lacking)}, which only some rows have"
        if file := next((file for file in self._table.stored_files if file.left_out), None):
            yield f"lacks {listing(file.left_out)} of {file.path}, which are no fields"
        if (
            left_out := self.sections.lost_attributes
            if self.sections
            else self._sectioning.left_out
        ):
            yield (
                f"lacks the attributes {listing(left_out)}: the files differ in them, "
                "or they are not numbers or text"
            )
        sizes = (self.rows * math.prod(field.shape) for field in self._fields.values())
        if self._layout is CAFFE and any(size >= 2**31 for size in sizes):
            yield "has more than 2^31 values in a dataset, which Caffe cannot load"


def no_rows(path: Path) -> DataError:
    return DataError(f"there are no rows to write to {path}: select more")


def _fields_to_read(
    data: Dataset, table: Table, layout: Layout | None, *, is_sampled: bool
) -> dict[str, Field]:
    """Raises if a surrogate's rows would lose their mark, or a window its one weight."""
    if layout and not layout.by_column and layout is not selection_of(data).catalog.schema.layout:
        require_labels(data, f"the {layout.name} layout, whose readers know no predicate")
    fields, is_ams = dict(table.fields), bool(layout and layout.is_ams)
    if is_ams:
        fields |= _partial_extras(data)
    if not (names.PREDICATE in fields and fields[names.PREDICATE].is_optional):
        require_labels(data, "a file without one")
    elif is_physics(data):
        del fields[names.PREDICATE]
    if table.window and (is_sampled or (is_ams and names.PREDICATE in fields)):
        raise ArgumentError(
            "a file has one weight and one predicate for each row, and a window has several: "
            "convert windows without sample=, and after select(computed_by='physics')"
        )
    return fields


def _partial_extras(data: Dataset) -> dict[str, Field]:
    """The extras that only some rows have, unless their gaps are too many to be marked."""
    selection, found = selection_of(data), {}
    files = [part.info for part in selection.table.parts]
    firsts = itertools.accumulate((file.rows for file in files), initial=0)
    placed = list(zip(firsts, files))
    for name, extra in selection.catalog.partial.items():
        gaps = ((at + a, at + b) for at, file in placed for a, b in file.lacking(extra))
        if len(merge(gaps)) <= _MOST_GAPS:
            found[name] = extra
    return found


def _is_filler(values: Array, extra: Field) -> Array:
    return np.asarray(
        ((values == extra.filler) | (values != values)).reshape(len(values), -1).all(1)
    )


def _sampled(
    batch: Batch, sampling: Sampling, weight: str, *, gridded: bool
) -> tuple[Array, Batch]:
    """Sample a batch. Returns the kept rows, and the batch of them with their weights.

    Weights multiply, so a sample of a sample still stands for the whole run.
    """
    first = next(
        name for name in (names.INPUTS, CAFFE.paths[names.INPUTS], *batch) if name in batch
    )
    if batch[first].dtype.hasobject:
        raise ArgumentError("sampling looks at the first field, which must not be text")
    kept, weights = sampling.draw(sampling.features(batch[first], gridded=gridded))
    batch = {name: values[kept] for name, values in batch.items()}
    batch[weight] = weights * np.ravel(batch.get(weight, 1))
    return kept, batch
