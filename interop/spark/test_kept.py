"""Through one metastore, Spark reads and commits on top of create, register, compact, expire and erase."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from lake import icefs
from metastore import served_metastore
from session import rows_of
from values import LINEAGE, Row

NEW_IDS = count(100)


def select(first: int, end: int) -> str:
    return f"""select id, concat('customer-', id % 4) as customer, timestamp_seconds(id * 20000) as ts,
        named_struct('tags', array(id, null), 'prices', map('net', cast(id as decimal(9, 2)))) as details,
        if(id % 2 = 0, 'eu', 'us/west') as region from range({first}, {end})"""


@dataclass
class Lake:
    spark: SparkSession
    folder: Path
    catalog: list[str]

    def icefs(self, *args: str | Path) -> str:
        return icefs(*args, "--key-file", self.folder / "keys.json", *self.catalog)

    def create_flags(self) -> list[str | Path]:
        deletes = "write.delete.mode=merge-on-read"
        flags = ["--key-id", "lake-2026", "--partition-by", "region, months(ts)", "--property", deletes]
        return ["--from", self.folder / "drop", *flags]

    def rows(self, name: str, ref: str = "main") -> list[Row]:
        return rows_of(self.spark.sql(f"select *, {', '.join(LINEAGE)} from lake.{name} version as of '{ref}'"))

    def snapshots(self, name: str) -> set[int]:
        return {row[0] for row in self.spark.sql(f"select snapshot_id from lake.{name}.snapshots").collect()}

    def insert(self, table: str) -> int:
        id = next(NEW_IDS)
        self.spark.sql(f"insert into lake.{table} {select(id, id + 1)}")
        return id

    def commit_on_top(self, name: str) -> None:
        """Has Spark add one row and delete another, and both read the result."""
        ids = [row["id"] for row in self.rows(name)]
        ids.append(self.insert(name))
        self.spark.sql(f"delete from lake.{name} where id = {ids.pop(0)}")
        assert [row["id"] for row in self.rows(name)] == ids
        assert sorted(json.loads(line)["id"] for line in self.icefs("rows", "--json", name).splitlines()) == ids
        self.icefs("verify", name)


@pytest.fixture(scope="module")
def kept(spark: SparkSession, lake: Path) -> Iterator[Lake]:
    spark.sql(f"create namespace lake.kept location 'file:{lake}/warehouse/kept.db'")
    spark.sql(select(0, 12)).write.partitionBy("region").parquet(str(lake / "drop"))
    with served_metastore(spark) as flags:
        yield Lake(spark, lake, flags)


@pytest.fixture(scope="module")
def table(kept: Lake) -> str:
    """Each test that takes it builds on the last."""
    kept.icefs("create", "kept.orders", *kept.create_flags())
    return "kept.orders"


def test_create(kept: Lake, table: str) -> None:
    assert rows_of(kept.spark.table(f"lake.{table}")) == rows_of(kept.spark.sql(select(0, 12)))
    kept.commit_on_top(table)


def test_register(kept: Lake, tmp_path: Path) -> None:
    icefs("create", tmp_path / "t", *kept.create_flags(), "--key-file", kept.folder / "keys.json")
    kept.icefs("register", "kept.registered", tmp_path / "t")
    assert rows_of(kept.spark.table("lake.kept.registered")) == rows_of(kept.spark.sql(select(0, 12)))
    kept.commit_on_top("kept.registered")


def test_compact(kept: Lake, table: str) -> None:
    for _ in range(3):
        kept.insert(table)
    rows, snapshots = kept.rows(table), kept.snapshots(table)
    kept.icefs("compact", table, "--apply")
    assert kept.snapshots(table) > snapshots and kept.rows(table) == rows
    kept.commit_on_top(table)


def test_expire_keeps_what_spark_keeps(kept: Lake, table: str) -> None:
    kept.spark.sql(f"alter table lake.{table} create tag audit")
    kept.spark.sql(f"alter table lake.{table} create branch trial with snapshot retention 3 snapshots")
    for target in [f"{table}.branch_trial", table, table, table]:
        kept.insert(target)
    kept.icefs("encrypt", table, kept.folder / "twin", "--key-id", "lake-2026")
    kept.icefs("register", "kept.twin", kept.folder / "twin")
    rows, snapshots = {ref: kept.rows(table, ref) for ref in ("main", "audit", "trial")}, kept.snapshots(table)
    arguments = "older_than => timestamp'2200-01-01', retain_last => 2"
    kept.spark.sql(f"call lake.system.expire_snapshots(table => 'kept.twin', {arguments})")
    kept.icefs("expire", table, "--older-than", "0s", "--keep", "2", "--apply")
    assert snapshots > kept.snapshots(table) == kept.snapshots("kept.twin")
    assert {ref: kept.rows(table, ref) for ref in rows} == rows
    kept.commit_on_top(table)


def test_erase(kept: Lake, table: str) -> None:
    refs = [row[0] for row in kept.spark.sql(f"select name from lake.{table}.refs").collect()]
    rows = {ref: kept.rows(table, ref) for ref in refs}
    kept.icefs("erase", table, "customer=customer-3", "--apply")
    for ref in refs:
        assert rows[ref] != kept.rows(table, ref) == [row for row in rows[ref] if row["customer"] != "customer-3"]
    assert kept.icefs("find", "--json", table, "customer=customer-3") == ""
    kept.commit_on_top(table)
