"""Filters in Iceberg's JSON form, each with its meaning in Python."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from math import isnan
from operator import eq, ge, le, lt
from typing import Any

from events import DAYS, FILES, NOTES
from values import Row

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": eq,
    "lt": lt,
    "lt-eq": le,
    "gt-eq": ge,
    "starts-with": str.startswith,
}


@dataclass(frozen=True)
class Filter:
    name: str
    json: dict[str, Any]
    matches: Callable[[Row], bool]


def cell(row: Row, column: str) -> Any:
    value: Any = row
    for name in column.split("."):
        value = None if value is None else value[name]
    return value


def is_nan(value: Any) -> bool:
    return isinstance(value, float) and isnan(value)


def compare(column: str, operation: str, value: Any) -> Filter:
    spelled = value.hex() if isinstance(value, bytes) else value.isoformat() if hasattr(value, "isoformat") else value
    json = {"type": operation, "term": column, "value": spelled}
    # Java's row filter orders null first and NaN last, where SQL and its file pruning match neither.
    for guard in ["not-null", "not-nan"] if isinstance(value, float) else ["not-null"]:
        json = {"type": "and", "left": {"type": guard, "term": column}, "right": json}

    def matches(row: Row) -> bool:
        found = cell(row, column)
        return found is not None and not is_nan(found) and COMPARISONS[operation](found, value)

    return Filter(f"{column} {operation} {str(spelled)[-24:]}", json, matches)


def unary(column: str, operation: str) -> Filter:
    holds = {"is-null": lambda v: v is None, "not-null": lambda v: v is not None, "is-nan": is_nan}[operation]
    return Filter(f"{column} {operation}", {"type": operation, "term": column}, lambda row: holds(cell(row, column)))


def extremes(column: str, file: int) -> list[Filter]:
    """Asks for a file's least and greatest value: the first rows that a bound too tight would lose."""
    values = [v for row in FILES[file] if (v := cell(row, column)) is not None and not is_nan(v)]
    return [compare(column, "eq", min(values)), compare(column, "eq", max(values))]


BOUNDED = ["id", "score", "note", "code", "payload", "amount", "total", "due", "place.floor"]
BY_BOUNDS = [
    *(each for column in BOUNDED for file in (1, 2) for each in extremes(column, file)),
    *(each for file in (0, 3, 4, 5) for each in extremes("note", file)),
    compare("note", "starts-with", NOTES[3]),
    compare("amount", "lt", Decimal("-200.00")),
    compare("score", "gt-eq", 500.0),
    compare("paid", "eq", False),
    compare("place.city", "eq", "city 3"),
    unary("score", "is-nan"),
    unary("ratio", "is-nan"),
    unary("ratio", "not-null"),
    unary("note", "is-null"),
    unary("count", "is-null"),
]
# Each matches only files of one of the two appends.
BY_PARTITION = [
    compare("zone", "eq", "a/b c+é"),
    compare("zone", "eq", "松"),
    unary("zone", "is-null"),
    compare("at", "lt-eq", FILES[0][-1]["at"]),
    compare("at", "gt-eq", DAYS[5]),
]
