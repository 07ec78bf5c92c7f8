"""Files as people save them, read as batches of rows. Imports no other subpackage of ours."""

from importlib.util import find_spec

import fsspec

if find_spec("hdfs_native"):  # Otherwise fsspec uses Arrow's client, which needs libhdfs.
    fsspec.register_implementation("hdfs", "interests.files.hdfs.FileSystem", clobber=True)
