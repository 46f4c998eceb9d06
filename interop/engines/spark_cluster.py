"""A Spark standalone master, two workers and a driver on loopback. The last three have their own mounts."""

import json
import os
import pickle
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from lake import Mounts, Scan, table_mounts
from values import Answer

HERE = Path(__file__).parent
HOST = "127.0.0.1"
WORKERS = ("worker-1", "worker-2")
TIMEOUT = 480  # seconds, for the whole session


@dataclass
class SparkRun:
    answers: dict[Scan, Answer]
    status: dict[str, dict[str, Any]]  # status.json, by worker and table


def read_spark(exports: Path, scratch: Path) -> SparkRun:
    folder, answers = scratch / "mounts", scratch / "answers.pickle"  # folder stays empty in our namespace
    mounts = table_mounts(folder)
    with cluster(mounts, scratch) as url:
        script: list[str | Path] = [sys.executable, HERE / "spark_driver.py", url, folder, exports, answers]
        with started("driver", scratch, [*with_own_mounts("driver", mounts, scratch), *script]) as driver:
            assert driver.wait(TIMEOUT) == 0, (scratch / "driver.log").read_text()[-4000:]
    status = {name: json.loads((scratch / f"{name}.json").read_bytes()) for name in WORKERS}
    return SparkRun(pickle.loads(answers.read_bytes()), status)


@contextmanager
def cluster(mounts: Mounts, scratch: Path) -> Iterator[str]:
    """Yields the master's URL. Each worker makes those mounts for itself, and sees none that we make later."""
    port = free_port()
    url = f"spark://{HOST}:{port}"
    with ExitStack() as stack:
        master = stack.enter_context(started("master", scratch, [*daemon("master.Master"), "--port", str(port)]))
        await_port(port, master, scratch / "master.log")
        for name in WORKERS:
            worker = [*daemon("worker.Worker"), "--cores", "1", "--memory", "1g", "--work-dir", scratch / name, url]
            node = stack.enter_context(started(name, scratch, [*with_own_mounts(name, mounts, scratch), *worker]))
            while node.poll() is None and os.path.samefile(f"/proc/{node.pid}/ns/mnt", "/proc/self/ns/mnt"):
                time.sleep(0.01)
        yield url


def with_own_mounts(name: str, mounts: Mounts, scratch: Path) -> list[str | Path]:
    """Returns what to put before a command. When that ends, scratch/NAME.json has each mount's status."""
    saved = scratch / f"{name}.pickle"
    saved.write_bytes(pickle.dumps(mounts))
    unshare = ["unshare", "--mount"] + (["--map-root-user"] if os.geteuid() else [])
    return [*unshare, sys.executable, HERE / "spark_node.py", saved, scratch / f"{name}.json"]


def daemon(name: str) -> list[str | Path]:
    # The master's and workers' status pages cannot be turned off. SPARK_LOCAL_IP keeps them on loopback.
    launcher = str(files("pyspark") / "bin/spark-class")
    return [launcher, f"org.apache.spark.deploy.{name}", "--host", HOST, "--webui-port", "0"]


@contextmanager
def started(name: str, scratch: Path, command: list[str | Path]) -> Iterator[subprocess.Popen[bytes]]:
    environment = os.environ | {
        "SPARK_HOME": str(files("pyspark")),
        "SPARK_LOCAL_IP": HOST,
        "SPARK_LOCAL_HOSTNAME": HOST,
        "SPARK_LOCAL_DIRS": str(scratch),
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
        "PYSPARK_PYTHON": sys.executable,
        "LC_ALL": "C.UTF-8",  # or Java cannot open files with non-ASCII names
        "TZ": "UTC",
    }
    with (scratch / f"{name}.log").open("wb") as log:
        process = subprocess.Popen(command, cwd=scratch, env=environment, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(120)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return int(server.getsockname()[1])


def await_port(port: int, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as client:
            if client.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.2)
    raise RuntimeError(f"{log.stem} did not start:\n{log.read_text()[-4000:]}")
