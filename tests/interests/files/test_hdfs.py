import sys

from tests.pipeline import succeeds

FORKS = """
import os, fsspec, interests.files
fsspec.url_to_fs("hdfs://127.0.0.1:1/folder")
if not os.fork():
    os._exit(0)
print(os.wait()[1])
"""


def test_a_process_that_has_used_hdfs_can_fork_as_spark_and_the_workers_do():
    assert succeeds(sys.executable, "-c", FORKS, timeout=60) == "0\n"
