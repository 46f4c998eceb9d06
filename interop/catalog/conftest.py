"""Each server starts once, for the first test that needs it."""

import signal
from collections.abc import Iterator

import pytest

from java import Java, started_java
from servers import JavaServer, java_server, seaweed
from stores import ENCRYPTED, Store

pytest.register_assert_rewrite("checks")

# Unmount and stop the servers after a time-out, as after Ctrl-C.
signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.fixture(scope="session")
def java() -> Iterator[Java]:
    with started_java() as running:
        yield running


@pytest.fixture(scope="session")
def servlet(tmp_path_factory: pytest.TempPathFactory) -> Iterator[JavaServer]:
    with java_server("rest", tmp_path_factory.mktemp("plain")) as server:
        yield server


@pytest.fixture(scope="session")
def plain(servlet: JavaServer) -> Store:
    """Engines reach these tables without icefs."""
    return behind(servlet)


@pytest.fixture(scope="session")
def disk(tmp_path_factory: pytest.TempPathFactory) -> Store:
    folder = tmp_path_factory.mktemp("disk")
    return Store(folder, str(folder))


@pytest.fixture(scope="session")
def s3(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Store]:
    with seaweed(tmp_path_factory.mktemp("weed")) as url:
        flags = ["--conf", f"s3.endpoint={url}", "--conf", "s3.path-style-access=true"]
        yield Store(tmp_path_factory.mktemp("s3"), "s3://lake/warehouse", flags, s3_url=url)


@pytest.fixture(scope="session")
def metastore(tmp_path_factory: pytest.TempPathFactory) -> Iterator[JavaServer]:
    with java_server("hive", tmp_path_factory.mktemp("hive")) as server:
        server.ask("release events")  # answered once that table exists
        yield server


@pytest.fixture(scope="session")
def hive(metastore: JavaServer) -> Store:
    flags = ["--catalog", "hive", "--conf", f"uri=thrift://127.0.0.1:{metastore.port}"]
    return Store(metastore.folder / "warehouse", flags=flags, keys=metastore.folder / "keys.json")


@pytest.fixture(scope="session")
def rest(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Store]:
    with java_server("rest", tmp_path_factory.mktemp("rest")) as server:
        yield behind(server)


@pytest.fixture(params=ENCRYPTED)
def store(request: pytest.FixtureRequest) -> Store:
    return request.getfixturevalue(request.param)


def behind(servlet: JavaServer) -> Store:
    return Store(servlet.folder / "db", flags=["--catalog", "rest", "--conf", f"uri={servlet.catalog['uri']}"])
