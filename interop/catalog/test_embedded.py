"""DuckDB, ClickHouse and PyIceberg write through a mount's catalog, into each kind of store."""

import socket
from collections.abc import Iterator
from pathlib import Path

import pytest
from chdb.session import Session
from pyiceberg.catalog import load_catalog
from pyiceberg.types import IntegerType

from checks import (
    History,
    assert_encrypted,
    assert_same_history,
    assert_sound,
    assert_splits_cover_the_rows,
    current_rows,
    history,
)
from java import Java
from lake import read_metadata
from readers import connect_duckdb
from servers import JavaServer
from statements import DUCKDB, SECRET
from stores import Served, Store, attach


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)  # DuckDB leaves a folder behind, and ClickHouse reaches only what is beneath


@pytest.fixture
def served(store: Store, tmp_path: Path) -> Iterator[Served]:
    with Served(store, tmp_path / "mnt") as mount:
        yield mount


@pytest.fixture(scope="module")
def plain_history(java: Java, servlet: JavaServer, plain: Store) -> History:
    for table in ("duck", "duck_copy"):  # DuckDB makes neither folder
        (plain.folder / table / "metadata").mkdir(parents=True)
        (plain.folder / table / "data").mkdir()
    with attach(servlet.catalog) as db:
        for statement in DUCKDB:
            db.execute(statement)
    return history(java, plain, "duck")


def test_duckdb(java: Java, store: Store, served: Served, plain_history: History) -> None:
    with attach(served.catalog) as db:
        for statement in DUCKDB:
            db.execute(statement)
        read_back = db.sql("select id, zone, note from duck order by id").fetchall()
    assert read_back == [(row["id"], row["zone"], row["note"]) for row in plain_history["main"]]
    assert_same_history(history(java, store, "duck"), plain_history)
    assert current_rows(java, store, "duck_copy", "id", "note") == [(id, SECRET) for id in range(0, 130000, 1000)]
    assert_splits_cover_the_rows(java, store, "duck_copy")
    assert_sound(store, "duck", "duck_copy")


def test_files_of_an_open_transaction(java: Java, store: Store, served: Served) -> None:
    with attach(served.catalog) as db:
        db.execute(f"create table undone as select 1 as id, '{SECRET}' as note")
        db.execute(f"begin; insert into undone values (2, '{SECRET}'); delete from undone where id = 1")
        assert db.sql("select id from undone").fetchall() == [(2,)]
        assert_encrypted(store)
        db.execute("rollback; insert into undone (id) values (3)")
    assert current_rows(java, store, "undone", "id") == [(1,), (3,)]
    assert_sound(store, "undone")


@pytest.mark.parametrize(
    ("variable", "exempt", "prints"),
    [
        ("HTTP_PROXY", "", True),
        ("http_proxy", "localhost", True),
        ("ALL_PROXY", "", True),
        ("HTTP_PROXY", "localhost, 127.0.0.1", False),
        ("http_proxy", "*", False),
    ],
)
def test_no_proxy_sees_the_token(
    disk: Store, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, variable: str, exempt: str, prints: bool
) -> None:
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.setblocking(False)
        monkeypatch.setenv(variable, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", exempt)
        monkeypatch.delenv("no_proxy", raising=False)
        with Served(disk, tmp_path / "mnt") as served, connect_duckdb("httpfs") as db:
            script = (served.mountpoint / ".icefs/attach.sql").read_text()
            db.execute("set http_timeout = 5; set http_retries = 0")
            db.execute(script)
            db.execute("create schema if not exists lake.db")
        assert ("secret" in script) == prints
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_clickhouse(java: Java, store: Store, tmp_path: Path) -> None:
    with Served(store, tmp_path / "mnt", "--location", f"file://{tmp_path}/mnt") as served, Session() as session:
        with attach(served.catalog) as db:
            db.execute(f"create table click as select 0::bigint as id, '{SECRET}' as note")
        session.query("set allow_database_iceberg = 1, allow_insert_into_iceberg = 1")
        session.query(f"""create database lake engine = DataLakeCatalog('{served.catalog["uri"]}/v1')
            settings catalog_type = 'rest', warehouse = 'lake', vended_credentials = 0,
            auth_header = 'Authorization: Bearer {served.catalog["token"]}'""")
        for first in (1, 4):
            session.query(f"insert into lake.`db.click` select number, '{SECRET}' from numbers({first}, 3)")
        assert str(session.query("select sum(id) from lake.`db.click`")).strip() == "21"
    assert current_rows(java, store, "click", "id", "note") == [(id, SECRET) for id in range(7)]
    assert_sound(store, "click")


def test_pyiceberg(java: Java, store: Store, served: Served) -> None:
    with attach(served.catalog) as db:
        db.execute("create table python as select 1 as id; insert into python values (2)")
    table = load_catalog("lake", **served.catalog).load_table("db.python")
    first = table.history()[0].snapshot_id
    table.update_schema().add_column("extra", IntegerType()).commit()
    table.transaction().set_properties(owner="finance").commit_transaction()
    table.manage_snapshots().create_tag(first, "audit").commit()
    metadata = read_metadata(store.metadata("python"))
    assert metadata["properties"]["owner"] == "finance" and metadata["refs"]["audit"]["snapshot-id"] == first
    assert current_rows(java, store, "python", "id", "extra") == [(1, None), (2, None)]
    assert_sound(store, "python")
