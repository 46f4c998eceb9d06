"""Random conditions, and what they mean."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any

from random_values import Column, Row, kind_of, sort_key, to_text, value_at, values_at

IS_NULL, IS_NOT_NULL = " is null", " is not null"
OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "~": operator.contains,
}


@dataclass(frozen=True)
class Condition:
    column: Column
    op: str
    value: Any = None

    def holds(self, row: Row) -> bool:
        _, ids, type = self.column
        if self.value is None:
            return (value_at(row, ids) is None) == (self.op == IS_NULL)
        wanted = sort_key(type, self.value)
        return any(OPERATORS[self.op](sort_key(type, item), wanted) for item in values_at(row, ids))

    def __str__(self) -> str:
        if self.value is None:
            return self.column.name + self.op
        text = to_text(self.column.type, self.value)
        if kind_of(self.column.type) != "string":
            return self.column.name + self.op + text
        return '"{}"{}\'{}\''.format(self.column.name.replace('"', '""'), self.op, text.replace("'", "''"))


def random_conditions(random: Random, columns: list[Column], rows: list[Row]) -> list[Condition]:
    """One or two, with values that the rows have, or their neighbours."""
    return [random_condition(random, random.choice(columns), rows) for _ in range(random.choice([1, 1, 1, 2]))]


def random_condition(random: Random, column: Column, rows: list[Row]) -> Condition:
    kind = kind_of(column.type)
    values = [value for row in rows for value in values_at(row, column.ids)]
    if kind == "string":  # no argument can hold a zero byte
        values = [value for value in values if "\0" not in value]
    op = random.choice(["=", "=", "=", "!=", "<", "<=", ">", ">=", IS_NULL, IS_NOT_NULL] + ["~"] * (kind == "string"))
    if op not in OPERATORS or not values:
        return Condition(column, IS_NULL if op in OPERATORS else op)
    value = random.choice(values)
    return Condition(column, op, neighbour(random, kind, value) if random.random() < 0.25 else value)


def neighbour(random: Random, kind: str, value: Any) -> Any:
    if kind in ("int", "long", "date") or kind.startswith("timestamp"):
        return value - 1 if value > 0 else value + 1
    if kind == "string":
        return value[: random.randrange(len(value) + 1)]
    if kind in ("float", "double"):
        return random.choice(["0.0", "-0.0", "nan", "inf"])
    return value


def matching(rows: list[Row], conditions: list[Condition]) -> list[Row]:
    return [row for row in rows if all(condition.holds(row) for condition in conditions)]
