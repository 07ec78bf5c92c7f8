"""The `train` command."""

import importlib
import logging
import threading
from collections.abc import Sequence
from importlib.resources import files
from typing import Annotated

from cyclopts import Parameter

from interests.errors import UserError
from interests.flags import Flags, ModelPath
from interests.model.versions import ModelFolder
from interests.runtime.cache import DownloadSettings
from training.corpus.discovery import find_corpus, find_unlabelled
from training.corpus.parts import Corpus, check_categories
from training.corpus.settings import CorpusSettings
from training.counting.cluster import UnlabelledTexts, spark_context, tally_corpus
from training.counting.tally import MAX_CATEGORIES, sample_rows
from training.counting.terms import TermSettings
from training.fitting.choices import Choices

Several = Annotated[Sequence[str], Parameter(consume_multiple=False)]

log = logging.getLogger(__name__)


def train(
    *paths: str,
    model: ModelPath,
    starter: bool = False,
    unlabelled: Several = (),
    refine: bool = False,
    pins: str | None = None,
    exclude: Several = (),
    min_confidence: float | None = None,
    terms: Flags[TermSettings] = TermSettings(),
    reading: Flags[CorpusSettings] = CorpusSettings(),
    downloads: Flags[DownloadSettings] = DownloadSettings(),
) -> None:
    """Fit a model to labelled documents or keyword lists, publish it as the current version, and print its name.

    Parameters
    ----------
    starter
        Use the bundled keyword lists of 25 categories, alone or with your files.
    unlabelled
        Also learn from text without labels: a line per text, or a search log. May be repeated.
    refine
        Add linear support vector machines, if held-out rows score better with them.
    pins
        A labelled file of exact queries, each of which always gets its category.
    exclude
        A category to keep out of profiles: queries about it abstain. May be repeated.
    min_confidence
        Abstain under this probability. By default the threshold is chosen from the data.
    """
    if not paths and not starter:
        raise UserError("Name the files to train on, or pass --starter.")
    downloads.export()
    folder = ModelFolder(model)
    choices = Choices(pins=_pins(pins, reading), exclude=exclude, min_confidence=min_confidence)
    corpus = _corpus(paths, starter, reading)
    texts = find_unlabelled(unlabelled, reading) if unlabelled else None
    features = terms.features(corpus.keywords(), reading.encoding)
    if corpus.vectors:
        if terms != TermSettings() and features != corpus.vectors.features:
            raise UserError(
                "Vectors are already cut into terms: --plain, --segmenter and word files cannot change them."
            )
        features = corpus.vectors.features
    if features.plain and (refine or unlabelled):
        raise UserError("The textbook model, --plain, takes neither --refine nor --unlabelled.")

    log.info("Starting Spark")
    with spark_context("interests train") as context:
        # What follows the pass over the corpus can be imported while this thread waits for the executors.
        threading.Thread(target=importlib.import_module, args=("training.report.publishing",)).start()
        log.info("Reading and counting %.1f MB", corpus.size / 1e6)
        tally = tally_corpus(context, corpus, features, sample_rows(refine))
        corpus.problems.log()
        if len(tally.rows) > MAX_CATEGORIES:
            raise UserError(f"The corpus has over {MAX_CATEGORIES:,} categories, the limit. Is --label-column right?")
        check_categories(tally.rows, corpus.problems)
        choices.check(tally.rows)
        log.info("Found %d documents and %d keywords", tally.sizes.total(), len(tally.keywords))

        from training.fitting.fit import fit
        from training.report.publishing import publish

        counted = None
        if texts:
            log.info("Reading and counting %.1f MB of unlabelled text", texts.size / 1e6)
            counted = UnlabelledTexts(context, texts, features)
            texts.problems.log()
        fitted = fit(tally, features, counted, refine)
        publish(folder, fitted._replace(model=choices.apply(fitted.model)), tally, corpus.problems)
    print(fitted.model.version)


def _corpus(paths: Sequence[str], starter: bool, reading: CorpusSettings) -> Corpus:
    if not starter:
        return find_corpus(paths, reading)
    # The user's encoding and columns are not those of the bundled lists.
    lists = find_corpus(
        [str(files("training") / "starter/keywords")], CorpusSettings(form="keywords", encoding="utf-8")
    )
    if not paths:
        return lists
    own = find_corpus(paths, reading)
    if own.vectors:
        raise UserError("Vectors, whose words are gone, cannot be mixed with --starter.")
    return Corpus([*own.sources, *lists.sources], own.problems)


def _pins(path: str | None, reading: CorpusSettings) -> list[tuple[str, str]]:
    if not path:
        return []
    corpus = find_corpus([path], CorpusSettings(encoding=reading.encoding))
    pins = [row for batch in corpus.batches() for row in batch.select("label", "text").iter_rows()]
    corpus.problems.log()
    return pins
