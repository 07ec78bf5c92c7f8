"""The `tfidf` command."""

import logging
import math
from typing import Literal

from interests.errors import UserError
from interests.flags import Flags
from interests.model.versions import ModelFolder
from interests.runtime.cache import DownloadSettings
from training.corpus.discovery import find_corpus
from training.corpus.settings import CorpusSettings
from training.corpus.vectors import VECTORS
from training.counting.cluster import EngineFlag, start_engine
from training.counting.terms import TermSettings
from training.tfidf.keywords import KEYWORDS, Scoring, export_keywords
from training.tfidf.libsvm import export_vectors
from training.tfidf.output import Output

log = logging.getLogger(__name__)


def tfidf(
    *paths: str,
    out: str,
    keywords: int | None = None,
    tf: Literal["count", "normalised", "normalized"] = "count",
    log_base: Literal["e", "10"] = "e",
    model: str | None = None,
    engine: EngineFlag = None,
    terms: Flags[TermSettings] = TermSettings(),
    reading: Flags[CorpusSettings] = CorpusSettings(),
    downloads: Flags[DownloadSettings] = DownloadSettings(),
) -> None:
    """Export labelled files, or `title:words` lines, as TF-IDF vectors in LIBSVM or as each document's keywords.

    Parameters
    ----------
    out
        The folder to write to: a local path, hdfs://… or s3://….
    keywords
        Write each document's best words instead of vectors: this many, and any that tie with the last.
    tf
        For keywords: a word's count, or its count divided by the document's number of words.
    log_base
        For keywords: the base of the IDF's logarithm.
    model
        Use this model's terms and IDF. By default the IDF is fitted to the files.
    """
    if keywords is None and (tf, log_base) != ("count", "e"):
        raise UserError("--tf and --log-base go with --keywords N. Vectors hold counts times Spark's IDF.")
    if keywords is not None and keywords < 1:
        raise UserError("--keywords takes the number of words for each document, from 1 up.")
    if model and terms != TermSettings():
        raise UserError(
            "A model's IDF fits only its own terms: --plain, --segmenter and word files cannot change them."
        )
    corpus = find_corpus(paths, reading, documents_only=True)
    if corpus.vectors:
        raise UserError("These are vectors already. Name the texts.")
    if model:
        loaded = ModelFolder(model).load()
        features, idf = loaded.features, loaded.idf_table()
        log.info("Using the terms and the IDF of model %s", loaded.version)
    else:
        features, idf = terms.features(corpus.keywords(), reading.encoding), None
    output = Output(out)
    downloads.export()
    with start_engine("interests tfidf", engine, corpus) as workers:
        log.info("Reading and counting %.1f MB", corpus.size / 1e6)
        if keywords:
            scoring = Scoring(keywords, tf != "count", math.e if log_base == "e" else 10)
            documents = export_keywords(workers, corpus, features, idf, scoring, output)
            print(f"Wrote the keywords of {documents:,} documents to {KEYWORDS} in {out}.")
        else:
            manifest = export_vectors(workers, corpus, features, idf, output)
            print(f"Wrote {manifest.documents:,} vectors of width {manifest.width} to {VECTORS} in {out}.")
