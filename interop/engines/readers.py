"""Reads with every engine but Spark, which is in spark_cluster.py."""

import json
import subprocess
from contextlib import chdir
from importlib.resources import files
from pathlib import Path

import chdb
import duckdb
import polars
import pyarrow
from datafusion import SessionContext
from pyiceberg.table import StaticTable

from lake import ROOT, Scan
from values import Answer, Row


def read_java(scans: list[tuple[Scan, Path]], scratch: Path) -> list[Answer]:
    """Makes each scan of the metadata file beside it, all in one JVM."""
    requests = [
        {"lake": scan.table.lake, "keys": scan.table.keys, "metadata": metadata, "version": scan.version}
        for scan, metadata in scans
    ]
    asked, answered = scratch / "scans.json", scratch / "answers.json"
    asked.write_text(json.dumps(requests, default=str))
    subprocess.run([ROOT / "interop/java/run", "DumpScans", asked, answered], check=True, timeout=600)
    return [
        Answer(error=answer["error"])
        if "error" in answer
        else Answer(answer["rows"], types={column["name"]: column["type"] for column in answer["schema"]["fields"]})
        for answer in json.loads(answered.read_bytes())
    ]


def connect_duckdb(*more_extensions: str) -> duckdb.DuckDBPyConnection:
    """Loads the extensions from their Python packages, so that nothing is downloaded."""
    db = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    for name in (*more_extensions, "avro", "iceberg"):
        package = files(f"duckdb_extension_{name}")
        db.load_extension(str(package / f"extensions/v{duckdb.__version__}/{name}.duckdb_extension"))
    db.execute("set TimeZone = 'UTC'")
    return db


def read_duckdb(db: duckdb.DuckDBPyConnection, scan: Scan, location: Path) -> Answer:
    try:
        if scan.snapshot is None:
            relation = db.sql("from iceberg_scan(?)", params=[str(location)])
        else:
            relation = db.sql("from iceberg_scan(?, snapshot_from_id = ?)", params=[str(location), scan.snapshot])
        return Answer(arrow_rows(relation.to_arrow_table()))
    except duckdb.Error as error:
        return Answer(error=str(error))


def read_pyiceberg(scan: Scan, location: Path) -> Answer:
    try:
        table = StaticTable.from_metadata(str(location))
        query = table.scan().use_ref(scan.ref) if scan.ref else table.scan(snapshot_id=scan.snapshot)
        rows = query.to_arrow()
    except Exception as error:  # PyIceberg has no common base class
        return Answer(error=f"{type(error).__name__}: {error}")
    return Answer(arrow_rows(rows))


def read_polars(scan: Scan, location: Path) -> Answer:
    try:
        rows = polars.scan_iceberg(str(location), snapshot_id=scan.snapshot).collect().to_arrow()
    except Exception as error:  # its own, or PyIceberg's
        return Answer(error=f"{type(error).__name__}: {error}")
    return Answer(arrow_rows(rows))


def read_datafusion(location: Path) -> Answer:
    """PyIceberg only finds the metadata file. iceberg-rust plans and reads."""
    try:
        context = SessionContext()
        context.register_table("t", StaticTable.from_metadata(f"file://{location}"))
        rows = context.sql("select * from t").to_arrow_table()
    except Exception as error:  # it raises the base class
        return Answer(error=f"{type(error).__name__}: {error}")
    return Answer(arrow_rows(rows))


def read_clickhouse(scan: Scan, location: Path, root: Path) -> Answer:
    """It reads only beneath its working folder, root. Text comes as bytes, since it has one type for both."""
    query = f"select * from icebergLocal('{location}') settings output_format_arrow_string_as_string = 0"
    if scan.snapshot is not None:
        query += f", iceberg_snapshot_id = {scan.snapshot}"
    try:
        with chdir(root):
            stream = chdb.query(query, "ArrowStream").bytes()
    except chdb.ChdbError as error:
        return Answer(error=str(error))
    return Answer(arrow_rows(pyarrow.ipc.open_stream(stream).read_all()) if stream else [])


def arrow_rows(table: pyarrow.Table) -> list[Row]:
    for index, column in enumerate(table.schema):
        if pyarrow.types.is_timestamp(column.type) and column.type.unit == "ns":  # too fine for datetime
            table = table.set_column(index, column.name, table[index].cast(pyarrow.int64()))
    rows: list[Row] = table.to_pylist()
    return rows
