"""How Spark's JVM starts when `interests` launches it. Imports no Spark."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from interests.java import find_java


def submitted() -> bool:
    """Whether spark-submit started this process, so that the JVM is already running."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def spark_settings(jars: Sequence[Path] = ()) -> dict[str, str]:
    """Prepare the environment and return settings for the session's builder; none under spark-submit."""
    if submitted():
        return {}
    os.environ["JAVA_HOME"] = str(find_java().home)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    for variable in ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")
    return {
        "spark.master": "local[*]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, jars)),
        "spark.driver.defaultJavaOptions": "-XX:+UseParallelGC -Xlog:disable -Xlog:all=error:stderr",
    }
