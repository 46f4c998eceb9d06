"""Every engine reads from .icefs/table and from exports what Java reads from the encrypted table."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest
from duckdb import DuckDBPyConnection

from icefs_rows import read_icefs
from lake import DAMAGED, EXPORTED, LOST_DELETES, ROOT, SCANS, TABLES, Scan, export_all, icefs, mounted, table_mounts
from limits import in_clickhouse_types, limit_of, without_null_struct_lists
from readers import (
    connect_duckdb,
    read_clickhouse,
    read_datafusion,
    read_duckdb,
    read_java,
    read_polars,
    read_pyiceberg,
)
from spark_cluster import WORKERS, SparkRun, read_spark
from values import LINEAGE, Answer, comparable

Answers = dict[Scan, Answer]
JOINED = ("sales.orders", "sales.customers")
every_scan = pytest.mark.parametrize("scan", SCANS, ids=str)


@pytest.fixture(scope="module")
def mounts(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    folder = tmp_path_factory.mktemp("mounts")
    with mounted(table_mounts(folder)):
        yield folder


@pytest.fixture(scope="module")
def exports(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("exports")
    export_all(folder, EXPORTED)
    return folder


@pytest.fixture(scope="module")
def with_scheme(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Path, Path]]:
    """Mounts and exports that record file:// locations."""
    mounts, exports = tmp_path_factory.mktemp("mounts"), tmp_path_factory.mktemp("exports")
    export_all(exports, TABLES, with_scheme=True)
    with mounted(table_mounts(mounts, with_scheme=True)):
        yield mounts, exports


@pytest.fixture(scope="module")
def java(mounts: Path, exports: Path, tmp_path_factory: pytest.TempPathFactory) -> tuple[Answers, Answers]:
    """What Java reads from the source tables, and from their plain forms."""
    scans = [*SCANS, LOST_DELETES]
    requests = [(scan, scan.table.metadata) for scan in scans]
    for scan in scans:
        metadata = scan.location(mounts, exports) / "metadata"
        version = (metadata / "version-hint.text").read_text().strip()
        requests.append((scan, metadata / f"v{version}.metadata.json"))
    answers = read_java(requests, tmp_path_factory.mktemp("java"))
    return dict(zip(scans, answers[: len(scans)], strict=True)), dict(zip(scans, answers[len(scans) :], strict=True))


@pytest.fixture(scope="module")
def truth(java: tuple[Answers, Answers]) -> Answers:
    return java[0]


@pytest.fixture(scope="module")
def db(mounts: Path) -> Iterator[DuckDBPyConnection]:
    with connect_duckdb() as connection:  # closed before the mounts go
        yield connection


@pytest.fixture(scope="module")
def spark(exports: Path, tmp_path_factory: pytest.TempPathFactory) -> SparkRun:
    return read_spark(exports, tmp_path_factory.mktemp("spark"))


def check(engine: str, scan: Scan, got: Answer, want: Answer, lineage: bool) -> None:
    assert want.error is None
    assert len(want.rows) == scan.row_count or (scan.table == DAMAGED and want.rows)
    if limit := limit_of(engine, scan):
        assert limit.says in (got.error or "no error"), f"{engine} is listed as lacking {limit.feature}"
        pytest.xfail(f"{engine} lacks {limit.feature}")
    if got.error is not None:
        pytest.fail(got.error[:2000], pytrace=False)
    without = () if lineage and LINEAGE[0] in want.types else LINEAGE
    assert len(got.rows) == len(want.rows)
    for ours, theirs in zip(*(comparable(answer.rows, want.types, without) for answer in (got, want)), strict=True):
        assert ours == theirs


def by_snapshot_id(scan: Scan) -> Scan:
    """Java reads a branch with the table's schema. DuckDB and PyIceberg use its snapshot's."""
    if scan.ref is None:
        return scan
    return next(s for s in SCANS if s == replace(scan, label=s.label, ref=None))


def assert_refused(answer: Answer) -> None:
    assert not answer.rows
    assert answer.error is not None
    # Some engines report any failed stat as a missing file, so look for the file and not the errno.
    assert re.search(r"lost-dv-key/\S*(\.avro|\.puffin)", answer.error), answer.error


@every_scan
def test_java(scan: Scan, java: tuple[Answers, Answers]) -> None:
    source, plain = java
    check("Java", scan, plain[scan], source[scan], lineage=True)


@pytest.mark.parametrize("scan", [scan for scan in SCANS if not scan.exported], ids=str)
def test_icefs_rows(scan: Scan, truth: Answers) -> None:
    check("icefs", scan, read_icefs(scan, truth[scan].types), truth[scan], lineage=True)


def test_duckdb_joins_two_tables_through_one_mount(tmp_path: Path) -> None:
    spark = ROOT / "testdata/spark"
    answers = {path.stem: json.loads(path.read_bytes())["current_rows"] for path in spark.glob("answers/*.json")}
    left, right = JOINED
    want = sorted(a["id"] for a in answers[left] for b in answers[right] if a["id"] == b["id"])
    views = [str(tmp_path / name.replace(".", ".db/") / ".icefs/table") for name in JOINED]
    icefs("mount", "-r", spark / "warehouse", tmp_path, "--key-file", spark / "keys.json")
    try:
        with connect_duckdb() as db:
            got = db.execute("select id from iceberg_scan(?) a join iceberg_scan(?) b using (id) order by id", views)
            assert want and [found for (found,) in got.fetchall()] == want
    finally:
        icefs("unmount", tmp_path)


@every_scan
def test_duckdb(scan: Scan, db: DuckDBPyConnection, mounts: Path, exports: Path, truth: Answers) -> None:
    got = read_duckdb(db, scan, scan.location(mounts, exports))
    check("DuckDB", scan, got, truth[by_snapshot_id(scan)], lineage=False)


@pytest.mark.parametrize("name", ["deletes", "empty", "history", "parquet_basic", "parquet_rich"])
def test_duckdb_counts_as_the_readme_does(name: str, db: DuckDBPyConnection, mounts: Path) -> None:
    now = next(scan for scan in SCANS if str(scan) == f"{name}/now")
    assert db.sql(f"select count(*) from iceberg_scan('{mounts / name}/.icefs/table')").fetchall() == [(now.row_count,)]


@every_scan
def test_pyiceberg(scan: Scan, mounts: Path, exports: Path, truth: Answers) -> None:
    got = read_pyiceberg(scan, scan.location(mounts, exports))
    want = truth[by_snapshot_id(scan)]
    if scan.table.name == "parquet_rich":
        want = without_null_struct_lists(want)
    check("PyIceberg", scan, got, want, lineage=False)


@every_scan
def test_polars(scan: Scan, mounts: Path, exports: Path, truth: Answers) -> None:
    got = read_polars(scan, scan.location(mounts, exports))
    check("polars", scan, got, truth[by_snapshot_id(scan)], lineage=False)


@pytest.mark.parametrize("exported", [False, True], ids=["view", "export"])
@pytest.mark.parametrize("scan", [scan for scan in SCANS if scan.label == "now" and not scan.exported], ids=str)
def test_datafusion(scan: Scan, exported: bool, with_scheme: tuple[Path, Path], truth: Answers) -> None:
    """It reads only the current snapshot."""
    got = read_datafusion(replace(scan, exported=exported).location(*with_scheme))
    check("DataFusion", scan, got, truth[scan], lineage=False)


@every_scan
def test_clickhouse(scan: Scan, mounts: Path, exports: Path, truth: Answers) -> None:
    got = read_clickhouse(scan, scan.location(mounts, exports), mounts.parent)
    check("ClickHouse", scan, got, in_clickhouse_types(truth[by_snapshot_id(scan)]), lineage=False)


@every_scan
def test_spark(scan: Scan, spark: SparkRun, truth: Answers) -> None:
    check("Spark", scan, spark.answers[scan], truth[scan], lineage=True)


@pytest.mark.parametrize("worker", WORKERS)
def test_spark_worker_read_through_its_own_mounts(worker: str, spark: SparkRun) -> None:
    status = spark.status[worker]
    others = [spark.status[other]["deletes"]["pid"] for other in WORKERS if other != worker]
    assert status["deletes"]["pid"] not in others
    # No task reads the empty table, so its count is that of an idle mount.
    assert status["deletes"]["requests"]["open"] > status["empty"]["requests"]["open"]
    assert status["deletes"]["cache"]["loads"] > 0


def test_java_refuses_lost_deletes(java: tuple[Answers, Answers]) -> None:
    assert_refused(java[1][LOST_DELETES])


def test_duckdb_refuses_lost_deletes(db: DuckDBPyConnection, mounts: Path, exports: Path) -> None:
    assert_refused(read_duckdb(db, LOST_DELETES, LOST_DELETES.location(mounts, exports)))


def test_pyiceberg_refuses_lost_deletes(mounts: Path, exports: Path) -> None:
    assert_refused(read_pyiceberg(LOST_DELETES, LOST_DELETES.location(mounts, exports)))


def test_polars_refuses_lost_deletes(mounts: Path, exports: Path) -> None:
    assert_refused(read_polars(LOST_DELETES, LOST_DELETES.location(mounts, exports)))


def test_datafusion_refuses_lost_deletes(with_scheme: tuple[Path, Path]) -> None:
    assert_refused(read_datafusion(LOST_DELETES.location(*with_scheme)))


def test_clickhouse_refuses_lost_deletes(mounts: Path, exports: Path) -> None:
    assert_refused(read_clickhouse(LOST_DELETES, LOST_DELETES.location(mounts, exports), mounts.parent))


def test_spark_refuses_lost_deletes(spark: SparkRun) -> None:
    assert_refused(spark.answers[LOST_DELETES])
