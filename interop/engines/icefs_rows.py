"""Brings what `icefs rows` prints to the exact form in which DumpScans.java writes Java's rows."""

import json
import re
import struct
from datetime import date, datetime, time
from typing import Any

from lake import Scan, icefs, table_args
from values import LINEAGE, Answer, exact


def nanoseconds(text: str, parse: Any) -> Any:
    """Python's times end at microseconds, so the fraction is read apart."""
    fraction = re.search(r"\.(\d+)", text)
    assert fraction, text
    return exact(parse(text.replace(fraction[0], "")), None) + int(fraction[1].ljust(9, "0"))


def parsed(value: Any, kind: Any) -> Any:
    match value, kind:
        case None, _:
            return None
        case _, {"type": "struct", "fields": fields}:
            assert list(value) == [member["name"] for member in fields]
            return {member["name"]: parsed(value[member["name"]], member["type"]) for member in fields}
        case _, {"type": "list", "element": element}:
            return [parsed(item, element) for item in value]
        case _, {"type": "map", "key": key, "value": item}:
            pairs = value.items() if isinstance(value, dict) else [(pair["key"], pair["value"]) for pair in value]
            return [[parsed(k, key), parsed(v, item)] for k, v in pairs]
        case int() | float(), "float":
            return struct.unpack("f", struct.pack("f", value))[0]
        case str(), "date":
            return date.fromisoformat(value)
        case str(), "time":
            return nanoseconds(value, time.fromisoformat)
        case str(), str() if kind.startswith("timestamp"):
            assert value.endswith("+00:00") == ("tz" in kind)
            return nanoseconds(value, datetime.fromisoformat)
    return value


def read_icefs(scan: Scan, types: dict[str, Any]) -> Answer:
    """types are those of Java's answer."""
    lines = icefs("rows", *table_args(scan.table), "--lineage", *(["--snapshot", scan.version] if scan.version else []))
    unknown_to_java = ("_file", "_pos", *(name for name in LINEAGE if name not in types))
    rows = [json.loads(line) for line in lines.split("\n") if line]
    return Answer([{k: parsed(v, types[k]) for k, v in row.items() if k not in unknown_to_java} for row in rows])
