"""What the Spark sessions have in common."""

import os
from pathlib import Path

Settings = dict[str, str | int | float | bool | None]


def common_settings(scratch: Path) -> Settings:
    return {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.session.timeZone": "UTC",
        # On a few rows, compiling and replanning a query take longer than running it.
        "spark.sql.codegen.wholeStage": False,
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.adaptive.enabled": False,
        "spark.python.sql.dataFrameDebugging.enabled": False,
        # Tables named by path go through this catalog, which has no keys, and would otherwise start a Hive client.
        "spark.sql.catalog.default_iceberg": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.default_iceberg.type": "hadoop",
        "spark.sql.catalog.default_iceberg.warehouse": f"{scratch}/unused",
    }


def cluster_settings(scratch: Path) -> Settings:
    jar = os.environ["ICEBERG_SPARK_JAR"]
    settings: Settings = {
        "spark.driver.extraClassPath": jar,
        "spark.executor.extraClassPath": jar,
        # Wait for both workers before the first task.
        "spark.cores.max": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1.0,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "180s",
        "spark.task.maxFailures": 1,  # a retry on the other worker would hide a bad mount
    }
    return settings | common_settings(scratch)
