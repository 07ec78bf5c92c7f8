"""Copies the jars of Spark's Kafka connector into a folder: connector.py SPARK_VERSION SCALA_VERSION FOLDER"""

import shutil
import sys
from pathlib import Path

from interests.errors import UserError
from interests.runtime.maven import kafka_connector

if __name__ == "__main__":
    spark_version, scala_version, folder = sys.argv[1:]
    try:
        jars = kafka_connector(spark_version, scala_version)
    except UserError as error:
        sys.exit(f"error: {error}")
    Path(folder).mkdir(exist_ok=True)
    for jar in jars:
        shutil.copy(jar, folder)
