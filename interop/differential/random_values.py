"""Values in the form that java/RandomTables.java gives them, but with floats as Python's repr."""

import math
import re
import struct
from collections.abc import Iterator
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

Type = Any  # as a schema's JSON has it: a name, or an object for a nested type
Row = dict[str, Any]  # by field id

EPOCH = date(1970, 1, 1).toordinal()
SECONDS_PER_DAY = 86400
ITEMS = "*"  # in a path of ids, each item of a list


class Column(NamedTuple):
    name: str
    ids: tuple[str, ...]
    type: Type


def kind_of(type: Type) -> str:
    return str(type["type"] if isinstance(type, dict) else re.split(r"[(\[]", type)[0])


def ticks_per_second(kind: str) -> int:
    return 10**9 if kind.endswith("_ns") else 10**6


def ticks_of(clock: str, kind: str) -> int:
    hours, minutes, seconds = clock.split(":")
    return int((int(hours) * 3600 + int(minutes) * 60 + Decimal(seconds)) * ticks_per_second(kind))


def from_text(type: Type, value: Any) -> Any:
    """Reads what icefs prints, or a default in a schema."""
    kind = kind_of(type)
    if value is None or kind in ("boolean", "string", "uuid"):
        return value
    if kind == "struct":
        assert list(value) == [field["name"] for field in type["fields"]], f"columns {list(value)}"
        return {str(field["id"]): from_text(field["type"], value[field["name"]]) for field in type["fields"]}
    if kind == "list":
        return [from_text(type["element"], item) for item in value]
    if kind == "map":
        return [[from_text(type["key"], key), from_text(type["value"], item)] for key, item in value.items()]
    if kind in ("int", "long"):
        return int(value)
    if kind == "float":
        return repr(struct.unpack("f", struct.pack("f", float(value)))[0])
    if kind == "double":
        return repr(float(value))
    if kind == "date":
        return date.fromisoformat(value).toordinal() - EPOCH
    if kind == "time":
        return ticks_of(value, kind)
    if kind.startswith("timestamp"):
        day, clock = value.removesuffix("+00:00").split("T")
        return from_text("date", day) * SECONDS_PER_DAY * ticks_per_second(kind) + ticks_of(clock, kind)
    return format(Decimal(value), "f") if kind == "decimal" else value.lower()


def to_text(type: Type, value: Any) -> str:
    """Spells a primitive for a condition."""
    kind = kind_of(type)
    if kind == "boolean":
        return str(value).lower()
    if kind == "date":
        return date.fromordinal(value + EPOCH).isoformat()
    if kind == "time" or kind.startswith("timestamp"):
        seconds, fraction = divmod(value, ticks_per_second(kind))
        day, seconds = divmod(seconds, SECONDS_PER_DAY)
        digits = len(str(ticks_per_second(kind))) - 1
        clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:0{digits}}"
        return clock if kind == "time" else f"{to_text('date', day)}T{clock}" + "+00:00" * ("tz" in kind)
    return str(value)


def project(type: Type, value: Any) -> Any:
    """A stored value as a schema shows it."""
    kind = kind_of(type)
    if value is None:
        return None
    if kind == "struct":
        return {str(field["id"]): project_field(field, value) for field in type["fields"]}
    if kind == "list":
        return [project(type["element"], item) for item in value]
    if kind == "map":
        return [[project(type["key"], key), project(type["value"], item)] for key, item in value]
    return repr(float(value)) if kind in ("float", "double") else value


def project_field(field: dict[str, Any], stored: Row) -> Any:
    if str(field["id"]) in stored:
        return project(field["type"], stored[str(field["id"])])
    return from_text(field["type"], field.get("initial-default"))


def widen(type: Type, other: Type) -> Type:
    """A type that can show the values of another version of it too."""
    kind = kind_of(type)
    if other is None:
        return type
    if kind == "struct":
        theirs = {field["id"]: field["type"] for field in other["fields"]}
        return {**type, "fields": [{**f, "type": widen(f["type"], theirs.get(f["id"]))} for f in type["fields"]]}
    if kind in ("list", "map"):
        return type | {part: widen(type[part], other[part]) for part in ("element", "key", "value") if part in type}
    return "double" if other == "double" else type


def fields_in(struct: Type, prefix: str = "", ids: tuple[str, ...] = ()) -> Iterator[Column]:
    """Every field that lies in nothing but structs."""
    for field in struct["fields"]:
        column = Column(prefix + field["name"], (*ids, str(field["id"])), field["type"])
        yield column
        if kind_of(column.type) == "struct":
            yield from fields_in(column.type, column.name + ".", column.ids)


def leaves(struct: Type) -> Iterator[Column]:
    """The primitives, and lists of primitives, that lie in nothing but structs."""
    for column in fields_in(struct):
        if not isinstance(column.type, dict):
            yield column
        elif kind_of(column.type) == "list" and not isinstance(column.type["element"], dict):
            yield Column(column.name, (*column.ids, ITEMS), column.type["element"])


def value_at(row: Any, ids: tuple[str, ...]) -> Any:
    for id in ids:
        if row is not None and id != ITEMS:
            row = row.get(id)
    return row


def values_at(row: Row, ids: tuple[str, ...]) -> list[Any]:
    """A row's value or a list's items, without nulls."""
    value = value_at(row, ids)
    return [item for item in ((value or []) if ids[-1] == ITEMS else [value]) if item is not None]


def sort_key(type: Type, value: Any) -> Any:
    kind = kind_of(type)
    if kind in ("float", "double"):
        return (1, 0) if math.isnan(float(value)) else (0, float(value))
    if kind == "decimal":
        return Decimal(value)
    return value.encode() if kind == "string" else value
