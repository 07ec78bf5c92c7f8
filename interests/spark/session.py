"""A Spark session, with the Kafka connector that fits it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyspark
from py4j.protocol import Py4JError
from pyspark.sql import SparkSession

from interests.runtime.maven import kafka_connector
from interests.spark.installation import ONE_THREAD, installed_spark, spark_settings, submitted

SPARK_GONE = (Py4JError, ConnectionError)
# Ours wherever the user has set no other.
DEFAULTS = {
    "spark.sql.execution.arrow.maxRecordsPerBatch": "2500",  # Their Python objects stay in the processor's cache.
    # Unless this is off, Spark measures a batch after every row. Records are cut to size, which bounds it as well.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    "spark.sql.streaming.pollingDelay": "5ms",
    "spark.sql.streaming.stopTimeout": "15s",
    "spark.sql.streaming.numRecentProgressUpdates": "2",
    # Each micro-batch is planned, described and broadcast anew, and our plan has nothing to optimise.
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.lightweightPlanChangeValidation": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.subexpressionElimination.enabled": "false",
    "spark.broadcast.compress": "false",
    "spark.broadcast.blockSize": "256k",
}
SUBMITTED_DEFAULTS = {
    "spark.log.level": "ERROR",  # At INFO, Spark writes sixty lines for every batch.
    "spark.executor.syncLogLevel.enabled": "true",
    # Spark's own pattern, and URLs with a login, which the UI would show in the command line.
    "spark.redaction.regex": r"(?i)secret|password|token|access[.]?key|://[^/\s]*:\S*@",
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.unix.domain.socket.dir": "/tmp",  # YARN's own is too long for a socket's name.
    **{f"spark.executorEnv.{variable}": "1" for variable in ONE_THREAD},
}
_PROVIDER = "org.apache.spark.sql.kafka010.KafkaSourceProvider"

logging.getLogger("py4j").setLevel(logging.CRITICAL)


@contextmanager
def spark_session(name: str, kafka: bool) -> Iterator[SparkSession]:
    jars = installed_spark().connector() if kafka and not submitted() else []
    settings = spark_settings(jars)
    given = pyspark.SparkConf(_jvm=_gateway_jvm()) if submitted() else pyspark.SparkConf(loadDefaults=False)
    ours = DEFAULTS | (SUBMITTED_DEFAULTS if submitted() else settings)
    builder = SparkSession.builder.appName(name)
    spark = builder.config(map={key: value for key, value in ours.items() if not given.contains(key)}).getOrCreate()
    try:
        if kafka and submitted():
            _add_connector(spark)
        yield spark
    finally:
        if submitted():  # A cluster wants to hear of the end. Our own JVM exits with us, a second sooner.
            with suppress(*SPARK_GONE):
                spark.stop()


def _gateway_jvm() -> object:
    pyspark.SparkContext._ensure_initialized()
    return pyspark.SparkContext._jvm


def _add_connector(spark: SparkSession) -> None:
    """Unless spark-submit was given it."""
    jvm: Any = spark._jvm
    if not jvm.org.apache.spark.util.Utils.classIsLoadable(_PROVIDER):
        scala = jvm.scala.util.Properties.versionNumberString().rpartition(".")[0]
        for jar in kafka_connector(spark.version, scala):
            spark._jsparkSession.sessionState().resourceLoader().addJar(str(jar))
