"""The test tables, the scans to make of them, and mounts."""

import gzip
import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT = 60  # seconds, for one icefs command

Mounts = dict[Path, list[str | Path]]  # each mountpoint's table and flags


@dataclass(frozen=True)
class Table:
    name: str
    lake: Path
    folder: Path
    metadata: Path
    format_version: int

    @property
    def keys(self) -> Path:
        return self.lake / "keys.json"


@dataclass(frozen=True)
class Scan:
    """One read of one table."""

    table: Table
    label: str  # stays the same when the tables are written again
    snapshot: int | None = None
    ref: str | None = None
    row_count: int | None = None  # from expected.json
    exported: bool = False

    @property
    def version(self) -> str | None:
        return self.ref or (None if self.snapshot is None else str(self.snapshot))

    def location(self, mounts: Path, exports: Path) -> Path:
        return exports / self.table.name if self.exported else mounts / self.table.name / ".icefs/table"

    def __str__(self) -> str:
        return f"{self.table.name}/{self.label}" + ("/export" if self.exported else "")


def find_table(name: str, folder: Path) -> Table:
    metadata = max(folder.glob("metadata/*.metadata.json"))
    return Table(name, folder.parents[1], folder, metadata, read_metadata(metadata)["format-version"])


def read_metadata(path: Path) -> Any:
    stored = path.read_bytes()
    return json.loads(gzip.decompress(stored) if ".gz." in path.name else stored)


def narrowed(name: str, *dropped: str) -> Table:
    """Returns a test table without some columns: the same encrypted files under an edited metadata file."""
    table = find_table(name, ROOT / "testdata/lake/warehouse" / name)
    edited = Path(os.environ["INTEROP_SCRATCH"], name, "metadata", table.metadata.name)
    if not edited.exists():  # Spark's processes find it written
        document = read_metadata(table.metadata)
        for schema in document["schemas"]:
            schema["fields"] = [column for column in schema["fields"] if column["name"] not in dropped]
        edited.parent.mkdir(parents=True)
        edited.write_text(json.dumps(document))
    return replace(table, name=f"{name}_narrowed", metadata=edited)


def scans_of(table: Table, exported: bool = False) -> Iterator[Scan]:
    """Yields the table as it is now, each retained snapshot (numbered from 1), and each ref."""
    expected = json.loads((table.folder / "expected.json").read_text())
    retained = [snapshot for snapshot in expected["snapshots"] if not snapshot["expired"]]
    rows_now = sum(snapshot["row_count"] for snapshot in retained if "main" in snapshot["refs"])
    yield Scan(table, "now", row_count=rows_now, exported=exported)
    for number, snapshot in enumerate(retained, 1):
        yield Scan(table, str(number), snapshot["id"], None, snapshot["row_count"], exported)
        for ref in snapshot["refs"]:
            yield Scan(table, ref, snapshot["id"], ref, snapshot["row_count"], exported)


TABLES = [
    find_table(path.parent.name, path.parent) for path in sorted(ROOT.glob("testdata/lake/warehouse/*/expected.json"))
]
# An engine refuses a whole table for one type that it lacks. These show whether dropping those columns helps.
TABLES += [narrowed("parquet_rich", "place"), narrowed("types_v3", "at_ns", "at_ns_utc", "shape", "place")]
# Between them: every kind of delete file, and data outside the table's folder.
EXPORTED = [table for table in TABLES if table.name in ("deletes", "history", "upgraded")]
SCANS = [scan for table in TABLES for scan in scans_of(table)]
SCANS += [scan for table in EXPORTED for scan in scans_of(table, exported=True) if scan.label in ("now", "4")]

DAMAGED = find_table("lost-dv-key", ROOT / "testdata/lost-dv-key/warehouse/deletes")
LOST_DELETES = Scan(DAMAGED, "now")
BEFORE_THE_LOSS = Scan(DAMAGED, "1", read_metadata(DAMAGED.metadata)["snapshot-log"][0]["snapshot-id"])
SCANS.append(BEFORE_THE_LOSS)


def icefs(*args: str | Path) -> str:
    """Runs a command that must succeed, and returns what it printed."""
    done = subprocess.run([os.environ["ICEFS"], *args], stdout=subprocess.PIPE, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, f"icefs {args[0]} failed: {done.stdout}"
    return done.stdout.strip()


def table_args(table: Table) -> list[str | Path]:
    # The first snapshots of that table have no keys.
    accepted = ["--accept", "plaintext-snapshot"] if table.name == "upgraded" else []
    return [table.metadata, "--key-file", table.keys, "--map", f"s3://lake/={table.lake}/", *accepted]


def location_args(folder: Path, with_scheme: bool) -> list[str]:
    return ["--location", f"file://{folder}"] if with_scheme else []


def export_all(exports: Path, tables: list[Table], with_scheme: bool = False) -> None:
    for table in tables:
        dest = exports / table.name
        icefs("export", *table_args(table), dest, "--all-snapshots", *location_args(dest, with_scheme))


def table_mounts(folder: Path, with_scheme: bool = False) -> Mounts:
    """Puts every table at folder/NAME."""
    return {
        folder / table.name: [*table_args(table), *location_args(folder / table.name, with_scheme)]
        for table in [*TABLES, DAMAGED]
    }


@contextmanager
def mounted(mounts: Mounts) -> Iterator[None]:
    with ExitStack() as stack:
        for mountpoint, args in mounts.items():
            mountpoint.mkdir(parents=True, exist_ok=True)
            icefs("mount", *args, mountpoint)
            stack.callback(icefs, "unmount", mountpoint)
        yield
