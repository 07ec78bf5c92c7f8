"""On one small jar and its command, since an archive of all Spark takes half a minute."""

import os
import shutil
import subprocess

import pytest

from interests.spark import class_archive
from interests.spark.installation import installed_spark

MAIN = "org.apache.ivy.Main"


@pytest.fixture
def jar(tmp_path, monkeypatch):
    installed_spark().java()  # Found before the cache moves.
    monkeypatch.setenv("INTERESTS_CACHE", str(tmp_path / "the cache"))
    (tmp_path / "jars").mkdir()
    shutil.copy(next(installed_spark().home.glob("jars/ivy-*.jar")), tmp_path / "jars" / "ivy.jar")
    return tmp_path / "jars" / "ivy.jar"


def main_class_source(jar):
    java, class_path = installed_spark().java(), jar.with_name("*")
    command = [java.program, *class_archive.options(java, [class_path]), "-Xlog:class+load", "-cp", class_path]
    loaded = subprocess.check_output([*command, MAIN, "-version"], text=True)
    return loaded.partition(f" {MAIN} source: ")[2].partition("\n")[0]


def test_an_archive_serves_later_runs_and_a_damaged_or_stale_one_does_no_harm(jar, tmp_path):
    assert main_class_source(jar).endswith("ivy.jar")
    [recording] = tmp_path.glob(f"**/{class_archive.RECORDINGS}*")
    class_archive.build(installed_spark().java().program, recording, str(jar.with_name("*")))
    assert main_class_source(jar) == "shared objects file"

    archive = recording.with_name(class_archive.ARCHIVE)
    whole = archive.read_bytes()
    archive.unlink()
    archive.write_bytes(whole[: len(whole) // 2])
    assert main_class_source(jar).endswith("ivy.jar")

    archive.write_bytes(whole)
    os.utime(jar, (1, 1))
    assert main_class_source(jar).endswith("ivy.jar")
    shutil.rmtree(tmp_path / "the cache")  # So that this process starts no builder as it exits.


def test_a_cache_that_cannot_be_written_means_no_archive_and_no_error(jar, tmp_path):
    (tmp_path / "the cache").write_text("a file, not a folder")
    assert class_archive.options(installed_spark().java(), [jar]) == []
