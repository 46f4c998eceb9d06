"""One JVM for the whole suite: see java/Inspect.java."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Timer
from typing import Any

from lake import ROOT
from values import Answer

LAKE = ROOT / "testdata/lake"
KEYS = LAKE / "keys.json"
TIMEOUT = 480  # seconds, for one request: the first may have to wait for Maven


@dataclass
class Java:
    process: subprocess.Popen[bytes]

    def ask(self, job: str, metadata: Path | None, lake: Path = LAKE, **details: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        request = {"job": job, "metadata": metadata, "lake": lake, "keys": KEYS, **details}
        self.process.stdin.write(json.dumps(request, default=str).encode() + b"\n")
        self.process.stdin.flush()
        watchdog = Timer(TIMEOUT, self.process.kill)
        watchdog.start()
        try:
            line = self.process.stdout.readline()
        finally:
            watchdog.cancel()
        assert line, f"Java ended, or took too long, during {job}"
        reply = json.loads(line)
        assert "error" not in reply, reply["error"][:3000]
        return reply["answer"]

    def read(self, metadata: Path, version: str | None = None) -> Answer:
        answer = self.ask("read", metadata, version=version)
        return Answer(answer["rows"], types={column["name"]: column["type"] for column in answer["schema"]["fields"]})

    def commit(self, job: str, base: Path, **details: Any) -> Path:
        """Has Java commit on vN.metadata.json, and names the result as a Hadoop catalog would."""
        version = int(base.name.split(".")[0].removeprefix("v")) + 1
        written = Path(self.ask(job, base, **details).removeprefix("file:"))
        (base.parent / "version-hint.text").write_text(str(version))
        return written.rename(base.with_name(f"v{version}.{written.name.split('.', 1)[1]}"))


@contextmanager
def started_java() -> Iterator[Java]:
    command: list[str | Path] = [ROOT / "interop/java/run", "Inspect"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Java(process)
        finally:
            process.terminate()
