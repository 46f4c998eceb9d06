"""A partitioned table of awkward values, and Parquet files for it from pyarrow and DuckDB."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import inf, nan
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from values import Row


def column(number: int, name: str, kind: Any) -> dict[str, Any]:
    return {"id": number, "name": name, "type": kind, "required": name == "id"}


COLUMNS: list[tuple[str, Any, Any]] = [
    ("id", "long", pa.int64()),
    ("zone", "string", pa.string()),
    ("at", "timestamptz", pa.timestamp("us", "UTC")),
    ("customer", "long", pa.int64()),
    ("score", "double", pa.float64()),
    ("ratio", "float", pa.float32()),
    ("note", "string", pa.string()),
    ("code", "string", pa.string()),
    ("payload", "binary", pa.binary()),
    ("amount", "decimal(12, 2)", pa.decimal128(12, 2)),
    ("total", "decimal(30, 4)", pa.decimal128(30, 4)),
    ("due", "date", pa.date32()),
    ("paid", "boolean", pa.bool_()),
    ("count", "int", pa.int32()),
    (
        "place",
        {"type": "struct", "fields": [column(101, "city", "string"), column(102, "floor", "int")]},
        pa.struct([("city", pa.string()), ("floor", pa.int32())]),
    ),
    (
        "tags",
        {"type": "list", "element-id": 103, "element": "string", "element-required": False},
        pa.list_(pa.string()),
    ),
    (
        "sizes",
        {"type": "map", "key-id": 104, "key": "string", "value-id": 105, "value": "int", "value-required": False},
        pa.map_(pa.string(), pa.int32()),
    ),
]
SCHEMA = {"type": "struct", "fields": [column(n, name, kind) for n, (name, kind, _) in enumerate(COLUMNS, 1)]}
SPEC = {
    "spec-id": 0,
    "fields": [
        {"source-id": 2, "field-id": 1000, "name": "zone", "transform": "identity"},
        {"source-id": 3, "field-id": 1001, "name": "at_day", "transform": "day"},
        {"source-id": 4, "field-id": 1002, "name": "customer_bucket", "transform": "bucket[16]"},
    ],
}
PROPERTIES = {"write.metadata.metrics.column.code": "full", "write.metadata.metrics.column.count": "counts"}

# One of each for every file. Even files are pyarrow's, and odd ones DuckDB's.
ZONES = ["east", "a/b c+é", None, "west", "松", "west", "east"]
DAYS = [datetime(1969, 12, 31, tzinfo=UTC), *(datetime(2026, 3, day, tzinfo=UTC) for day in range(1, 7))]
# Bounds are cut at 16 characters, and the last one that fits is the hardest to round up.
NOTES = ["a" * 40, "b" * 15 + "\U0010ffff" * 9, "c" * 15 + "\ud7ff" * 9, "松" * 30, "\U0001f332" * 20, "f" * 15, "g"]
ROWS = [120, 2100, 120, 120, 120, 120, 120]  # DuckDB's smallest row group has 2048


def row(file: int, i: int) -> Row:
    values: Row = {
        "score": nan if file in (1, 2) and i % 5 == 0 else file * 100 + i / 64,
        "ratio": [-0.0, nan, 0.0, [-inf, inf][i % 2], i / 8, None, -i / 8][file],
        "note": f"{NOTES[file]}{i}",
        "code": f"{'a long common prefix ' * 2}{file}-{i:04}",
        "payload": bytes([file * 40]) + b"\xff" * 20 + bytes([i % 256]),
        "amount": Decimal((file - 3) * 10_000 + i).scaleb(-2),
        "total": Decimal((file - 3) * 10**24 + i).scaleb(-4),
        "due": date(1960 + file * 10, 1, 1) + timedelta(days=i),
        "paid": file % 2 == 0,
        "count": i - 1000,
        "place": {"city": f"city {file}", "floor": None if i % 3 == 0 else file * 10 + i % 10},
        "tags": ["x", None, "é"][: i % 4],
        "sizes": [("s", i), ("m", None)][: i % 3],
    }
    if file != 0:  # which has no nulls in its top-level columns
        values = {name: None if (i + n) % 11 == 0 else value for n, (name, value) in enumerate(values.items())}
    at = DAYS[file] + timedelta(seconds=i * 41, microseconds=i)
    return {"id": file * 10_000 + i, "zone": ZONES[file], "at": at, "customer": file - 3, **values}


FILES = [[row(file, i) for i in range(count)] for file, count in enumerate(ROWS)]


def write_file(file: int, folder: Path) -> Path:
    """Writes no field ids."""
    path = folder / f"{file}.parquet"
    rows = pa.Table.from_pylist(FILES[file], pa.schema([(name, kind) for name, _, kind in COLUMNS]))
    if file % 2 == 0:
        pq.write_table(rows.select(rows.column_names[::-1]), path, row_group_size=50, write_page_index=file == 2)
    else:
        with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as db:
            db.from_arrow(rows).write_parquet(str(path), row_group_size=2048)
    return path
