import os
import subprocess
import sys

import psutil
import pytest

from tests.pipeline import succeeds
from tests.processes import survivors

DRIVER = """
import sys
from interests.spark.session import spark_context

def threads(_):
    import polars
    return polars.thread_pool_size()

with spark_context("test") as context:
    print(context.parallelize([0], 1).map(threads).collect(), flush=True)
    if sys.argv[1:]:
        print(*map(context.getConf().get, sys.argv[1:]))
    else:
        sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def no_cap_from_the_shell(monkeypatch):
    monkeypatch.delenv("POLARS_MAX_THREADS", raising=False)


def test_a_driver_prints_only_its_own_output_and_when_killed_takes_its_jvm_and_workers_along():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", DRIVER], env=os.environ, **pipes) as driver:
        assert driver.stdout.readline() == b"[1]\n"
        children = psutil.Process(driver.pid).children(recursive=True)
        assert {"java"} < {child.name() for child in children}
        driver.kill()
        assert survivors(children) == []
        assert driver.stdout.read() == b""
        assert b"Traceback" not in driver.stderr.read()


@pytest.mark.slow
def test_a_bare_spark_submit_gets_our_settings_but_the_users_own_win(tmp_path, spark_environment):
    (tmp_path / "driver.py").write_text(DRIVER)
    own, asked = "spark.executorEnv.OMP_NUM_THREADS", "spark.redaction.regex"
    shown = succeeds("spark-submit", "--conf", f"{own}=3", tmp_path / "driver.py", own, asked, env=spark_environment)
    assert shown.startswith("[1]\n3 ") and "://" in shown
