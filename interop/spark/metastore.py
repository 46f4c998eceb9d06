"""Serves the session's Hive metastore over Thrift, on 127.0.0.1.

The Hive 2.3 client in Spark cannot talk to the Hive 4.0.1 of interop/hive, which has dropped get_table.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread
from typing import Any

from pyspark.sql import SparkSession


@contextmanager
def served_metastore(spark: SparkSession) -> Iterator[list[str]]:
    """Yields the flags with which icefs reaches it."""
    context: Any = spark.sparkContext
    java, hive, thrift = context._jvm.java, context._jvm.org.apache.hadoop.hive, context._jvm.org.apache.thrift
    conf = hive.conf.HiveConf(context._jsc.hadoopConfiguration(), hive.conf.HiveConf().getClass())
    handler = hive.metastore.HiveMetaStore.HMSHandler("served", conf, False)
    processor = hive.metastore.TSetIpAddressProcessor(hive.metastore.RetryingHMSHandler.getProxy(conf, handler, False))
    socket = thrift.transport.TServerSocket(java.net.InetSocketAddress("127.0.0.1", 0))
    server = thrift.server.TThreadPoolServer(thrift.server.TThreadPoolServer.Args(socket).processor(processor))
    Thread(target=server.serve, daemon=True).start()
    uri = f"thrift://127.0.0.1:{socket.getServerSocket().getLocalPort()}"
    try:
        yield ["--catalog", "hive", "--conf", f"uri={uri}", "--conf", "iceberg.engine.hive.lock-enabled=false"]
    finally:
        server.stop()
