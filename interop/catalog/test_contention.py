"""DuckDB through a mount, Java through Hive and `icefs append` commit to one table at the same time."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from itertools import count
from pathlib import Path
from threading import Timer

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from checks import assert_encrypted, assert_sound, current_rows
from java import Java
from servers import Fault, JavaServer, Proxy, Reply
from stores import Served, Store, attach

BATCH = 10  # ids in each commit; Java's count up from 0
FIRST_OF_OURS = 1_000_000


@dataclass
class Race:
    metastore: JavaServer
    store: Store
    served: Served
    proxy: Proxy
    table: str = "events"
    batches: Iterator[int] = field(default_factory=lambda: count(FIRST_OF_OURS, BATCH))
    acknowledged: set[int] = field(default_factory=set)  # a batch is known by its first id
    unknown: set[int] = field(default_factory=set)
    java_commits: int = 0

    def run_round(self, fault: Fault | None = None) -> None:
        """Has each writer commit once. DuckDB's first commit meets the fault."""
        self.proxy.faults += [fault] if fault else []
        with ThreadPoolExecutor() as pool:
            for writer in [pool.submit(write) for write in (self.from_duckdb, self.from_java, self.from_append)]:
                writer.result()
        assert not self.proxy.faults

    def run_alone(self, fault: Fault) -> None:
        """Without rivals, a commit that the fault passes on has landed, whatever DuckDB hears."""
        self.proxy.faults.append(fault)
        doubts = set(self.unknown)
        self.from_duckdb()
        self.acknowledged, self.unknown = self.acknowledged | (self.unknown - doubts), doubts

    def from_java(self) -> None:
        self.metastore.ask(f"append {self.table} 1")
        self.java_commits += 1

    def from_append(self) -> None:
        first = next(self.batches)
        file = self.served.mountpoint.with_name(f"{first}.parquet")
        pq.write_table(pa.table({"id": range(first, first + BATCH)}), file)
        self.store.icefs("append", self.table, file)
        self.acknowledged.add(first)

    def from_duckdb(self) -> None:
        """DuckDB does not try again by itself. It can lose to each of the others, and once to the fault."""
        errors = []
        for _ in range(4):
            first, daemon = next(self.batches), self.served.daemon
            try:
                with attach(self.served.catalog | {"uri": self.proxy.uri}) as db:
                    db.execute(f"insert into {self.table} from range({first}, {first + BATCH})")
            except duckdb.Error as error:
                errors.append(str(error))
                if self.served.daemon is not daemon or "BadGateway_502" in str(error):
                    self.unknown.add(first)
                else:
                    assert "Conflict_409" in str(error)
            else:
                self.acknowledged.add(first)
                return
        pytest.fail("\n".join(errors))

    def assert_each_commit_counts_once(self, java: Java) -> None:
        ids = [id for (id,) in current_rows(java, self.store, self.table, "id")]
        batches = Counter(id // BATCH * BATCH for id in ids)
        assert len(set(ids)) == len(ids) and set(batches.values()) == {BATCH}
        ours = {first for first in batches if first >= FIRST_OF_OURS}
        assert ours - self.unknown == self.acknowledged and len(batches) - len(ours) == self.java_commits
        assert self.metastore.ask(f"read {self.table}") == f"{len(ids)} {sum(ids)}"


@pytest.fixture
def race(metastore: JavaServer, hive: Store, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Race]:
    monkeypatch.chdir(tmp_path)  # DuckDB leaves a folder behind
    with Served(hive, tmp_path / "mnt") as served, Proxy(lambda: served.catalog["uri"]) as proxy:
        yield Race(metastore, hive, served, proxy)


def hang_up(forward: Callable[[], Reply]) -> None:
    forward()


def answer_with(status: int) -> Fault:
    def fault(forward: Callable[[], Reply]) -> Reply:
        forward()
        return status, b""

    return fault


def test_dropped_answers(java: Java, race: Race) -> None:
    """After a 502 DuckDB gives up, and unlinks its files. Otherwise it asks again, and must get the first answer."""
    race.run_round()
    for fault in (hang_up, answer_with(504), answer_with(502)):
        race.run_alone(fault)
        race.run_round(fault)
    race.assert_each_commit_counts_once(java)
    assert_sound(race.store, race.table)


def test_killed_daemon(java: Java, race: Race) -> None:
    """DuckDB then fails on the new daemon's token, and unlinks its files through the new mount."""
    # A killed writer keeps its lock until the metastore's housekeeper ends it, and this one has none.
    race.table = "unlocked"
    with attach(race.served.catalog) as db:
        db.execute("create table unlocked (id bigint not null) with ('engine.hive.lock-enabled' = 'false')")
    commit_time = 0.0

    def kill_after_the_commit(forward: Callable[[], Reply]) -> None:
        nonlocal commit_time
        start = time.monotonic()
        forward()
        commit_time = time.monotonic() - start
        race.served.kill_and_restart()

    def kill_at(share: float) -> Fault:
        def fault(forward: Callable[[], Reply]) -> None:
            killer = Timer(share * commit_time, race.served.kill_and_restart)
            killer.start()
            with suppress(OSError, HTTPException):
                forward()
            killer.join()

        return fault

    race.run_alone(kill_after_the_commit)
    for share in (0, 0.3, 0.6, 0.9, 1.5):
        race.run_round(kill_at(share))
    race.assert_each_commit_counts_once(java)
    race.store.icefs("verify", race.table, "--rows")  # a commit that was cut short may leave orphans
    assert_encrypted(race.store)
