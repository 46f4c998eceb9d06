"""What each engine cannot read. docs/engines.md has the main ones.

A listed scan must fail with the engine's own words for the missing feature, and Java must read the
same view correctly. So a limit cannot hide a fault of icefs, and one that an engine outgrows fails.
"""

from copy import deepcopy
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from lake import Scan
from values import Answer


@dataclass(frozen=True)
class Limit:
    engine: str
    feature: str
    scans: str  # patterns of TABLE/LABEL, separated by spaces
    says: str  # part of the engine's error


AVRO_DELETES = "position_deletes/[!1]* upgraded/[!123]*"

LIMITS = [
    Limit("DuckDB", "Avro data files", "avro_data/*", "File format 'AVRO' not supported, only"),
    Limit("DuckDB", "Avro delete files", AVRO_DELETES, "File format 'AVRO' not supported for deletes"),
    Limit("DuckDB", "the type timestamptz_ns", "types_v3/*", "Unrecognized primitive type: timestamptz_ns"),
    Limit("DuckDB", "the type unknown", "types_v3_narrowed/*", "Unrecognized primitive type: unknown"),
    Limit("PyIceberg", "Avro data files", "avro_data/*", "Unsupported file format: FileFormat.AVRO"),
    Limit("PyIceberg", "Avro delete files", AVRO_DELETES, "Delete file format not supported: FileFormat.AVRO"),
    Limit("PyIceberg", "equality deletes", "deletes/[!123]*", "does not yet support equality deletes"),
    Limit("PyIceberg", "Java's geometry type", "types_v3/*", "Could not parse geometry(OGC:CRS84)"),
    Limit("PyIceberg", "the type variant", "types_v3_narrowed/*", "input_value='variant'"),
    Limit("PyIceberg", "format version 4", "v4/* v4_plain/*", "does not match any of the expected tags: 1, 2, 3"),
    Limit("Spark", "the type time", "parquet_rich/*", "Spark does not support time fields"),
    Limit("Spark", "the type timestamp_ns", "types_v3/*", "Cannot convert unsupported type to Spark: timestamp_ns"),
    Limit("Spark", "skipping a dropped time", "parquet_rich_narrowed/*", "Unsupported logical type: TIME_MICROS"),
    Limit("Spark", "skipping a dropped timestamp_ns", "types_v3_narrowed/*", "LogicalTypes$TimestampNanos"),
    Limit("polars", "v2 pages of fixed bytes", "parquet_rich*/[4nm]*", '"DeltaByteArray"-encoded'),
    Limit("ClickHouse", "Avro delete files", AVRO_DELETES, "Position deletes are supported only for parquet"),
    Limit("ClickHouse", "the type unknown", "types_v3*/*", "Unknown Iceberg type: unknown"),
    Limit("ClickHouse", "format version 4", "v4*/now", "Iceberg format version 4 is not supported"),
    Limit("ClickHouse", "passing over an unreadable manifest", "lost-dv-key/1", "Required key not available"),
    Limit("DataFusion", "Avro files", f"avro_data/* {AVRO_DELETES}", "Invalid Parquet file"),
    Limit("DataFusion", "deletion vectors", "deletes/* plain_v3/*", "Invalid Parquet file"),
]
# PyIceberg plans polars's scans, and loads DataFusion's metadata.
LIMITS += [
    replace(limit, engine=engine)
    for engine in ("polars", "DataFusion")
    for limit in LIMITS
    if limit.engine == "PyIceberg"
]


def limit_of(engine: str, scan: Scan) -> Limit | None:
    name = f"{scan.table.name}/{scan.label}"
    for limit in LIMITS:
        if limit.engine == engine and any(fnmatchcase(name, pattern) for pattern in limit.scans.split()):
            return limit
    return None


def without_null_struct_lists(rich: Answer) -> Answer:
    """PyIceberg reads a null list of structs as an empty one. Java and DuckDB find the nulls in the same files."""
    rich = deepcopy(rich)
    for row in rich.rows:
        if row["place"] and row["place"]["stops"] is None:
            row["place"]["stops"] = []
    return rich


def in_clickhouse_types(answer: Answer) -> Answer:
    """ClickHouse has no null list, map or struct, keeps text as bytes, and gives a time as a number of microseconds."""

    def converted(value: Any, kind: Any) -> Any:
        match value, kind:
            case _, {"type": "list", "element": element}:
                return [converted(item, element) for item in value or []]
            case _, {"type": "map", "key": key, "value": item}:
                return [[converted(k, key), converted(v, item)] for k, v in value or []]
            case dict(), {"type": "struct", "fields": fields}:
                return {field["name"]: converted(value[field["name"]], field["type"]) for field in fields}
            case None, {"type": "struct", "fields": fields}:
                zeros = {field["name"]: 0 if field["required"] else None for field in fields}
                return converted(zeros, kind)
            case str(), "string":
                return value.encode()
            case int(), "time":
                return value // 1000
        return value

    rows = [{name: converted(value, answer.types[name]) for name, value in row.items()} for row in answer.rows]
    return replace(answer, rows=rows)
