"""What Java and `icefs verify` make of a table that engines wrote."""

from typing import Any

from java import Java
from lake import read_metadata
from statements import SECRET
from stores import Store
from values import Row

History = dict[str, list[Row]]  # the rows of each snapshot, by its sequence number, and of each ref


def ask_java(java: Java, store: Store, job: str, table: str, **details: Any) -> Any:
    return java.ask(job, store.metadata(table), store.folder, keys=store.keys, **details)


def current_rows(java: Java, store: Store, table: str, *columns: str) -> list[tuple[Any, ...]]:
    rows = ask_java(java, store, "read", table, version=None)["rows"]
    assert len({row["_row_id"] for row in rows} - {None}) == len(rows), "each row has a row id of its own"
    return sorted(tuple(row[column] for column in columns) for row in rows)


def history(java: Java, store: Store, table: str) -> History:
    metadata = store.metadata(table)
    document = read_metadata(metadata)
    versions = {str(snapshot["sequence-number"]): snapshot["snapshot-id"] for snapshot in document["snapshots"]}
    states = {}
    for label, version in (versions | {ref: ref for ref in document["refs"]}).items():
        rows = java.ask("read", metadata, store.folder, keys=store.keys, version=version)["rows"]
        states[label] = sorted(rows, key=lambda row: row["id"])
    return states


def assert_same_history(ours: History, plain: History) -> None:
    """Row ids follow the order of files, and DuckDB repeats some on a plain table. So ours are judged alone."""
    assert ours.keys() == plain.keys()
    for label in plain:
        assert [row | {"_row_id": None} for row in ours[label]] == [row | {"_row_id": None} for row in plain[label]]
    pairs = {(row["id"], row["_row_id"]) for rows in ours.values() for row in rows}
    assert len({id for id, _ in pairs}) == len(pairs), "a row keeps its row id"
    assert len({row_id for _, row_id in pairs} - {None}) == len(pairs), "each row has a row id of its own"


def assert_splits_cover_the_rows(java: Java, store: Store, table: str) -> None:
    files = ask_java(java, store, "splits", table)
    assert [sum(file["splits"]) for file in files] == [file["rows"] for file in files]
    assert any(max(file["splits"]) < file["rows"] for file in files), "some file has rows in several splits"


def assert_encrypted(store: Store) -> None:
    files = store.stored_files()
    # Java's own commits through Hive leave checksums of what they store.
    checksums = {path.with_name(f".{path.name}.crc") for path in files if "_icefs" not in path.parts}
    for path in set(files) - checksums:
        try:
            stored = path.read_bytes()
        except FileNotFoundError:  # after a commit, the engine's copies go in the background
            continue
        assert SECRET.encode() not in stored and stored[:4] not in (b"PAR1", b"PFA1", b"Obj\x01", b"crc\0"), path
        if "_icefs" not in path.parts and not path.name.endswith((".metadata.json", "version-hint.text")):
            assert stored[:4] in (b"AGS1", b"PARE"), path


def assert_sound(store: Store, *tables: str) -> None:
    for table in tables:
        store.icefs("verify", table, "--strict", "--rows")
    assert_encrypted(store)
