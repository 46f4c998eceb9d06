"""Makes every scan in one Spark session.

Usage: spark_driver.py MASTER_URL MOUNTS EXPORTS ANSWERS_PICKLE
"""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pyspark.sql import SparkSession

from lake import LOST_DELETES, SCANS, Scan
from spark_settings import cluster_settings
from values import LINEAGE, Answer


def read(spark: SparkSession, scan: Scan, location: Path) -> Answer:
    # A task for each file, so that both workers have something to read.
    reader = spark.read.format("iceberg").option("file-open-cost", 1 << 30)
    if scan.version:
        reader = reader.option("versionAsOf", scan.version)
    try:
        frame = reader.load(str(location))
        rows = frame.select("*", *(LINEAGE if scan.table.format_version >= 3 else ())).collect()
    except Exception as error:  # from py4j or pyspark
        return Answer(error=str(error))
    return Answer([row.asDict(recursive=True) for row in rows])


def main(master: str, mounts: Path, exports: Path, answers: Path) -> None:
    settings = cluster_settings(answers.parent)
    scans = [*SCANS, LOST_DELETES]
    with SparkSession.builder.master(master).config(map=settings).getOrCreate() as spark, ThreadPoolExecutor(3) as pool:
        read_all = pool.map(lambda scan: read(spark, scan, scan.location(mounts, exports)), scans)
        answers.write_bytes(pickle.dumps(dict(zip(scans, read_all, strict=True))))


if __name__ == "__main__":
    main(sys.argv[1], *map(Path, sys.argv[2:]))
