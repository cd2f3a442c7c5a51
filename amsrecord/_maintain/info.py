"""What a source holds."""

from collections.abc import Hashable
from typing import Any

from amsrecord._format import names
from amsrecord._maintain.inventory import inventory
from amsrecord._read.catalog import combine
from amsrecord._read.filters import ComputedBy
from amsrecord._read.part import Part
from amsrecord._read.reader import PartReader, visit
from amsrecord._read.sources import Source
from amsrecord._read.table import Progress
from amsrecord._read.view import View
from amsrecord.errors import Error


def info(source: Source, *, progress: Progress | None = None) -> dict[str, Any]:
    """A summary that `json.dumps` takes. Files are grouped by their domain and columns."""
    groups: dict[Hashable, list[tuple[Part, tuple[int, int] | None, int]]] = {}
    unreadable, empty, uneven, size = [], 0, 0, 0
    for path, found in inventory(source, progress):
        try:
            if isinstance(found, Error):
                raise found
            part = found.part
            if part.rows:
                steps = visit(part, PartReader.step_range) if part.has_steps else None
                surrogate = View.of(part, [ComputedBy(True)]).count
                groups.setdefault(kind_of(part), []).append((part, steps, surrogate))
        except Error as error:
            unreadable.append({"path": str(path), "error": str(error)})
            continue
        empty += not part.rows
        uneven += bool(found.survey.ragged or found.unwritten)
        size += part.stamp.size
    domains = [_describe(group) for group in groups.values()]
    return {
        "rows": sum(domain["rows"] for domain in domains),
        "files": sum(domain["files"] for domain in domains),
        "bytes": size,
        "domains": domains,
        "empty_files": empty,
        "damaged_files": uneven,
        "unreadable": unreadable,
    }


def kind_of(part: Part) -> Hashable:
    fields = {
        name: (field.shape, field.names, field.dtype.hasobject)
        for name, field in combine([part]).fields.items()
        if part.layout == "plain" or name in names.SIDES
    }
    labels = part.labels
    units = tuple(sorted(labels.units.items()))
    return labels.domain_name, part.layout == "plain", tuple(sorted(fields.items())), units


def _describe(group: list[tuple[Part, tuple[int, int] | None, int]]) -> dict[str, Any]:
    parts = [part for part, _, _ in group]
    catalog = combine(parts)
    ranges = [steps for _, steps, _ in group if steps]
    return {
        "domain_name": catalog.domain_name,
        "rows": sum(part.rows for part in parts),
        "files": len(parts),
        "bytes": sum(part.stamp.size for part in parts),
        "ranks": sorted({part.rank for part in parts if part.rank is not None}),
        "first_step": min((first for first, _ in ranges), default=None),
        "last_step": max((last for _, last in ranges), default=None),
        "surrogate_rows": sum(count for _, _, count in group) if catalog.has_predicate else None,
        "fields": {
            name: {
                "shape": list(field.shape),
                "dtype": "text" if field.dtype.hasobject else field.dtype.name,
                "names": list(field.names),
            }
            for name, field in catalog.fields.items()
        },
        "units": catalog.units,
    }
