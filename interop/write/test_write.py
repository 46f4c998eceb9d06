"""Java reads what `icefs encrypt` and `icefs append` wrote, and takes turns with icefs in committing to it."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from events import FILES, PROPERTIES, SCHEMA, SPEC, column, write_file
from filters import BY_BOUNDS, BY_PARTITION, Filter
from java import KEYS, Java, started_java
from lake import ROOT, TABLES, Scan, icefs, read_metadata, scans_of, table_args
from readers import connect_duckdb
from values import LINEAGE, Answer, Row, comparable

PLAIN = ("plain_v1", "position_deletes", "plain_v3")
SOURCES = [table for table in TABLES if table.name in (*PLAIN, "deletes", "parquet_rich", "avro_data")]
ENCRYPT: list[str | Path] = ["encrypt", "--key-id", "test-master-key"]
APPENDS = [(0, 1, 2), (3, 4, 5)]  # the files of each commit
APPENDED = [file for commit in APPENDS for file in commit]
LAST_FILE = 6
every_file = pytest.mark.parametrize("file", APPENDED)


@pytest.fixture(scope="module")
def java() -> Iterator[Java]:
    with started_java() as running:
        yield running


@pytest.fixture(scope="module")
def scratch(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("write")


@pytest.fixture(scope="module")
def copies(scratch: Path) -> dict[str, Path]:
    """The metadata file of each source's encrypted copy. Avro data is exported first, to be a plain source."""
    written = {}
    for table in SOURCES:
        source = table_args(table)
        if table.name == "avro_data":
            source = [icefs("export", *source, scratch / "plain" / table.name, "--all-snapshots"), "--key-file", KEYS]
        written[table.name] = Path(icefs(*ENCRYPT, *source, scratch / table.name))
    return written


def append(metadata: Path, files: tuple[int, ...], scratch: Path) -> Path:
    paths = [write_file(file, scratch) for file in files]
    return Path(icefs("append", metadata.parents[1], *paths, "--key-file", KEYS))


@pytest.fixture(scope="module")
def events(java: Java, scratch: Path) -> Path:
    """A version 2 table with one row of Java's, encrypted, and then appended to."""
    lake = scratch / "lake"
    plain = java.ask("create", None, lake, name="events", schema=SCHEMA, spec=SPEC, properties=PROPERTIES)
    metadata = Path(icefs(*ENCRYPT, plain, scratch / "events", "--key-file", KEYS, "--map", f"s3://lake/={lake}/"))
    for files in APPENDS:
        metadata = append(metadata, files, scratch)
    return metadata


@pytest.fixture(scope="module")
def unfiltered(java: Java, events: Path) -> Answer:
    return java.read(events)


@pytest.fixture(scope="module")
def files(java: Java, events: Path) -> dict[int, Any]:
    """What Java finds out about each appended file, by its number."""
    found = {about["ids"][0]: about | {"location": at} for at, about in java.ask("files", events).items()}
    return {file: found[FILES[file][0]["id"]] for file in APPENDED}


def assert_same(got: Answer, want: list[Row], without: tuple[str, ...] = ()) -> None:
    assert len(got.rows) == len(want)
    for ours, theirs in zip(*(comparable(rows, got.types, without) for rows in (got.rows, want)), strict=True):
        assert ours == theirs


def assert_unique_row_ids(answer: Answer) -> None:
    assert len({row["_row_id"] for row in answer.rows} - {None}) == len(answer.rows)


def only(answer: Answer, ids: set[int]) -> Answer:
    return Answer([row for row in answer.rows if row["id"] in ids], types=answer.types)


@pytest.mark.parametrize("scan", [scan for table in SOURCES for scan in scans_of(table)], ids=str)
def test_copy_equals_source(scan: Scan, java: Java, copies: dict[str, Path]) -> None:
    want, got = (java.read(metadata, scan.version) for metadata in (scan.table.metadata, copies[scan.table.name]))
    assert len(want.rows) == scan.row_count
    assert want.types.items() <= got.types.items()
    assert_same(got, want.rows, without=() if scan.table.format_version == 3 else LINEAGE)


@pytest.mark.parametrize("name", [table.name for table in SOURCES])
def test_java_commits_on_a_copy(name: str, java: Java, copies: dict[str, Path]) -> None:
    before = java.read(copies[name])
    metadata = java.commit("append", copies[name])
    after = java.read(metadata)
    assert len(after.rows) == len(before.rows) + 1
    assert_same(only(after, {row["id"] for row in before.rows}), before.rows, without=LINEAGE)
    assert_unique_row_ids(after)
    icefs("verify", metadata, "--key-file", KEYS)


def test_a_copy_needs_no_old_key(java: Java, scratch: Path) -> None:
    table, keys = next(table for table in SOURCES if table.name == "deletes"), scratch / "next.json"
    icefs("keygen", "--key-id", "next", keys)
    copy = icefs("encrypt", *table_args(table), scratch / "moved", "--key-id", "next", "--to-key-file", keys)
    got, want = java.ask("read", Path(copy), keys=keys, version=None), java.read(table.metadata)
    assert_same(Answer(got["rows"], types=want.types), want.rows)


def test_every_file_is_encrypted(copies: dict[str, Path], events: Path) -> None:
    for metadata in [*copies.values(), events]:
        assert read_metadata(metadata)["format-version"] == 3
        stored = [path for path in metadata.parents[1].rglob("*") if path.is_file()]
        magics = {path.read_bytes()[:4] for path in stored if path.suffix not in (".json", ".text")}
        assert magics in ({b"AGS1"}, {b"AGS1", b"PARE"}), metadata


def test_appended_rows(unfiltered: Answer) -> None:
    want = [row for file in APPENDED for row in FILES[file]]
    assert len(unfiltered.rows) == len(want) + 1
    assert_same(only(unfiltered, {row["id"] for row in want}), want, without=LINEAGE)
    assert_unique_row_ids(unfiltered)


@every_file
def test_metrics_equal_javas(file: int, files: dict[int, Any]) -> None:
    assert files[file]["metrics"] == files[file]["java_metrics"]


@every_file
def test_partition_equals_javas(file: int, files: dict[int, Any]) -> None:
    assert [files[file]["partition"]] == files[file]["java_partitions"]


@every_file
def test_each_split_is_a_row_group(file: int, files: dict[int, Any], scratch: Path) -> None:
    source = pq.ParquetFile(scratch / f"{file}.parquet")
    assert source.num_row_groups > 1 or file in (3, 5)  # DuckDB's small files
    groups = [source.read_row_group(n, ["id"])["id"].to_pylist() for n in range(source.num_row_groups)]
    assert files[file]["splits"] == groups


@pytest.mark.parametrize("where", [*BY_BOUNDS, *BY_PARTITION], ids=lambda where: where.name)
def test_filter_prunes_and_loses_no_row(where: Filter, java: Java, events: Path, files: dict[int, Any]) -> None:
    """test_appended_rows shows that FILES is what an unfiltered read gives."""
    got = java.ask("filter", events, filter=where.json)
    want = {file: [row["id"] for row in FILES[file] if where.matches(row)] for file in APPENDED}
    needed = [file for file in APPENDED if want[file]]
    assert 0 < len(needed) < len(APPENDED)
    assert sorted(n for n in got["ids"] if n >= 0) == [n for ids in want.values() for n in ids]  # Java's row has -1
    assert [file for file in APPENDED if files[file]["location"] in got["planned"]] == needed
    if where in BY_PARTITION:
        # Only two manifests are ours. The third has just Java's row, and is skipped unless that is read.
        assert got["skipped_manifests"] == 1 + all(n >= 0 for n in got["ids"])


def test_java_and_icefs_take_turns(java: Java, events: Path, unfiltered: Answer, scratch: Path) -> None:
    javas = java.commit("delete", java.commit("append", events), every=7)
    icefs("verify", javas.parents[1], "--key-file", KEYS)
    between = java.read(javas)
    kept = [row for row in unfiltered.rows if row["id"] % 7]
    assert len(between.rows) == len(kept) + 1
    assert_same(only(between, {row["id"] for row in kept}), kept)

    ours = append(javas, (LAST_FILE,), scratch)
    icefs("verify", ours, "--key-file", KEYS)
    after = java.read(ours)
    assert_same(after, between.rows + FILES[LAST_FILE], without=LINEAGE)
    assert_same(only(after, {row["id"] for row in between.rows}), between.rows)
    assert_unique_row_ids(after)
    assert_same(java.read(ours, str(read_metadata(events)["current-snapshot-id"])), unfiltered.rows)


def new_table(java: Java, folder: Path, *columns: dict[str, Any]) -> Path:
    """Makes an encrypted table without partitions, with one row of Java's."""
    lake, schema = folder.with_suffix(".lake"), {"type": "struct", "fields": columns}
    plain = java.ask("create", None, lake, name="t", schema=schema, spec=SPEC | {"fields": []}, properties={})
    return Path(icefs(*ENCRYPT, plain, folder, "--key-file", KEYS, "--map", f"s3://lake/={lake}/"))


def duckdb_ids(metadata: Path, dest: Path) -> list[int]:
    exported = icefs("export", metadata, dest, "--key-file", KEYS)
    with connect_duckdb() as db:
        return [found for (found,) in db.execute("select id from iceberg_scan(?) order by id", [exported]).fetchall()]


def test_duckdb_reads_what_was_version_1(java: Java, copies: dict[str, Path], scratch: Path) -> None:
    want = sorted(row["id"] for row in java.read(copies["plain_v1"]).rows)
    assert want
    assert duckdb_ids(copies["plain_v1"], scratch / "v1_again") == want


def test_duckdb_reads_a_partition_field_named_outside_ascii(java: Java, scratch: Path) -> None:
    rows = scratch / "named.parquet"
    metadata = new_table(java, scratch / "named", column(1, "id", "long"))
    # The field comes only now, since DuckDB aborts on the manifest that Java would write for it.
    document = read_metadata(metadata)
    field = {"source-id": 1, "field-id": 1000, "name": "größe", "transform": "truncate[10]"}
    document["partition-specs"].append({"spec-id": 1, "fields": [field]})
    metadata.write_text(json.dumps(document | {"default-spec-id": 1, "last-partition-id": 1000}))
    pq.write_table(pa.table({"id": [11, 12]}), rows)
    metadata = Path(icefs("append", scratch / "named", rows, "--key-file", KEYS))
    assert duckdb_ids(metadata, scratch / "named_again")[-2:] == [11, 12]


@pytest.mark.parametrize("name", ["no_field_ids", "all_nullable"])
def test_appending_after_odd_manifests(name: str, java: Java, tmp_path: Path) -> None:
    icefs(*ENCRYPT, ROOT / "testdata/odd" / name, tmp_path / "t", "--key-file", KEYS)
    pq.write_table(pa.table({"id": [8]}), tmp_path / "new.parquet")
    after = java.read(Path(icefs("append", tmp_path / "t", tmp_path / "new.parquet", "--key-file", KEYS)))
    assert sorted(row["id"] for row in after.rows) == [0, 2, 3, 4, 5, 6, 7, 8]
    assert_unique_row_ids(after)


def test_java_filters_on_what_was_json(java: Java, tmp_path: Path) -> None:
    new_table(java, tmp_path / "t", column(1, "id", "long"), column(2, "doc", "string"))
    with connect_duckdb() as db:
        db.sql("select range as id, to_json([range]) as doc from range(5, 9)").write_parquet(str(tmp_path / "rows"))
    assert pq.read_metadata(tmp_path / "rows").schema.column(1).logical_type.type == "JSON"
    metadata = Path(icefs("append", tmp_path / "t", tmp_path / "rows", "--key-file", KEYS))
    assert java.ask("filter", metadata, filter={"type": "eq", "term": "doc", "value": "[7]"})["ids"] == [7]


def test_columns_that_pandas_and_duckdb_keep_outside_the_rows(java: Java, tmp_path: Path) -> None:
    new_table(java, tmp_path / "t", column(1, "id", "long"), column(2, "row no", "long"), column(3, "tag", "string"))
    pd.DataFrame({"id": [5, 6]}).rename_axis("row no").to_parquet(tmp_path / "indexed")
    folders = pd.DataFrame({"id": [7, 8], "row no": [2, 3], "tag": ["a/b c+d", "é=%"]})
    folders.to_parquet(tmp_path / "pandas", partition_cols=["row no", "tag"])
    with connect_duckdb() as db:
        rows = """select * from (values (9, 4, 'a/b c+d'), (10, null, null)) t(id, "row no", tag)"""
        db.sql(f"""copy ({rows}) to '{tmp_path / "duckdb"}' (format parquet, partition_by ("row no", tag))""")
    inputs = [tmp_path / name for name in ("indexed", "pandas", "duckdb")]
    after = java.read(Path(icefs("append", tmp_path / "t", *inputs, "--key-file", KEYS)))
    want = {5: (0, None), 6: (1, None), 7: (2, "a/b c+d"), 8: (3, "é=%"), 9: (4, "a/b c+d"), 10: (None, None)}
    assert want.items() <= {row["id"]: (row["row no"], row["tag"]) for row in after.rows}.items()


def test_rows_that_icefs_split_and_converted(java: Java, tmp_path: Path) -> None:
    """One file with every partition's rows gives the same table as a file for each."""
    lake = tmp_path / "lake"
    plain = java.ask("create", None, lake, name="events", schema=SCHEMA, spec=SPEC, properties=PROPERTIES)
    icefs(*ENCRYPT, plain, tmp_path / "t", "--key-file", KEYS, "--map", f"s3://lake/={lake}/")
    with connect_duckdb() as db:
        parts = [str(write_file(file, tmp_path)) for file in APPENDED]
        db.read_parquet(parts, union_by_name=True).write_parquet(str(tmp_path / "all"))
    metadata = Path(icefs("append", tmp_path / "t", tmp_path / "all", "--key-file", KEYS))
    want = [row for file in APPENDED for row in FILES[file]]
    assert_same(only(java.read(metadata), {row["id"] for row in want}), want, without=LINEAGE)
    ours = [about for about in java.ask("files", metadata).values() if about["ids"] != [-1]]
    assert len(ours) > 1
    for about in ours:
        assert about["metrics"] == about["java_metrics"]
        assert [about["partition"]] == about["java_partitions"]
