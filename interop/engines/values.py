"""Brings each engine's values to the exact form in which DumpScans.java writes Java's."""

import json
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import isfinite
from typing import Any
from uuid import UUID

from pyspark.sql.types import VariantVal

Row = dict[str, Any]
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LINEAGE = ("_row_id", "_last_updated_sequence_number")


@dataclass
class Answer:
    """What an engine said to a scan."""

    rows: list[Row] = field(default_factory=list)
    error: str | None = None
    types: dict[str, Any] = field(default_factory=dict)  # each column's Iceberg type; from Java only


def exact(value: Any, kind: Any) -> Any:
    """Converts a value of the Iceberg type kind, as spelled in metadata.json. Nothing is rounded."""
    match value, kind:
        case None, _:
            return None
        case _, {"type": "struct", "fields": fields}:
            kinds = {member["name"]: member["type"] for member in fields}
            return {name: exact(member, kinds.get(name)) for name, member in value.items()}
        case _, {"type": "list", "element": element}:
            return [exact(item, element) for item in value]
        case _, {"type": "map", "key": key, "value": item}:
            return sorted([exact(k, key), exact(v, item)] for k, v in dict(value).items())
        case bytes(), "uuid":
            return str(UUID(bytes=value))
        case VariantVal(), _:
            return value.toPython()
        case float(), _ if not isfinite(value):
            return json.dumps(value)  # Java writes these as text
        case UUID(), _:
            return str(value)
        case bytes() | bytearray(), _:
            return value.hex()
        case Decimal(), _:
            return format(value, "f")
        case datetime(), _:
            return (value.replace(tzinfo=value.tzinfo or UTC) - EPOCH) // timedelta(microseconds=1) * 1000
        case date(), _:
            return (value - EPOCH.date()).days
        case time(), _:
            return exact(datetime.combine(EPOCH, value), None)
    return value


def comparable(rows: list[Row], types: dict[str, Any], without: tuple[str, ...]) -> list[Row]:
    """Returns the rows in the order of their unique id. A column that types lacks is kept, and so differs."""
    return [
        {name: exact(value, types.get(name)) for name, value in row.items() if name not in without}
        for row in sorted(rows, key=lambda row: row["id"])
    ]
