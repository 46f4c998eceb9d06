"""Spark's default reader, which is vectorized, reads what `icefs append` encrypted."""

from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import DataFrame, SparkSession

from lake import icefs
from readers import connect_duckdb
from session import rows_of

COUNT = 6000
IDS = range(COUNT)


def with_nulls(values: list[Any], kind: Any = None) -> Any:
    return pa.array([None if n % 7 == 3 or 2000 < n < 4100 else value for n, value in enumerate(values)], kind)


ROWS = pa.table(
    {
        "id": IDS,
        "flag": with_nulls([n % 3 == 0 or n > 5000 for n in IDS]),
        "small": with_nulls([(-1) ** n * (2**31 - 1 - n) for n in IDS], pa.int32()),
        "byte": with_nulls([n % 256 for n in IDS], pa.uint8()),
        "widened": with_nulls([n % 100 for n in IDS], pa.int16()),
        "ratio": with_nulls([n / 8 for n in IDS], pa.float32()),
        "text": with_nulls([f"row {n}" for n in IDS]),
        "price": with_nulls([Decimal(n - 50).scaleb(-2) for n in IDS], pa.decimal128(9, 2)),
        "total": with_nulls([Decimal(-n).scaleb(-2) for n in IDS], pa.decimal128(30, 2)),
        "day": with_nulls(list(IDS), pa.date32()),
        "at": with_nulls([n * 10**9 for n in IDS], pa.timestamp("us", "UTC")),
    }
)
COLUMNS = (
    "id long, flag boolean, small int, byte int, widened long, ratio double, text string, "
    "price decimal(9, 2), total decimal(30, 2), day date, at timestamp"
)
INTEGERS, FIXED = ["id", "small", "byte", "widened", "day", "at"], ["price", "total"]


def encoded(**columns: list[str]) -> dict[str, Any]:
    return {"use_dictionary": False, "column_encoding": {n: how for how, names in columns.items() for n in names}}


CODECS = ("none", "snappy", "gzip", "zstd", "lz4")
WAYS: dict[str, dict[str, Any]] = {codec: {"compression": codec} for codec in CODECS} | {
    "deltas": encoded(DELTA_BINARY_PACKED=INTEGERS, DELTA_LENGTH_BYTE_ARRAY=["text"]),
    "prefixes": encoded(DELTA_BYTE_ARRAY=["text"]),
    "fixed_prefixes": encoded(DELTA_BYTE_ARRAY=FIXED),
    "split": encoded(BYTE_STREAM_SPLIT=[*INTEGERS, "ratio"]),
    "fixed_split": encoded(BYTE_STREAM_SPLIT=FIXED),
    "version_1": encoded(RLE=["flag"]) | {"data_page_version": "1.0"},
}


def appended(spark: SparkSession, lake: Path, name: str, columns: str, rows: Path) -> DataFrame:
    properties = "'format-version' = '3', 'encryption.key-id' = 'lake-2026'"
    spark.sql("create namespace if not exists lake.loaded")
    spark.sql(f"create table lake.loaded.{name}_empty ({columns}) using iceberg tblproperties ({properties})")
    empty = spark.sql(f"select file from lake.loaded.{name}_empty.metadata_log_entries").collect()[0][0]
    metadata = icefs("append", empty, rows, "--detached", "--key-file", lake / "keys.json")
    spark.sql(f"call lake.system.register_table('loaded.{name}', '{metadata}')")
    return spark.table(f"lake.loaded.{name}")


def assert_has_the_rows(frame: DataFrame) -> None:
    got = frame.toArrow()
    assert got.equals(ROWS.cast(got.schema))


@pytest.mark.parametrize("way", WAYS)
def test_what_pyarrow_wrote(way: str, spark: SparkSession, lake: Path, tmp_path: Path) -> None:
    pages = {"data_page_version": "2.0", "data_page_size": 1, "write_batch_size": 1000, "write_page_index": True}
    pq.write_table(ROWS, tmp_path / "rows.parquet", **pages | WAYS[way])
    assert_has_the_rows(appended(spark, lake, way, COLUMNS, tmp_path / "rows.parquet"))


def test_what_duckdb_wrote_as_version_2(spark: SparkSession, lake: Path, tmp_path: Path) -> None:
    with connect_duckdb() as db:
        db.register("source", ROWS)
        db.sql(f"copy source to '{tmp_path / 'rows.parquet'}' (parquet_version v2)")
    assert_has_the_rows(appended(spark, lake, "duckdb", COLUMNS, tmp_path / "rows.parquet"))


def test_sparks_own_version_2_pages(spark: SparkSession, lake: Path, tmp_path: Path) -> None:
    source = spark.sql("select id, if(id % 3 = 0, null, array(id % 2 = 0, null)) as flags from range(3000)")
    source.write.option("parquet.writer.version", "v2").parquet(str(tmp_path / "rows"), compression="zstd")
    assert rows_of(appended(spark, lake, "own", "id long, flags array<boolean>", tmp_path / "rows")) == rows_of(source)


@pytest.mark.parametrize("stored_as", ["INT96", "TIMESTAMP_MICROS"])
def test_the_old_calendar(stored_as: str, spark: SparkSession, lake: Path, tmp_path: Path) -> None:
    spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
    spark.conf.set("spark.sql.parquet.int96RebaseModeInWrite", "LEGACY")
    spark.conf.set("spark.sql.parquet.outputTimestampType", stored_as)
    days = [date(year, month, 1) for year in range(1, 2100, 11) for month in (2, 3)]
    rows = [(n, day, [datetime(day.year, day.month, 1, 23, 59, tzinfo=UTC)]) for n, day in enumerate(days)]
    columns = "id long, day date, times array<timestamp>"
    source = spark.createDataFrame(rows, columns)
    source.write.parquet(str(tmp_path / "rows"))
    assert rows_of(appended(spark, lake, stored_as.lower(), columns, tmp_path / "rows")) == rows_of(source)
