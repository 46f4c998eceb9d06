"""The places where tables live, and mounts of them that serve a catalog."""

import json
import os
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import duckdb
from pyarrow.fs import FileSelector

from java import KEYS
from lake import TIMEOUT, icefs
from readers import connect_duckdb
from servers import s3_client

ENCRYPTED = ("disk", "s3", "hive", "rest")


@dataclass
class Store:
    """A warehouse. Its tables are in the namespace db."""

    folder: Path  # has the tables' files; for S3, a copy of the bucket
    root: str = "*"  # what `mount -r` takes
    flags: list[str] = field(default_factory=list)
    keys: Path = KEYS
    s3_url: str | None = None

    def mount_args(self) -> list[str | Path]:
        return ["-r", self.root, "--rw", "--key-id", "test-master-key", "--key-file", self.keys, *self.flags]

    def icefs(self, command: str, table: str, *args: str | Path) -> str:
        name = f"db.{table}" if self.root == "*" else f"{self.root}/db.db/{table}"
        return icefs(command, name, *args, "--quiet", "--key-file", self.keys, *self.flags)

    def stored_files(self) -> list[Path]:
        if self.s3_url:
            return self.download(s3_client(self.s3_url))
        return [Path(parent, name) for parent, _, names in os.walk(self.folder) for name in names]

    def download(self, s3: Any) -> list[Path]:
        """Brings the copy up to date. Of what Java reads, nothing changes once it is stored."""
        objects = [entry.path for entry in s3.get_file_info(FileSelector("lake", recursive=True)) if entry.is_file]
        copies = {self.folder / name.removeprefix("lake/"): name for name in objects}
        for path in set(self.folder.rglob("*")) - copies.keys():
            if path.is_file():
                path.unlink()
        for path, name in copies.items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError), s3.open_input_file(name) as stored:  # or a mount has just removed it
                    path.write_bytes(stored.read())
        return list(copies)

    def metadata(self, table: str) -> Path:
        """Returns the current metadata file, in folder."""
        location: str = json.loads(self.icefs("info", table, "--json"))["metadata"]
        if self.s3_url:
            self.stored_files()
        return self.folder / location.removeprefix("s3://lake/").removeprefix("file:")


class Served:
    """A writable mount of a store, with its catalog."""

    def __init__(self, store: Store, mountpoint: Path, *flags: str) -> None:
        self.mountpoint, self.args = mountpoint, [*store.mount_args(), mountpoint, "--rest-addr", "127.0.0.1:0", *flags]
        self.catalog: dict[str, str] = {}

    def __enter__(self) -> Self:
        self.mountpoint.mkdir(exist_ok=True)
        log, settings = self.mountpoint.with_suffix(".log"), self.mountpoint / ".icefs/catalog.json"
        with log.open("ab") as output:
            self.daemon = subprocess.Popen([os.environ["ICEFS"], "mount", "-f", *self.args], stderr=output)
        deadline = time.monotonic() + TIMEOUT
        while not settings.exists():
            if self.daemon.poll() is not None or time.monotonic() > deadline:
                self.daemon.terminate()
                raise RuntimeError(f"the mount did not start:\n{log.read_text()[-4000:]}")
            time.sleep(0.02)
        self.catalog = json.loads(settings.read_bytes())
        return self

    def __exit__(self, *_: Any) -> None:
        try:
            icefs("unmount", "--lazy", self.mountpoint)
            with suppress(subprocess.TimeoutExpired):
                self.daemon.wait(5)
        finally:  # it would go on serving any mount namespace that another suite made meanwhile
            self.daemon.kill()
            self.daemon.wait()

    def kill_and_restart(self) -> None:
        self.daemon.kill()
        self.daemon.wait()
        icefs("unmount", "--lazy", self.mountpoint)
        self.__enter__()


def attach(catalog: dict[str, str]) -> duckdb.DuckDBPyConnection:
    db = connect_duckdb("httpfs")
    db.execute(f"attach '' as lake (type iceberg, endpoint '{catalog['uri']}', token '{catalog['token']}')")
    db.execute("create schema if not exists lake.db; use lake.db")
    return db
