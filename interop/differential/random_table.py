"""A table that java/RandomTables.java wrote, and a model that applies Java's plan to the rows as they were written."""

import json
from pathlib import Path
from typing import Any

from random_values import Row, Type, kind_of, leaves, project, value_at

BUCKET = "s3://lake/"
FILE, POS, ROW_ID, UPDATED = "2147483646", "2147483645", "2147483540", "2147483539"
LINEAGE = [
    {"id": int(FILE), "name": "_file", "type": "string"},
    {"id": int(POS), "name": "_pos", "type": "long"},
    {"id": int(ROW_ID), "name": "_row_id", "type": "long"},
    {"id": int(UPDATED), "name": "_last_updated_sequence_number", "type": "long"},
]


def with_lineage(schema: Type) -> Type:
    return {**schema, "fields": schema["fields"] + LINEAGE}


class RandomTable:
    """Snapshot ids are strings, as in Java's answer and in icefs's."""

    def __init__(self, lake: Path, answer: dict[str, Any]) -> None:
        path = lake / answer["metadata"].removeprefix(BUCKET)
        self.folder = path.parent.parent
        self.metadata = json.loads(path.read_bytes())
        self.files: dict[str, Any] = answer["files"]
        self.plans: dict[str, Any] = answer["snapshots"]
        self.schemas = {schema["schema-id"]: schema for schema in self.metadata["schemas"]}
        self.schema = self.schemas[self.metadata["current-schema-id"]]
        self.snapshots = {str(snapshot["snapshot-id"]): snapshot for snapshot in self.metadata["snapshots"]}
        self.current = str(self.metadata.get("current-snapshot-id"))
        self.live = {id: [row for task in plan["tasks"] for row in self.scan(task)] for id, plan in self.plans.items()}

    def schema_of(self, snapshot: str) -> Type:
        return self.schemas[self.snapshots[snapshot]["schema-id"]]

    def rows(self, snapshot: str, schema: Type) -> list[Row]:
        return [project(schema, row) for row in self.live[snapshot]]

    def scan(self, task: dict[str, Any]) -> list[Row]:
        """The stored rows of a file that its deletes leave, with their lineage."""
        file, first = task["file"], task["first_row_id"]
        deletes = [self.files[location] for location in task["deletes"]]
        positions = {pos for delete in deletes for pos in delete.get("positions", {}).get(file, [])}
        keys = [(d["ids"], [self.key(row, d["ids"]) for row in d["rows"]]) for d in deletes if "ids" in d]
        rows = []
        for pos, row in enumerate(self.files[file]["rows"]):
            if pos not in positions and not any(self.key(row, ids) in deleted for ids, deleted in keys):
                row_id, updated = (None, None) if first is None else (first + pos, task["sequence"])
                rows.append({**row, FILE: file, POS: pos, ROW_ID: row_id, UPDATED: updated})
        return rows

    def key(self, row: Row, ids: list[int]) -> list[Any]:
        """An equality delete's columns may since have been dropped."""
        key = []
        for id in ids:
            schemas = reversed(self.metadata["schemas"])
            schema, path = next((s, leaf.ids) for s in schemas for leaf in leaves(s) if leaf.ids[-1] == str(id))
            key.append(value_at(project(schema, row), path))
        return key

    def confuses_java(self, snapshot: str) -> bool:
        """Java's generic reader misses equality deletes on nested, fixed and UUID columns."""
        deletes = [self.files[location] for task in self.plans[snapshot]["tasks"] for location in task["deletes"]]
        ids = {str(id) for delete in deletes for id in delete.get("ids", [])}
        compared = [leaf for schema in self.schemas.values() for leaf in leaves(schema) if leaf.ids[-1] in ids]
        return any(len(leaf.ids) > 1 or kind_of(leaf.type) in ("fixed", "uuid") for leaf in compared)

    def stored(self) -> list[Row]:
        """The rows of every committed data file, deleted or not."""
        files = sorted({task["file"] for plan in self.plans.values() for task in plan["tasks"]})
        return [{**row, FILE: file, POS: pos} for file in files for pos, row in enumerate(self.files[file]["rows"])]
