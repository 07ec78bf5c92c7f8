"""Importing this keeps PyArrow from importing pandas, which would take 0.3 s and 50 MB in every process.

PyArrow looks for pandas once, when it first makes an array. A user's parser can still import it afterwards.
"""

import sys
from importlib.abc import MetaPathFinder

import pyarrow as pa


class _NoPandas(MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError(name)


sys.meta_path.insert(0, _NoPandas())
try:
    pa.array([1]).to_numpy()
finally:
    del sys.meta_path[0]
