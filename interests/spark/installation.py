"""How Spark's JVM starts when `interests` launches it: on this machine, quietly and fast. Imports no Spark."""

import importlib
import os
import re
import sys
import tempfile
import threading
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from interests.errors import UserError
from interests.runtime.java import Java, find_java
from interests.runtime.maven import kafka_connector
from interests.spark import class_archive

JVM_OPTIONS = (
    "-XX:+UseParallelGC",
    "-Xms512m",
    "-XX:MetaspaceSize=256m",  # Or loading Spark's classes sets off one full collection after another.
    "-XX:-UsePerfData",
    "-Xlog:disable",  # The JVM's own log goes to standard output.
    "-XX:+DisplayVMOutputToStderr",
    f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}",
)
# The optimising compiler costs more than all of Spark's start, so it is kept for code that handles records.
QUICK_COMPILER_ONLY = ("-XX:TieredStopAtLevel=1",)
OPTIMISE_HOTTEST_ONLY = (
    "-XX:Tier3InvocationThreshold=1000",
    "-XX:Tier3MinInvocationThreshold=500",
    "-XX:Tier3CompileThreshold=8000",
    "-XX:Tier4InvocationThreshold=100000",
    "-XX:Tier4MinInvocationThreshold=20000",
    "-XX:Tier4CompileThreshold=200000",
    "-XX:Tier4BackEdgeThreshold=400000",
)
# Spark runs a worker for each core already.
ONE_THREAD = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
LONGEST_SOCKET_FOLDER = 60  # A socket's whole path may have only about 100 bytes.


class Spark(NamedTuple):
    home: Path
    version: str
    scala_version: str
    from_pip: bool

    @property
    def release(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.version)[:2]))

    def connector(self) -> list[Path]:
        return kafka_connector(self.version, self.scala_version)

    def java(self) -> Java:
        return find_java(newest=17 if self.release < (4, 0) else 21 if self.release < (4, 2) else 25)


def installed_spark() -> Spark:
    """The Spark that comes with the installed PySpark, or else the one in SPARK_HOME."""
    spec = find_spec("pyspark")
    package = os.path.dirname(spec.origin) if spec and spec.origin else None
    for home in filter(None, (package, os.environ.get("SPARK_HOME"))):
        for core in Path(home, "jars").glob("spark-core_*.jar"):
            scala_version, _, version = core.stem.removeprefix("spark-core_").partition("-")
            return Spark(Path(home), version, scala_version, from_pip=home == package)
    raise UserError("Spark is not installed. Install it with: pip install 'query-interests[spark]'")


def submitted() -> bool:
    """Whether spark-submit started this process, so that the JVM is already running."""
    return "PYSPARK_GATEWAY_PORT" in os.environ


def spark_settings(jars: Sequence[Path] = (), sql: bool = True) -> dict[str, str]:
    """Prepare the environment and return settings for the session's builder; none under spark-submit.

    Call it just before building the session. `jars` are the Kafka connector's, for a job that reads Kafka.
    Without `sql`, the job uses only a SparkContext.
    """
    # PySpark imports pandas only to check its version; no job hands it any data.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    if submitted():
        return {}

    spark = installed_spark()
    java = spark.java()
    os.environ.update(JAVA_HOME=str(java.home), SPARK_HOME=str(spark.home), PYSPARK_PYTHON=sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("SPARK_LAUNCHER_OPTS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData")

    class_path = [spark.home / "jars" / "*", *jars]
    compiler = OPTIMISE_HOTTEST_ONLY if jars else QUICK_COMPILER_ONLY
    options = (*JVM_OPTIONS, *compiler, *class_archive.options(java, class_path))
    if sql:  # That import takes over a second, which can pass while this thread waits for the JVM.
        threading.Thread(target=importlib.import_module, args=("pandas",)).start()
    else:
        _spare_pandas()
    scratch = tempfile.gettempdir()
    return {
        "spark.master": "local[*]",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, class_path)),
        "spark.driver.defaultJavaOptions": " ".join(f'"{option}"' for option in options),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.python.unix.domain.socket.dir": scratch
        if len(os.fsencode(scratch)) <= LONGEST_SOCKET_FOLDER
        else "/tmp",
        "spark.python.daemon.module": "interests.spark.worker_daemon" if spark.from_pip else "pyspark.daemon",
        **{f"spark.executorEnv.{variable}": "1" for variable in ONE_THREAD},
    }


def _spare_pandas() -> None:
    """PySpark's converters of NumPy literals, which only SQL needs, import pandas at the first call into the JVM."""
    from py4j.protocol import INPUT_CONVERTER

    INPUT_CONVERTER[:] = [each for each in INPUT_CONVERTER if not type(each).__name__.startswith("Numpy")]
