"""A process has one JVM, which keeps its key file and its metastore, so all tests share one lake."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from lake import icefs
from session import start_spark


@pytest.fixture(scope="session")
def lake(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("lake")
    for key in ("lake-2026", "hr-2026"):
        icefs("keygen", "--key-id", key, folder / "keys.json")
    return folder


@pytest.fixture(scope="session")
def spark(lake: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[SparkSession]:
    with start_spark(lake, tmp_path_factory.mktemp("spark")) as session:
        yield session
