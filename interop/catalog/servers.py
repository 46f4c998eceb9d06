"""Servers on loopback: Iceberg's REST servlet, a Hive metastore, S3, and a proxy that can fail."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socket import create_server
from threading import Thread, Timer
from typing import Any
from urllib.parse import urlsplit

from pyarrow.fs import S3FileSystem

from lake import ROOT, TIMEOUT
from spark_cluster import HOST, await_port, free_port, started


@dataclass
class JavaServer:
    process: subprocess.Popen[bytes]
    folder: Path
    port: int

    @property
    def catalog(self) -> dict[str, str]:
        """What a mount's catalog.json would say of the servlet."""
        return {"type": "rest", "uri": f"http://{HOST}:{self.port}", "token": "unused"}

    def ask(self, request: str) -> str:
        """The top of the server's script says what it takes."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(request.encode() + b"\n")
        self.process.stdin.flush()
        watchdog = Timer(4 * TIMEOUT, self.process.kill)
        watchdog.start()
        answer: str = self.process.stdout.readline().decode().strip()
        watchdog.cancel()
        assert answer and not answer.startswith("error:"), f"{request}: {answer or 'the server ended'}"
        return answer


@contextmanager
def java_server(kind: str, folder: Path) -> Iterator[JavaServer]:
    """Runs interop/hive or interop/rest. Both have the namespace db."""
    port, log = free_port(), folder / f"{kind}.log"
    command: list[str | Path] = [ROOT / "interop" / kind / "run", folder, str(port)]
    with (
        log.open("wb") as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        await_port(port, process, log)
        yield JavaServer(process, folder, port)


@contextmanager
def seaweed(folder: Path) -> Iterator[str]:
    """Yields the URL of an S3 that has the bucket lake, and takes the keys that interop/run sets."""
    keys = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin", "Read", "List", "Write"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    with ExitStack() as held:  # all at once, so that they differ
        ports = {name: held.enter_context(create_server((HOST, 0))).getsockname()[1] for name in names}
    command: list[str | Path] = [
        *("weed", "server", "-s3", f"-dir={folder}", "-s3.config=s3.json", "-s3.port.iceberg=0"),
        *(f"-ip={HOST}", f"-ip.bind={HOST}", f"-s3.ip.bind={HOST}", "-master.telemetry=false", "-master.peers=none"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.preStopSeconds=0"),
        *("-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    with started("weed", folder, command) as process:
        try:
            await_port(ports["s3.port"], process, folder / "weed.log")
            url = f"http://{HOST}:{ports['s3.port']}"
            s3_client(url).create_dir("lake")
            yield url
        finally:
            process.kill()  # a clean stop takes many seconds


def s3_client(url: str) -> Any:
    return S3FileSystem(endpoint_override=url, region=os.environ["AWS_REGION"], allow_bucket_creation=True)


Reply = tuple[int, bytes]
# It gets a function that passes a commit on, and returns what the engine is to hear. None hangs up.
Fault = Callable[[Callable[[], Reply]], Reply | None]


class Proxy(ThreadingHTTPServer):
    """Stands between an engine and a catalog. Each commit takes the next of faults, while there is one."""

    def __init__(self, catalog_uri: Callable[[], str]) -> None:
        super().__init__((HOST, 0), Relay)
        self.catalog_uri = catalog_uri
        self.faults: list[Fault] = []
        self.uri = f"http://{HOST}:{self.server_port}"
        Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class Relay(BaseHTTPRequestHandler):
    server: Proxy

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        catalog = HTTPConnection(urlsplit(self.server.catalog_uri()).netloc, timeout=TIMEOUT)

        def forward() -> Reply:
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            catalog.request(self.command, self.path, body, headers)
            with catalog.getresponse() as response:
                return response.status, response.read()

        is_faulty = b'"add-snapshot"' in body and self.server.faults
        reply = self.server.faults.pop(0)(forward) if is_faulty else forward()
        catalog.close()
        if reply:
            self.send_response(reply[0])
            self.send_header("Content-Length", str(len(reply[1])))
            self.end_headers()
            self.wfile.write(reply[1])

    do_GET = do_HEAD = do_POST = relay

    def log_message(self, format: str, *args: Any) -> None:
        pass
