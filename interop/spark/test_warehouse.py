"""Through a mount and without keys, Spark reads what it read from its own encrypted tables."""

import json
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from lake import ROOT, icefs, read_metadata
from session import rows_of
from values import LINEAGE
from warehouse import RECIPES, write_table

FROZEN = ROOT / "testdata/spark"


def check_table(spark: SparkSession, lake: Path, recorded: Path, name: str, mountpoint: Path) -> None:
    answers = json.loads((lake / f"answers/{name}.json").read_bytes())
    metadata = lake / "warehouse" / name.replace(".", ".db/") / "metadata" / answers["metadata"]
    table: list[str | Path] = [metadata, "--key-file", lake / "keys.json", "--map", f"file:{recorded}/={lake}/"]
    icefs("verify", *table)
    icefs("mount", *table, mountpoint)
    view = str(mountpoint / ".icefs/table")
    try:
        lineage = LINEAGE if read_metadata(metadata)["format-version"] >= 3 else ()
        assert rows_of(spark.read.format("iceberg").load(view).select("*", *lineage)) == answers["current_rows"]
        assert answers["current_rows"] and answers["retained"]
        for version in [*answers["retained"], *answers["refs"]]:
            want = answers["snapshots"][answers["refs"].get(version, version)]
            got = rows_of(spark.read.format("iceberg").option("versionAsOf", version).load(view))
            assert got == want["rows"], f"{version}, after {want['statement']}"
    finally:
        icefs("unmount", mountpoint)


@pytest.mark.parametrize("name", RECIPES)
def test_fresh(name: str, spark: SparkSession, lake: Path, tmp_path: Path) -> None:
    write_table(spark, lake, name)
    check_table(spark, lake, lake, name, tmp_path)


@pytest.mark.parametrize("name", sorted(path.stem for path in FROZEN.glob("answers/*.json")))
def test_frozen(name: str, spark: SparkSession, tmp_path: Path) -> None:
    check_table(spark, FROZEN, Path("/srv/lake"), name, tmp_path)
