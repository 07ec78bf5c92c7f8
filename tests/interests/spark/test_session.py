import os
import subprocess
import sys

import psutil

from interests.spark.installation import spark_settings
from tests.processes import survivors

DRIVER = """
import sys
from pyspark.sql import SparkSession
from interests.spark.installation import spark_settings

def threads(_):
    import polars
    return polars.thread_pool_size()

spark = SparkSession.builder.config(map=spark_settings()).getOrCreate()
print(spark.sparkContext.parallelize([0], 1).map(threads).collect(), flush=True)
sys.stdin.read()
"""


def test_a_driver_prints_only_its_own_output_and_when_killed_takes_its_jvm_and_workers_along():
    environment = {name: value for name, value in os.environ.items() if name != "POLARS_MAX_THREADS"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DRIVER], env=environment, **pipes) as driver:
        assert driver.stdout.readline() == b"[1]\n"
        children = psutil.Process(driver.pid).children(recursive=True)
        assert {"java"} < {child.name() for child in children}
        driver.kill()
        assert survivors(children) == []
        assert driver.stdout.read() == b""
        assert b"Traceback" not in driver.stderr.read()


def test_under_spark_submit_no_setting_or_variable_is_overridden(monkeypatch):
    monkeypatch.setenv("PYSPARK_GATEWAY_PORT", "1")
    before = dict(os.environ)
    assert spark_settings() == {}
    assert os.environ == before
