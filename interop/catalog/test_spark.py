"""One Spark cluster runs the same statements on plain tables and through mounts. Each test builds on the last.

On the disk, the driver and both workers share a mount. Of every other store, each has its own.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from pyspark.sql import SparkSession

from checks import History, assert_same_history, assert_sound, assert_splits_cover_the_rows, current_rows, history
from java import Java
from lake import Mounts
from servers import JavaServer
from spark_cluster import cluster
from spark_settings import Settings, cluster_settings
from statements import SPARK, SPARK_EXPIRY, SPARK_STATISTICS, spark_rows
from stores import ENCRYPTED, Served, Store, attach

each_store = pytest.mark.parametrize("name", ENCRYPTED)

Runs = dict[str, Future[list[Any]]]  # by catalog
Histories = dict[str, History]  # by table


@dataclass
class Spark:
    session: SparkSession
    stores: dict[str, Store]  # by the name of their catalog
    catalogs: dict[str, dict[str, str]]

    def run(self, catalog: str, statements: list[str]) -> list[Any]:
        """Returns the last statement's rows."""
        session = self.session.newSession()
        session.sql(f"create namespace if not exists {catalog}.db")
        session.sql(f"use {catalog}.db")
        return [session.sql(statement.replace("{lake}", catalog)).collect() for statement in statements][-1]


@pytest.fixture(scope="module")
def spark(
    request: pytest.FixtureRequest, servlet: JavaServer, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Spark]:
    scratch = tmp_path_factory.mktemp("spark")
    stores: dict[str, Store] = {name: request.getfixturevalue(name) for name in ("plain", *ENCRYPTED)}
    apart: Mounts = {scratch / name: stores[name].mount_args() for name in ENCRYPTED if name != "disk"}
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", LC_ALL="C.UTF-8", TZ="UTC")
    with ExitStack() as stack:
        catalogs = {"plain": servlet.catalog}
        catalogs["disk"] = stack.enter_context(Served(stores["disk"], scratch / "disk")).catalog
        master = stack.enter_context(cluster(apart, scratch))
        for path in apart:
            catalogs[path.name] = stack.enter_context(Served(stores[path.name], path)).catalog
        settings: Settings = {
            "spark.log.level": "ERROR",
            "spark.local.dir": f"{scratch}/local",
            "spark.sql.warehouse.dir": f"{scratch}/unused",
            "spark.sql.shuffle.partitions": 2,
            "spark.locality.wait": 0,
            "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        }
        for name, catalog in catalogs.items():
            settings[f"spark.sql.catalog.{name}"] = "org.apache.iceberg.spark.SparkCatalog"
            settings |= {f"spark.sql.catalog.{name}.{key}": value for key, value in catalog.items()}
        with (
            SparkSession.builder.master(master)
            .config(map=cluster_settings(scratch) | settings)
            .getOrCreate() as session
        ):
            yield Spark(session, stores, catalogs)


@pytest.fixture(scope="module")
def written(spark: Spark) -> Runs:
    """Runs the statements in every catalog at once."""
    with ThreadPoolExecutor(len(spark.stores)) as pool:
        return {name: pool.submit(spark.run, name, SPARK) for name in spark.stores}


@pytest.fixture(scope="module")
def plain_histories(java: Java, plain: Store, written: Runs) -> Histories:
    written["plain"].result()
    return {table: history(java, plain, table) for table in ("spark", "spark_copy")}


@each_store
def test_statements(java: Java, spark: Spark, written: Runs, plain_histories: Histories, name: str) -> None:
    written[name].result()
    store = spark.stores[name]
    for table, expected in plain_histories.items():
        assert_same_history(history(java, store, table), expected)
    assert_splits_cover_the_rows(java, store, "spark_copy")
    assert_sound(store, "spark", "spark_copy")


def test_java_loads_it_from_the_metastore(metastore: JavaServer, plain_histories: Histories) -> None:
    ids = [row["id"] for row in plain_histories["spark"]["main"]]
    assert metastore.ask("read spark") == f"{len(ids)} {sum(ids)}"


@each_store
def test_statistics_are_not_stored_plain(spark: Spark, plain_histories: Histories, name: str) -> None:
    read_back = spark.run(name, [*SPARK_STATISTICS, "select id, zone from spark"])
    assert dict(read_back) == {row["id"]: row["zone"] for row in plain_histories["spark"]["main"]}
    assert_sound(spark.stores[name], "spark")


@each_store
def test_what_expiry_reports_is_gone(java: Java, spark: Spark, plain_histories: Histories, name: str) -> None:
    store = spark.stores[name]
    listed = [json.loads(line) for line in store.icefs("ls", "spark", "--json").splitlines()]
    (reported,) = spark.run(name, [SPARK_EXPIRY])
    stored = {path.name for path in store.stored_files()}
    gone = Counter(file["kind"] for file in listed if os.path.basename(file["path"]) not in stored)
    assert gone["data"] == reported.deleted_data_files_count > 0
    assert gone["manifest"] == reported.deleted_manifest_files_count > 0
    assert gone["manifest-list"] == reported.deleted_manifest_lists_count > 0
    assert gone["deletion-vector"] > 0  # Spark counts a file for each vector
    kept = history(java, store, "spark")
    for ref in ("main", "trial"):
        assert [row["id"] for row in kept[ref]] == [row["id"] for row in plain_histories["spark"][ref]]
    assert_sound(store, "spark")


def test_turns_with_duckdb(java: Java, spark: Spark, tmp_path: Path) -> None:
    """On a plain table DuckDB would refuse that property, and drop the other vectors in Spark's Puffin file."""
    create = f"""create table turns using iceberg partitioned by (bucket(4, id))
        tblproperties ('write.delete.mode' = 'merge-on-read', 'write.target-file-size-bytes' = '1000000')
        as {spark_rows(0, 40)}"""
    spark.run("hive", [create, "delete from turns where id < 10"])
    with chdir(tmp_path), attach(spark.catalogs["hive"]) as db:
        db.execute("delete from turns where id = 10; update turns set id = 40 where id = 11")
    read_back = spark.run("hive", ["refresh table turns", "delete from turns where id = 12", "select id from turns"])
    expected = [(id,) for id in range(13, 41)]
    assert sorted(read_back) == current_rows(java, spark.stores["hive"], "turns", "id") == expected
    assert_sound(spark.stores["hive"], "turns")
