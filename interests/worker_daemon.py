"""Starts Spark's Python workers from the installed PySpark.

Spark puts a zipped copy first on their path. It holds no bytecode, so every worker would compile it anew.
"""

import runpy
import sys

if __name__ == "__main__":
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    runpy.run_module("pyspark.daemon", run_name="__main__")
