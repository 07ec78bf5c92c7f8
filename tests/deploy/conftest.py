import subprocess
import sys
from pathlib import Path

import pytest

from interests.spark.installation import installed_spark
from tests.pipeline import succeeds

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="session")
def bare_machine(tmp_path_factory, spark_environment):
    """The environment of a node that has Spark, Java and an empty Python, and no way to download jars."""
    folder = tmp_path_factory.mktemp("machine")
    succeeds(sys.executable, "-m", "venv", folder / "bare")
    environment = {name: spark_environment[name] for name in ("JAVA_HOME", "SPARK_HOME", "SPARK_LOCAL_IP")}
    environment |= {"PATH": f"{folder / 'bare' / 'bin'}:/usr/bin:/bin", "LANG": "C.UTF-8", "HOME": str(folder)}
    environment |= {"INTERESTS_MAVEN_MIRROR": "nowhere://"}
    assert subprocess.run(["python", "-P", "-c", "import interests"], env=environment, capture_output=True).returncode
    return environment


@pytest.fixture(scope="session")
def bundle(bare_machine):
    spark, home = installed_spark(), Path(bare_machine["HOME"])
    settings = [f"PYTHON={home / 'bare' / 'bin' / 'python'}", "EXTRAS=jobs,hdfs"]
    succeeds("env", *settings, DEPLOY / "pack.sh", home / "bundle", spark.version, spark.scala_version)
    return (home / "bundle").rename(home / "copied")
