"""Appends, compactions, expiries, erasures and rollbacks race on Java's random tables.

After each round the table must be what some order of the commands makes of a model, in icefs and in Java.
"""

import json
import os
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, permutations
from pathlib import Path
from random import Random
from threading import Timer
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lake import TIMEOUT, read_metadata
from random_conditions import Condition
from random_table import BUCKET, ROW_ID, UPDATED, RandomTable, with_lineage
from random_values import Row, Type, from_text, leaves, project, value_at
from test_differential import KEYS, Java, java, seed, table, uniquely_named  # noqa: F401

ROUNDS, AT_ONCE = 5, 3
ID = "1"  # the field that tells rows apart

Rows = dict[int, Row]  # by their ID
Refs = dict[str, Rows]


@dataclass
class Command:
    words: list[str]
    effect: Callable[[Refs], Refs] = dict


def by_id(rows: Iterable[Row]) -> Rows:
    found: Rows = {}
    for row in rows:
        assert row[ID] not in found, f"the row {row[ID]} is there twice"
        found[row[ID]] = row
    return found


class Keeper:
    """Keeps an encrypted table in a folder, and a model of it. A row's lineage is learnt when it first has one."""

    def __init__(self, source: RandomTable, reader: Java, random: Random, scratch: Path) -> None:
        self.source, self.reader, self.random, self.scratch = source, reader, random, scratch
        self.lake = scratch / "lake"
        self.folder: Path = self.lake / source.metadata["location"].removeprefix(BUCKET)
        self.snapshots = {id: by_id(rows) for id, rows in source.live.items()}
        if "encryption.key-id" in source.metadata["properties"]:
            self.copy_as_folder_table()
        else:
            flags = ["--key-id", "test-master-key", "--location", source.metadata["location"]]
            self.must(["encrypt", str(self.folder), *flags], source.folder)
            for rows in self.snapshots.values():
                rows.update({id: row | {ROW_ID: None} for id, row in rows.items()})
        self.refs = {name: self.snapshots[head] for name, head in self.heads().items()}
        self.new_ids = count(10**6)
        self.samples, self.sample_rows = self.take_samples()

    def copy_as_folder_table(self) -> None:
        for path in self.source.folder.rglob("*"):
            if path.is_file() and ".metadata.json" not in path.name:
                copy = self.folder / path.relative_to(self.source.folder)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(path.read_bytes())
        (self.folder / "metadata/v1.metadata.json").write_text(json.dumps(self.source.metadata | {"metadata-log": []}))

    def run(self, words: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
        line = [os.environ["ICEFS"], words[0], str(folder or self.folder), "--key-file", str(KEYS), *words[1:]]
        return subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT, env=os.environ | {"TZ": "UTC"})

    def must(self, words: list[str], folder: Path | None = None) -> str:
        done = self.run(words, folder)
        assert done.returncode == 0, f"{words} in {self.folder}: {done.stderr}"
        return done.stdout

    def metadata_file(self) -> Path:
        return max(self.folder.glob("metadata/v*.metadata.json"), key=lambda path: int(path.name[1:].split(".")[0]))

    def metadata(self) -> Any:
        return read_metadata(self.metadata_file())

    def heads(self) -> dict[str, str]:
        return {name: str(ref["snapshot-id"]) for name, ref in self.metadata()["refs"].items()}

    def retained(self) -> dict[str, Any]:
        return {str(snapshot["snapshot-id"]): snapshot for snapshot in self.metadata()["snapshots"]}

    def take_samples(self) -> tuple[Any, list[Row]]:
        """Rows to append under new ids: main's, unless append refuses their extreme partition values."""
        path = self.scratch / "samples.parquet"
        self.must(["rows", "-o", str(path)])
        dry_run = self.run(["append", str(path), "--dry-run"])
        if dry_run.returncode != 0:
            assert "so extreme a value" in dry_run.stderr or "no rows" in dry_run.stderr, dry_run.stderr
            return None, []
        samples = pq.read_table(path)
        return samples, [self.refs["main"][id] for id in samples["id"].to_pylist()]

    def append(self) -> Command:
        first = self.random.randrange(len(self.sample_rows))
        rows = self.sample_rows[first : first + self.random.randint(1, 8)]
        added = by_id(project(self.source.schema, row) | {ID: next(self.new_ids), ROW_ID: None} for row in rows)
        path = self.scratch / f"{min(added)}.parquet"
        at = self.samples.column_names.index("id")
        pq.write_table(self.samples.slice(first, len(rows)).set_column(at, "id", pa.array(added)), path)
        return Command(["append", str(path)], lambda refs: refs | {"main": refs["main"] | added})

    def compact(self) -> Command:
        return Command(["compact", "--apply"])

    def expire(self) -> Command:
        orphans = self.random.choice([[], ["--orphans"]])
        return Command(["expire", "--apply", "--older-than", "0s", "--keep", str(self.random.randint(1, 4)), *orphans])

    def erase(self) -> Command:
        schema = self.source.schema
        stored = self.random.choice([*self.source.stored(), *self.refs["main"].values()])
        row = project(schema, stored)
        current = {leaf.ids for leaf in leaves(schema)}
        columns = [c for c in uniquely_named(self.source) if c.ids in current and c.type in ("int", "long", "string")]
        column = self.random.choice([c for c in columns if isinstance(value_at(row, c.ids), int | str)])
        if "\0" in str(value_at(row, column.ids)):  # no argument can hold that
            return self.erase()
        condition = Condition(column, "=", value_at(row, column.ids))

        def without_matches(rows: Rows) -> Rows:
            return {id: row for id, row in rows.items() if not condition.holds(project(schema, row))}

        words = ["erase", "--apply", "--", str(condition)]
        return Command(words, lambda refs: {name: without_matches(rows) for name, rows in refs.items()})

    def rollback(self) -> Command:
        target = self.random.choice([id for id in self.retained() if id in self.snapshots])
        return Command(["rollback", "--apply", "--", target], lambda refs: refs | {"main": self.snapshots[target]})

    def play_round(self) -> None:
        kinds = [self.compact, self.expire, self.erase, self.rollback] + [self.append] * (2 if self.sample_rows else 0)
        commands = [self.random.choice(kinds)() for _ in range(AT_ONCE)]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            outcomes = list(pool.map(self.run, [command.words for command in commands]))
        raced, repeated = [], []
        for command, outcome in zip(commands, outcomes, strict=True):
            print(command.words, outcome.returncode, outcome.stderr)
            assert "panic" not in outcome.stderr
            if outcome.returncode == 0:
                raced.append(command)
            elif command.words[0] != "rollback" or command.words[-1] in self.retained():
                self.must(command.words)  # what lost a race must work alone
                repeated.append(command)
        self.adopt([*order, *repeated] for order in permutations(raced))

    def adopt(self, orders: Iterable[list[Command]]) -> None:
        """Moves the model on by the order of commands that explains the table's refs."""
        heads = self.heads()
        assert heads.keys() == self.refs.keys()
        shown = {name: self.in_icefs(head) for name, head in heads.items()}
        for order in orders:
            refs = self.refs
            for command in order:
                refs = command.effect(refs)
            if all(not self.differences(heads[name], refs[name], shown[name]) for name in heads):
                break
        for name, head in heads.items():
            assert not self.differences(head, refs[name], shown[name]), name
            learnt = {id: {ROW_ID: row[ROW_ID], UPDATED: row[UPDATED]} for id, row in shown[name].items()}
            self.refs[name] = self.snapshots[head] = {id: row | learnt[id] for id, row in refs[name].items()}
            row_ids = [row[ROW_ID] for row in shown[name].values() if row[ROW_ID] is not None]
            assert len(set(row_ids)) == len(row_ids), name
            self.check_in_java(head)

    def schema_of(self, snapshot: str) -> Type:
        return self.source.schemas[self.retained()[snapshot]["schema-id"]]

    def in_icefs(self, snapshot: str) -> Rows:
        schema = with_lineage(self.schema_of(snapshot))
        lines = self.must(["rows", "--json", "--lineage", "--snapshot", snapshot]).split("\n")
        return by_id(from_text(schema, json.loads(line, parse_int=str, parse_float=str)) for line in lines if line)

    def differences(self, snapshot: str, model: Rows, shown: Rows) -> list[Any]:
        if model.keys() != shown.keys():
            return [("lost", model.keys() - shown.keys(), "unexpected", shown.keys() - model.keys())]
        schema = self.schema_of(snapshot)
        found = []
        for id, row in model.items():
            lineage = [] if row[ROW_ID] is None else [ROW_ID, UPDATED]
            want, got = (project(schema, r) | {field: r[field] for field in lineage} for r in (row, shown[id]))
            if want != got:
                found.append((want, got))
        return found

    def check_in_java(self, snapshot: str) -> None:
        has_equality_deletes = self.retained()[snapshot]["summary"].get("total-equality-deletes") != "0"
        if has_equality_deletes and any(map(self.source.confuses_java, self.source.plans)):
            return
        assert self.reader.stdin and self.reader.stdout
        metadata = BUCKET + str(self.metadata_file().relative_to(self.lake))
        request = {"lake": str(self.lake), "keys": str(KEYS), "metadata": metadata, "snapshot": snapshot}
        print(json.dumps(request), file=self.reader.stdin, flush=True)
        watchdog = Timer(TIMEOUT, self.reader.kill)
        watchdog.start()
        answer = json.loads(self.reader.stdout.readline())
        watchdog.cancel()
        if "error" in answer:
            needs_dropped_column = has_equality_deletes and "Cannot find required field" in answer["error"]
            assert needs_dropped_column or any("error" in p["java"] for p in self.source.plans.values()), answer
            return
        model, rows = self.snapshots[snapshot], by_id(answer["rows"])
        for struct in self.structs_with_partition_values():
            for id in rows.keys() & model.keys():
                rows[id][struct] = model[id].get(struct)
        assert not self.differences(snapshot, model, rows), "in Java"

    def structs_with_partition_values(self) -> set[str]:
        """Java never shows these as null, even in its own files, since it fills in the partition's value."""
        fields = [field for spec in self.source.metadata["partition-specs"] for field in spec["fields"]]
        sources = {str(field["source-id"]) for field in fields if field["transform"] == "identity"}
        return {leaf.ids[0] for leaf in leaves(self.source.schema) if leaf.ids[-1] in sources and len(leaf.ids) > 1}


def test_racing_upkeep(table: RandomTable, java: Java, seed: int, tmp_path: Path) -> None:  # noqa: F811
    keeper = Keeper(table, java, Random(seed), tmp_path)
    keeper.adopt([[]])
    for _ in range(ROUNDS):
        keeper.play_round()
        keeper.must(["verify"])
    for id in keeper.retained().keys() & keeper.snapshots.keys():
        assert not keeper.differences(id, keeper.snapshots[id], keeper.in_icefs(id)), id
