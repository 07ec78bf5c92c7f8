"""Files as people save them, read as batches of rows. Imports no Spark.

`files` finds them, `lines` decodes them, `layout` works out a file's format and header from its head, and `table`
reads the wanted columns with `delimited`, `json_records` or a library. `search_log` turns such rows into events.
What cannot be read is counted and named in a `problems.Problems`.
"""
