"""Compares rows, diff and find with a model, and the model with Java's reader, on random tables that Java writes.

SEEDS=FIRST-LAST chooses the tables. One that differs stays in pytest's temporary folder.
"""

import json
import os
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from random import Random
from threading import Timer
from typing import Any

import pytest

from lake import ROOT, TIMEOUT
from random_conditions import Condition, matching, random_conditions
from random_table import FILE, POS, ROW_ID, UPDATED, RandomTable, with_lineage
from random_values import Column, Row, Type, fields_in, from_text, leaves, project, widen

KEYS = ROOT / "testdata/lake/keys.json"
FIRST, _, LAST = os.environ.get("SEEDS", "1-8").partition("-")
JAVA_TIMEOUT = 480  # seconds, for one table: the first may have to wait for Maven

Java = subprocess.Popen[str]


@pytest.fixture(scope="module")
def java() -> Iterator[Java]:
    command = [str(ROOT / "interop/java/run"), "RandomTables"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.terminate()


@pytest.fixture(scope="module", params=range(int(FIRST), int(LAST or FIRST) + 1))
def seed(request: pytest.FixtureRequest) -> int:
    return int(request.param)


@pytest.fixture
def random(seed: int) -> Random:
    return Random(seed)


@pytest.fixture(scope="module")
def table(java: Java, seed: int, tmp_path_factory: pytest.TempPathFactory) -> RandomTable:
    assert java.stdin and java.stdout
    lake = tmp_path_factory.mktemp(f"seed{seed}-")
    print(json.dumps({"lake": str(lake), "keys": str(KEYS), "name": "t", "seed": seed}), file=java.stdin, flush=True)
    watchdog = Timer(JAVA_TIMEOUT, java.kill)
    watchdog.start()
    line = java.stdout.readline()
    watchdog.cancel()
    assert line, "Java ended, or took too long"
    answer = json.loads(line)
    if not answer.get("snapshots"):
        reason = f"Java fails on a table of its own: {answer.get('error') or answer['failures'][:1]}"
        assert "SEEDS" in os.environ, reason  # the usual seeds are known to work
        pytest.skip(reason)
    return RandomTable(lake, answer)


def icefs(command: str, table: RandomTable, *args: str) -> list[Any]:
    """Numbers stay text, so that -0 and a float's width survive."""
    words = [os.environ["ICEFS"], command, str(table.folder), "--key-file", str(KEYS), "--json", *args]
    done = subprocess.run(words, capture_output=True, timeout=TIMEOUT, env=os.environ | {"TZ": "UTC"})
    assert done.returncode == 0, f"{words}: {done.stderr.decode(errors='replace')}"
    return [json.loads(line, parse_int=str, parse_float=str) for line in done.stdout.split(b"\n") if line]


def bag(rows: Iterable[Any]) -> Counter[str]:
    return Counter(json.dumps(row, sort_keys=True) for row in rows)


def check_rows(table: RandomTable, schema: Type, want: list[Row], *args: str) -> None:
    assert bag(from_text(schema, line) for line in icefs("rows", table, *args)) == bag(want), args


def test_java_agrees_with_the_model(table: RandomTable) -> None:
    for id, plan in table.plans.items():
        if "error" in plan["java"] or table.confuses_java(id):
            continue
        schema = with_lineage(table.schema_of(id))
        # Java's Avro reader gives a sequence number even to a row without an id.
        rows = [row | {UPDATED: None} if row[ROW_ID] is None else row for row in plan["java"]["rows"]]
        assert bag(project(schema, row) for row in rows) == bag(table.rows(id, schema)), id


def test_every_snapshot_and_ref(table: RandomTable) -> None:
    for id in table.snapshots:
        schema = with_lineage(table.schema_of(id))
        check_rows(table, schema, table.rows(id, schema), "--snapshot", id, "--lineage")
    for name, ref in table.metadata["refs"].items():
        id = str(ref["snapshot-id"])
        schema = table.schema if ref["type"] == "branch" else table.schema_of(id)
        check_rows(table, schema, table.rows(id, schema), "--snapshot", name)


def test_conditions(table: RandomTable, random: Random) -> None:
    sources = {str(field["source-id"]) for spec in table.metadata["partition-specs"] for field in spec["fields"]}
    older = random.sample(list(table.snapshots), min(2, len(table.snapshots)))
    for id in [None] * 4 + older:
        schema = table.schema_of(id) if id else table.schema
        rows, columns = table.rows(id or table.current, schema), list(leaves(schema))
        columns += [column for column in columns if column.ids[-1] in sources] * 3
        for _ in range(4):
            where = random_conditions(random, columns, rows)
            flags = [f"--where={condition}" for condition in where] + ([f"--snapshot={id}"] if id else [])
            check_rows(table, schema, matching(rows, where), *flags)


def test_diff(table: RandomTable, random: Random) -> None:
    for _ in range(4):
        before, after = random.choices(list(table.snapshots), k=2)
        schema = widen(table.schema_of(after), table.schema_of(before))
        old, new = bag(table.rows(before, schema)), bag(table.rows(after, schema))
        lines = icefs("diff", table, before, after)
        for change, want in ("delete", old - new), ("insert", new - old):
            got = bag(from_text(schema, line["row"]) for line in lines if line["change"] == change)
            assert got == want, (before, after, change)


def uniquely_named(table: RandomTable) -> list[Column]:
    """The leaves whose name no other column ever had, each in its newest type."""
    owners = Counter(name for name, _ in {field[:2] for s in table.schemas.values() for field in fields_in(s)})
    every_leaf = [leaf for schema in [*table.schemas.values(), table.schema] for leaf in leaves(schema)]
    types = {leaf.ids: leaf.type for leaf in every_leaf}
    named = dict.fromkeys(leaf[:2] for leaf in every_leaf if owners[leaf.name] == 1)
    return [Column(name, ids, types[ids]) for name, ids in named]


def test_find(table: RandomTable, random: Random) -> None:
    current = {leaf.ids for leaf in leaves(table.schema)}
    columns = [column for column in uniquely_named(table) if column.ids in current]
    dropped = [column for column in uniquely_named(table) if column.ids not in current]
    stored = table.stored()
    shown = [project(table.schema, row) | {FILE: row[FILE], POS: row[POS]} for row in stored]
    for _ in range(5):
        check_find(table, shown, random_conditions(random, columns, shown))
    for _ in range(2 if dropped else 0):
        where = random_conditions(random, dropped, stored)
        if all(condition.value is not None for condition in where):  # a dropped column has no default
            check_find(table, stored, where)


def check_find(table: RandomTable, rows: list[Row], where: list[Condition]) -> None:
    committed, prefix = {row[FILE] for row in rows}, table.metadata["location"] + "/"
    live = {id: {(row[FILE], row[POS]) for row in table.live[id]} for id in table.snapshots}
    for flags in ["--"], ["--quick", "--"]:
        args = [*flags, *map(str, where)]
        hits = [line for line in icefs("find", table, *args) if line["kind"] == "row"]
        found = {(prefix + hit["path"], int(hit["pos"])): hit for hit in hits if prefix + hit["path"] in committed}
        assert found.keys() == {(row[FILE], row[POS]) for row in matching(rows, where)}, args
        for place, hit in found.items():
            check_fate(table, hit, {id for id in live if place in live[id]})


def check_fate(table: RandomTable, hit: dict[str, Any], holders: set[str]) -> None:
    assert set(hit["live_in"]) == holders, hit
    refs = table.metadata["refs"]
    assert hit["refs"] == sorted(name for name in refs if str(refs[name]["snapshot-id"]) in holders), hit
    if not holders:  # a compaction here copies rows that equality deletes cover, and those were never live
        return
    children = {id for id, snapshot in table.snapshots.items() if str(snapshot.get("parent-snapshot-id")) in holders}
    deleters = set() if table.current in holders else children - holders
    assert hit["deleted_by"] in deleters if deleters else hit["deleted_by"] is None, hit
