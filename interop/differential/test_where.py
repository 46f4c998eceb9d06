"""Compares the rows that random conditions pick with those that DuckDB picks, in tables that PyIceberg writes.

SEEDS=FIRST-LAST chooses the tables and conditions.
"""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal
from math import inf, nan
from pathlib import Path
from random import Random
from typing import Any

import duckdb
import pyarrow as pa
import pytest
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata

FIRST, _, LAST = os.environ.get("SEEDS", "1-8").partition("-")
ROWS, CONDITIONS = 60, 60
TIMEOUT = 60  # seconds, for one icefs command

WORDS = ["", "a", "ab", "abc", "aB", "b", "são", "SÃO", "o'x", "50%", "a_c", "a\nc", "é" * 20, "é" * 20 + "z"]
DAYS = [date(1969, 12, 31), date(2026, 2, 28), date(2026, 3, 1), date(2026, 3, 2)]
TIMES = [datetime(1969, 12, 31, 23), datetime(2026, 3, 1), datetime(2026, 3, 1, 0, 0, 0, 1), datetime(2026, 3, 2, 9)]
COLUMNS: dict[str, tuple[Any, list[Any]]] = {
    "small": (pa.int32(), [-(2**31), -3, 0, 1, 2, 10, 2**31 - 1]),
    "big": (pa.int64(), [-(2**63), -1, 0, 2, 2**53, 2**53 + 1, 2**63 - 1]),
    "price": (pa.decimal128(9, 2), [Decimal(text) for text in ("-1.50", "0", "1.49", "1.50", "2", "10")]),
    "score": (pa.float64(), [-inf, -1.5, -0.0, 0.0, 0.1, 2.0, inf, nan, nan]),
    "ratio": (pa.float32(), [-1.5, 0.0, 0.1, 2.0, nan]),
    "word": (pa.string(), WORDS),
    "other word": (pa.string(), WORDS),
    "born": (pa.date32(), DAYS),
    "seen": (pa.timestamp("us"), TIMES),
    "flag": (pa.bool_(), [True, False]),
}
PARTITIONS = [
    *[(name, "identity") for name in ("small", "word", "born", "flag")],
    *[(name, "bucket[3]") for name in ("big", "word", "price", "seen")],
    *[("word", "truncate[2]"), ("price", "truncate[100]"), ("seen", "day"), ("born", "month")],
]


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


NUMBERS = ["-3", "-1.5", "-1", "0", "0.1", "1", "1.495", "1.5", "2", "2.0", "10"]
HUGE = [str(n) for n in (-(2**63) - 1, -(2**63), -(2**31), 2**31 - 1, 2**31, 2**53 + 1, 2**63 - 1, 2**63)]
# Each family has columns that compare with each other, and constants for them.
FAMILIES = [
    (["small", "BIG", "price", "id"], NUMBERS + HUGE),
    (["score"], [*NUMBERS, "'NaN'", "'Infinity'", "'-Infinity'"]),
    (["ratio"], [*NUMBERS, "'NaN'"]),
    (["word", '"other word"', "inside.word"], [quoted(word) for word in [*WORDS, "aa", "é"]]),
    (["born", "seen"], [f"date '{day}'" for day in DAYS] + [f"timestamp '{time}'" for time in TIMES]),
    (["flag"], ["true", "false"]),
]


class OneTable(NoopCatalog):
    def commit_table(self, table: Table, requirements: Any, updates: Any) -> CommitTableResponse:
        metadata = update_table_metadata(table.metadata, updates)
        Path(table.metadata_location).write_text(metadata.model_dump_json())
        return CommitTableResponse.model_validate({"metadata": metadata, "metadata-location": table.metadata_location})


def random_rows(random: Random) -> Any:
    """Runs of few values, so that bounds rule some files and row groups out."""
    columns = {"id": pa.array(range(ROWS))}
    for name, (type, values) in COLUMNS.items():
        runs = [random.choices([*values, None], k=random.choice([1, 2, 5])) for _ in range(ROWS // 10)]
        columns[name] = pa.array([random.choice(runs[row // 10]) for row in range(ROWS)], type)
    columns["inside"] = pa.array([random.choice([None, {"word": random.choice([*WORDS, None])}]) for _ in range(ROWS)])
    return pa.table(columns)


def write_table(random: Random, folder: Path, rows: Any) -> Path:
    path = folder / "metadata/v1.metadata.json"
    path.parent.mkdir()
    schema = OneTable._convert_schema_if_needed(rows.schema)
    properties = {"write.parquet.row-group-limit": "4"}
    metadata = new_table_metadata(schema, UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER, str(folder), properties)
    table = Table(("t",), metadata, str(path), PyArrowFileIO(), OneTable("one"))
    for start in range(0, ROWS, 20):
        if start:
            with table.update_spec() as spec:
                for field in table.spec().fields:
                    spec.remove_field(field.name)
                spec.add_field(*random.choice(PARTITIONS[start // 40 :: 2]), f"part{start}")
        table.append(rows.slice(start, 20))
    return path


def comparison(random: Random) -> str:
    columns, constants = random.choice(FAMILIES)
    column, maybe_not = random.choice(columns), random.choice(["", "not "])
    op = random.choice(["=", "==", "!=", "<>", "<", "<=", ">", ">="])
    items = random.choices(constants * 3 + ["null"], k=random.randint(2, 4))
    forms = [
        f"{column} {op} {random.choice(constants)}",
        f"{random.choice(constants)}  {op} {column}",
        f"({column} {op} {random.choice(columns)})",
        f"{column} {maybe_not}in ({', '.join(items)})",
        f"{column} {maybe_not}between {items[0]} and {items[1]}",
        f"{column} is {maybe_not}null",
    ]
    if "word" in columns:
        pattern = quoted("".join(random.choices(["%", "%", "_", "a", "B", "c", "ã", "é", "!%", "!_"], k=3)))
        escape = random.choice(["", " escape '!'"])
        forms += [f"{column} {maybe_not}{random.choice(['like', 'ILIKE'])} {pattern}{escape}"] * 4
    if column == "flag":
        forms += ["flag", f"flag is {maybe_not}{random.choice(constants)}"]
    return random.choice(forms)


def condition(random: Random, depth: int) -> str:
    if depth == 0:
        return random.choice(["", "", "not "]) + comparison(random)
    left, right = condition(random, depth - 1), condition(random, random.randrange(depth))
    return random.choice(["{}", "({})", "NOT ({})"]).format(f"{left} {random.choice(['and', 'or'])} {right}")


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_duckdb_picks_the_same_rows(seed: int, tmp_path: Path) -> None:
    random = Random(seed)
    rows = random_rows(random)
    table = write_table(random, tmp_path, rows)
    conditions = [condition(random, random.choice([0, 0, 1, 1, 2, 3])) for _ in range(CONDITIONS)]

    def picked_by_icefs(where: str) -> list[int]:
        words = [os.environ["ICEFS"], "rows", str(table), "--json", "--columns=id", f"--where={where}"]
        done = subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT)
        assert done.returncode == 0, f"{where}: {done.stderr}"
        return sorted(json.loads(line)["id"] for line in done.stdout.splitlines())

    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}
    with duckdb.connect(config=config) as db, ThreadPoolExecutor(2) as pool:
        db.from_arrow(rows).create("t")  # or pyarrow would judge, which orders NaN otherwise
        for where, picked in zip(conditions, pool.map(picked_by_icefs, conditions), strict=True):
            assert picked == [id for (id,) in db.sql(f"select id from t where {where} order by id").fetchall()], where
