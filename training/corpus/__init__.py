"""Training text, in the forms that people have it. Imports no Spark.

On the driver, `find_corpus` and `find_unlabelled` list the files and work out each one's form from its head.
`Corpus.shares` deals the work out, and `read` turns a share into Polars batches wherever it runs:

| corpus | columns |
|---|---|
| labelled | `label`, `text`, `keyword` (whether the text is an entry of a keyword list) |
| unlabelled | `text`, `count` |
| exported vectors | `label`, `buckets`, `counts`: see `training.corpus.vectors` |

Bad data never raises in `read`: it is counted in the task's `Problems`, which the driver merges and logs.
"""

from training.corpus.discovery import find_corpus, find_unlabelled
from training.corpus.parts import Corpus, Part, check_categories, read
from training.corpus.settings import CorpusSettings

__all__ = ["Corpus", "CorpusSettings", "Part", "check_categories", "find_corpus", "find_unlabelled", "read"]
