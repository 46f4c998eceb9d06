"""DuckDB and PyIceberg read a default export of every kind of delete, data file and format version."""

import hashlib
import json
from pathlib import Path

import pytest

from lake import TABLES, Scan, Table, icefs, table_args
from readers import connect_duckdb, read_duckdb, read_pyiceberg

WITH_KNOWN_TYPES = [table for table in TABLES if not table.name.startswith("types_v3") and table.name != "empty"]


@pytest.mark.parametrize("table", WITH_KNOWN_TYPES, ids=lambda table: table.name)
def test_live_rows(table: Table, tmp_path: Path) -> None:
    expected = json.loads((table.folder / "expected.json").read_bytes())
    (current,) = (s for s in expected["snapshots"] if s["id"] == expected["current_snapshot_id"])
    icefs("export", *table_args(table), tmp_path)
    scan = Scan(table, "now")
    with connect_duckdb() as db:
        answers = {"DuckDB": read_duckdb(db, scan, tmp_path), "PyIceberg": read_pyiceberg(scan, tmp_path)}
    for engine, answer in answers.items():
        assert answer.error is None, engine
        ids = "\n".join(str(found) for found in sorted(row["id"] for row in answer.rows))
        assert hashlib.sha256(ids.encode()).hexdigest() == current["id_sha256"], engine
