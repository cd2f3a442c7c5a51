"""The one check of an append's arguments. All are checked before any row is kept."""

import dataclasses
import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from amsrecord._base.arrays import is_unit, table_columns
from amsrecord._base.checks import Array, DType, listing
from amsrecord._hdf5.values import cast
from amsrecord._record.alignment import Labelled, axis_name, check_alignment, labels_of
from amsrecord._record.arguments import (
    DECLARE,
    NUMBERS,
    Side,
    for_all_rows,
    refuse_undeclared_components,
    row_axes,
    split_side,
    to_numpy,
)
from amsrecord._record.expected import Expected, check_names
from amsrecord._schema import names
from amsrecord._schema.fields import Field, Role, Shape, expand, side_field
from amsrecord._schema.layouts import COLUMNS, TENSORS
from amsrecord.errors import ArgumentError, ArgumentTypeError

Checked = dict[str, Any]  # `Values`: views of the caller's arrays, unless they had to change

_AS_EXTRAS = ". Numbers that must stay exact, such as those of cells, belong in extras="
_KINDS = {bool: "b", int: "iu", float: "f"}


class Append(NamedTuple):
    """An append that has passed every check."""

    rows: int
    values: Checked
    expected: Expected  # all that is known of the recording once these rows are kept
    mask_checksum: int | None = None  # of `where`


def take(values: Checked, rows: Array) -> Checked:
    def one(array: Array) -> Array:  # `take` is faster, but copies a strided array whole
        return array.take(rows, 0) if array.flags.c_contiguous else array[rows]

    return {
        name: one(given) if isinstance(given, np.ndarray) else [*map(one, given)]
        for name, given in values.items()
    }


def check_append(
    arguments: tuple[Any, ...], where: Any, known: Expected, *, stepped: bool
) -> Append:
    inputs, outputs, predicate, extras = arguments
    sides = _split(inputs, outputs, known)
    # Once a recording knows its channels, several snapshots can no longer be taken for a vector.
    # Nor can a patch of a mesh, once one with as many axes has been kept, or the file names it.
    axes = max(len(side.rows) for side in sides.values())
    is_named = known.resumed and not known.fixed and all(own.named for own in known.sides.values())
    if not (is_named or (known.grid and (known.fixed or known.resumed)) or axes == known.row_axes):
        refuse_undeclared_components([*sides.values()], known.shapes, known.grid, stepped=stepped)
    shape = _common_shape(*sides.values())
    rows = math.prod(shape)
    fields = {key: _align(key, side, known) for key, side in sides.items()}
    units = _check_units(sides, fields, known)
    dtype = _stored_type(list(sides.values()), known, rows)
    values: Checked = {
        key: [for_all_rows(part.values, rows) for part in side.parts] for key, side in sides.items()
    }
    if (flags := _check_predicate(predicate, known, shape)) is not None:
        values[names.PREDICATE] = flags
    labelled = [own for side in sides.values() for own in side.labelled]
    given = _check_extras(extras, known, shape, labelled)
    values.update(given)
    labelled += labels_of(predicate, "predicate", len(shape))
    labelled += labels_of(where, "where", len(shape))
    if labelled:
        columns = {key: field.columns for key, field in fields.items() if field.named}
        columns |= {axis_name(key, 1): own for key, own in columns.items()}
        check_alignment(labelled, {**known.orders, **columns})
    if not known.fixed:
        own = {n: Field(n, v.dtype, v.shape[1:], role=Role.EXTRA) for n, v in sorted(given.items())}
        known = dataclasses.replace(
            known,
            sides=fields,
            extras=own,
            dtype=dtype,
            layout=known.layout or (TENSORS if known.grid or outputs is None else COLUMNS),
            units={**known.units, **units},
            orders={own.argument: own.order for own in labelled},
            row_axes=axes,
            fixed=True,
        )
    checksum = None
    if where is not None:
        mask = _per_row(where, "where", shape)
        if mask.dtype != bool and rows:
            raise ArgumentTypeError(
                f"where must be a boolean mask of the rows to keep, not an array of {mask.dtype}"
            )
        kept = np.flatnonzero(mask)
        rows, values = len(kept), take(values, kept)
        checksum = zlib.crc32(np.packbits(mask != 0).data)
    for key in sides:
        values[key] = _cast(values[key], fields[key], dtype)
    return Append(rows, values, known, checksum)


def _split(inputs: Any, outputs: Any, known: Expected) -> dict[str, Side]:
    if outputs is None and names.OUTPUTS in known.sides:
        raise ArgumentTypeError(
            "outputs is None, but this recording has outputs: pass a numeric array for them, "
            "or record states alone under another prefix"
        )
    if outputs is not None and known.states_alone:
        raise ArgumentError(
            "this recording holds states alone: leave out the outputs, or use another prefix"
        )
    sides = {}
    for key, value in zip(names.SIDES, (inputs,) if outputs is None else (inputs, outputs)):
        # Another program's tensors have axes that nobody declared.
        grid = known.sides[key].shape[1:] if key in known.sides else known.grid
        sides[key] = split_side(value, key, known.shapes, grid)
        if not sides[key].width:
            raise ArgumentError(f"{key} has no columns: give it at least one")
    width = sum(side.width for side in sides.values())
    if width > names.MOST_COLUMNS and known.layout is not TENSORS:
        raise ArgumentError(
            f"{width:,} columns are more than the limit of {names.MOST_COLUMNS:,}. If they are "
            f"the points of a snapshot or its tensors: {DECLARE}. For rows that really are so "
            "wide, pass layout='tensors'"
        )
    return sides


def _common_shape(inputs: Side, outputs: Side | None = None) -> Shape:
    if outputs is None or not (inputs.rows and outputs.rows):
        return inputs.rows or (outputs.rows if outputs else ())
    rows = math.prod(inputs.rows), math.prod(outputs.rows)
    if rows[0] != rows[1]:
        hint = f". {DECLARE}" * (len(inputs.rows) + len(outputs.rows) > 2)
        if inputs.is_transposed(rows[1]) or outputs.is_transposed(rows[0]):
            hint = ". An array is (rows, features): did you mean its .T?"
        raise ArgumentError(
            f"inputs has {rows[0]} rows, but outputs has {rows[1]}: they need the same length{hint}"
        )
    if len(inputs.rows) > 1 and len(outputs.rows) > 1 and inputs.rows != outputs.rows:
        raise ArgumentError(
            f"the input fields have shape {inputs.rows}, but the output fields "
            f"{outputs.rows}: their cells would not line up"
        )
    return max(inputs.rows, outputs.rows, key=len)


def _align(key: str, side: Side, known: Expected) -> Field:
    """Put a side's named parts in the file's order, and return its field."""
    field = known.sides.get(key) or side_field(
        key, np.dtype(float), (side.width, *known.grid), gridded=True
    )
    if side.names is not None:
        if not field.columns:
            raise ArgumentError(
                f"this recording's {key} have rows of shape {field.shape} and no names: pass one "
                f"array, or name its channels after declaring grid={field.shape[1:]}"
            )
        if side.width > names.MOST_NAMED_COLUMNS:
            raise ArgumentError(
                f"{key} has {side.width:,} named columns, and the limit is "
                f"{names.MOST_NAMED_COLUMNS:,}: declare their long axes with grid=, not shapes="
            )
        columns = expand(side.names, known.shapes)
        if columns == field.columns:
            return field
        if len(columns) == side.width and sorted(columns) == sorted(field.columns):
            places = {column: place for place, column in enumerate(field.columns)}
            starts = (places[expand([name], known.shapes)[0]] for name in side.names)
            order = np.argsort(list(starts)).tolist()
            side.parts[:] = [side.parts[index] for index in order]
            return field
        if known.fixed or field.named:
            raise ArgumentError(
                f"{key} has the names {listing(side.names)}, but this recording's are "
                f"{listing(quantity.name for quantity in field.quantities)}: use those, "
                "or record under another prefix"
            )
    if side.width != field.shape[0]:
        transposed = (
            side.is_table
            and not side.names
            and side.rows[0] == field.shape[0]
            and not field.shape[1:]
        )
        raise ArgumentError(
            f"{key} has {side.width} columns, but this recording has {field.shape[0]} "
            f"({listing(field.columns)}); other widths need another prefix or directory"
            + ". Did you mean its .T?"
            * transposed
        )
    if side.names is None:
        return field
    return field._replace(columns=expand(check_names(side.names, key), known.shapes), named=True)


def _check_units(
    sides: Mapping[str, Side], fields: Mapping[str, Field], known: Expected
) -> dict[str, str]:
    """Compare the units that arrays carry with the recording's. Returns the new ones, by column."""
    found = {}
    for key, side in sides.items():
        field, place = fields[key], 0
        for part in side.parts:
            places = range(place, place := place + part.values.shape[1])
            for index in places if part.unit is not None else ():
                column = field.columns[index] if field.columns else key
                unit = known.units.get(column) or known.units.get(column.partition("[")[0])
                unit = unit or (field.units and field.units[index]) or ""
                if not unit and not known.fixed and field.columns:
                    found[column] = str(part.unit)
                elif isinstance(part.unit, str):
                    if unit not in ("", part.unit):
                        raise ArgumentError(
                            f"{column!r} has the unit {part.unit!r} in its attrs, but this "
                            f"recording has {unit!r}: convert it, and pass its .values"
                        )
                elif not is_unit(part.unit, unit):
                    raise ArgumentError(
                        f"{column!r} has the unit {str(part.unit)!r}, but this recording has "
                        + (
                            f"{unit!r}: convert it with .to({unit!r})"
                            if unit
                            else "none for it: pass its plain numbers, such as its .magnitude"
                        )
                    )
    return found


def _stored_type(sides: list[Side], known: Expected, rows: int) -> DType:
    """Choose the float type to store. As in NumPy, plain numbers take the type of arrays."""
    alone = known.dtype is None and rows == 1 and not (known.grid or known.shapes)
    parts = [part for side in sides for part in side.parts]
    types = {part.values.dtype for part in parts if not part.is_number}
    if alone or not types:
        types = {part.values.dtype for part in parts}
    dtype = known.dtype
    if dtype is None:
        narrow = all(np.can_cast(kind, np.float32) for kind in types)
        dtype = np.dtype(np.float32 if narrow else np.float64)
    wide = [kind for kind in types if kind != dtype and not np.can_cast(kind, dtype)]
    if wide and rows and not known.may_narrow:
        raise ArgumentTypeError(
            f"this recording stores {dtype}, so {wide[0].name} values would lose precision: "
            f"convert them first, or allow it with Recorder(..., dtype='{dtype}')"
            + _AS_EXTRAS
            * (wide[0].kind != "f")
        )
    return dtype


def _cast(arrays: list[Array], field: Field, dtype: DType) -> list[Array]:
    result, place = [], 0
    for array in arrays:
        if array.dtype == dtype:
            result.append(array)
        else:
            one = array.shape[1] == 1 and field.columns
            what = f"column {field.columns[place]!r}" if one else field.name
            result.append(cast(array, dtype, what, _AS_EXTRAS * (array.dtype.kind != "f")))
        place += array.shape[1]
    return result


def _check_extras(
    extras: Any, known: Expected, shape: Shape, labelled: list[Labelled]
) -> dict[str, Array]:
    """Check the extras, and return each with a value for every row. Extends `labelled`."""
    extras = {} if extras is None else extras
    if not isinstance(extras, Mapping) and (table := table_columns(extras, "extras")):
        extras = dict(table)
    if not isinstance(extras, Mapping) or not all(isinstance(name, str) for name in extras):
        raise ArgumentTypeError("extras must map names to values, as in {'time': t, 'cell': ids}")
    if (known.fixed or known.extras) and extras.keys() != known.extras.keys():
        raise ArgumentError(
            f"extras has the names {listing(extras)}, but this recording's are "
            f"{listing(known.extras)}: give the same ones in every append, or use another prefix"
        )
    found, rows = {}, math.prod(shape)
    for name, value in extras.items():
        label, field = f"extras[{name!r}]", known.extras.get(name)
        array, own = to_numpy(value, label), known.shapes.get(name, ())
        dtype = array.dtype.newbyteorder("=")
        if field and dtype != field.dtype:
            fits = type(value) in NUMBERS and field.dtype.kind in _KINDS[type(value)]
            array = cast(array, field.dtype, label) if fits else array
            if rows and not fits:
                raise ArgumentTypeError(
                    f"{label} is {dtype}, but this recording's is {field.dtype}, which its first "
                    "rows fixed: give it one type throughout, such as 0.0 and not 0 for a time"
                )
            dtype = field.dtype
        if dtype.itemsize > 8:
            raise ArgumentTypeError(f"{label} is a long double: convert it to float64")
        axes = row_axes(array, label, own, ())
        if axes not in (shape, (rows,), ()):
            raise ArgumentError(
                f"{label} has shape {array.shape}, but needs one value for each row (shape "
                f"{shape + own}) or one for all. Declare a vector's components with shapes="
            )
        array = array.astype(dtype, copy=False).reshape(math.prod(axes), *own)
        found[str(name)] = for_all_rows(array, rows)
        labelled += labels_of(value, label, len(axes))
    return found


def _check_predicate(predicate: Any, known: Expected, shape: tuple[int, ...]) -> Array | None:
    if predicate is None:
        if known.predicate:
            raise ArgumentError(
                "store_predicate=True needs a predicate in every append: a boolean for each row, "
                "True where a surrogate produced its outputs"
            )
        return None
    if not known.predicate:
        raise ArgumentError(
            "a predicate was given, but this Recorder stores none. Pass store_predicate=True to "
            "keep it, or append with where=~predicate to keep only the physics rows"
        )
    values = _per_row(predicate, "predicate", shape)
    flags = values.astype(bool)
    if (flags != values).any():
        raise ArgumentError(
            f"predicate must hold booleans, or 0 and 1, not {values[flags != values][0]}"
        )
    return flags


def _per_row(value: Any, what: str, shape: tuple[int, ...]) -> Array:
    array = to_numpy(value, what)
    if array.shape not in (shape, (math.prod(shape),)) and (array.ndim or math.prod(shape) != 1):
        raise ArgumentError(
            f"{what} has shape {array.shape}, but needs one value for each row: shape {shape}"
        )
    return array.reshape(-1)
