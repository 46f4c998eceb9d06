"""One local Spark, with a Hive catalog named lake on an embedded metastore."""

import json
import os
import subprocess
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.functions import struct, to_json

from spark_settings import Settings, common_settings
from values import Row

AS_JSON = {"ignoreNullFields": "false", "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX"}


def start_spark(lake: Path, scratch: Path, overrides: Settings | None = None) -> SparkSession:
    """The catalog keeps its tables in lake/warehouse, and takes its master keys from lake/keys.json."""
    jar, kms = os.environ["ICEBERG_SPARK_JAR"], Path(__file__).with_name("KeyFileKms.java")
    subprocess.run(["javac", "-proc:none", "-cp", jar, "-d", scratch / "classes", kms], check=True, timeout=120)
    os.environ.update(ICEFS_KEYS=str(lake / "keys.json"), SPARK_LOCAL_IP="127.0.0.1", LC_ALL="C.UTF-8", TZ="UTC")
    settings: Settings = {
        "spark.master": "local[1]",
        "spark.log.level": "ERROR",
        "spark.driver.memory": "2g",
        "spark.driver.extraClassPath": f"{jar}:{scratch}/classes",
        "spark.driver.extraJavaOptions": f"-Dderby.stream.error.file={scratch}/derby.log",
        "spark.local.dir": f"{scratch}/local",
        "spark.sql.warehouse.dir": f"{scratch}/spark-warehouse",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "spark.hadoop.datanucleus.schema.autoCreateAll": True,
        "spark.hadoop.hive.metastore.schema.verification": False,
        "spark.hadoop.hive.metastore.disallow.incompatible.col.type.changes": False,
        "spark.hadoop.iceberg.engine.hive.lock-enabled": False,
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hive",
        "spark.sql.catalog.lake.cache-enabled": False,
        "spark.sql.catalog.lake.warehouse": f"file:{lake}/warehouse",
        "spark.sql.catalog.lake.encryption.kms-impl": "KeyFileKms",
    }
    return SparkSession.builder.config(map=common_settings(scratch) | settings | (overrides or {})).getOrCreate()


def rows_of(frame: DataFrame) -> list[Row]:
    """Returns the rows as testdata/spark/answers has them: in Spark's JSON, and in the order of their id."""
    lines = frame.select(to_json(struct("*"), AS_JSON)).collect()
    return sorted((json.loads(line[0]) for line in lines), key=lambda row: row["id"])
