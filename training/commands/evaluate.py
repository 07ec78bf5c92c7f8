"""The `evaluate` command."""

import logging
from collections import Counter

import msgspec
import polars as pl
from rich.console import Console
from rich.table import Table
from rich.text import Text

from interests.errors import UserError
from interests.flags import Flags, ModelPath
from interests.model.linear import Model
from interests.model.versions import ModelFolder
from training.corpus.discovery import find_corpus
from training.corpus.parts import Corpus, bare_name
from training.corpus.settings import CorpusSettings
from training.corpus.vectors import count_matrix
from training.report.metrics import Metrics, Outcomes

log = logging.getLogger(__name__)


def evaluate(
    *paths: str,
    model: ModelPath,
    json: bool = False,
    min_confidence: float | None = None,
    reading: Flags[CorpusSettings] = CorpusSettings(),
) -> None:
    """Score a model on labelled data, in any form that `train` reads. Starts no JVM.

    Parameters
    ----------
    json
        Print one JSON object, with the confusion matrix and the curves too.
    min_confidence
        Abstain under this probability. The default is the model's own threshold.
    """
    metrics = measure(ModelFolder(model).load(), find_corpus(paths, reading), min_confidence)
    if json:
        print(msgspec.json.encode(metrics).decode())
    else:
        _show(metrics)


def measure(model: Model, corpus: Corpus, min_confidence: float | None = None) -> Metrics:
    """Rows of a category that the model lacks are left out, with a warning."""
    if corpus.vectors and corpus.vectors.features != model.features:
        raise UserError("These vectors were cut and hashed in another way than the model's. Evaluate on the texts.")
    outcomes = Outcomes(model.categories, model.min_confidence if min_confidence is None else min_confidence)
    foreign: Counter[str] = Counter()
    column_of = {bare_name(category): column for column, category in enumerate(model.categories)}
    for batch in corpus.batches():
        known = {label: column_of.get(bare_name(label), -1) for label in batch["label"].unique()}
        columns = batch["label"].replace_strict(known, return_dtype=pl.Int64).to_numpy()
        foreign.update(batch["label"].filter(columns < 0))
        batch = batch.filter(columns >= 0)
        if corpus.vectors:
            probabilities, answers, _ = model.decide_counts(count_matrix(batch, model.features.size), min_confidence)
            scores = probabilities, answers < 0
        else:
            scores = model.score(batch["text"], min_confidence)
        outcomes.add(columns[columns >= 0], *scores)
    corpus.problems.log()
    named = ", ".join(label for label, _ in foreign.most_common(10))
    if not outcomes.confusion.any():
        found = f"Its labels are {named}" if foreign else "It is empty"
        raise UserError(f"The data has none of the model's categories. {found}; the model has {_some(model)}.")
    if foreign:
        log.warning("Left out, rows of categories that the model lacks: %d (%s)", foreign.total(), named)
    return outcomes.metrics()


def _some(model: Model) -> str:
    return ", ".join(model.categories[:10]) + ", …" * (len(model.categories) > 10)


def _show(metrics: Metrics) -> None:
    summary = Table.grid(padding=(0, 2))
    summary.add_row("rows", f"{metrics.rows:,}")
    summary.add_row("accuracy", f"{metrics.accuracy:.3f}")
    summary.add_row("macro F1", f"{metrics.macro_f1:.3f}")
    summary.add_row("top-3 accuracy", f"{metrics.top3_accuracy:.3f}")
    summary.add_row("calibration error", f"{metrics.calibration_error:.3f}")
    categories = Table("category", "rows", "precision", "recall", "F1", box=None, pad_edge=False)
    for row in metrics.categories:
        categories.add_row(
            Text(row.category), f"{row.rows:,}", *(f"{x:.3f}" for x in (row.precision, row.recall, row.f1))
        )
    curve = Table("min confidence", "coverage", "precision", "", box=None, pad_edge=False)
    points = [point for point in metrics.precision_against_coverage[::10] if point != metrics.answered]
    for point in sorted([*points, metrics.answered], key=lambda point: point.min_confidence):
        note = "in use" if point is metrics.answered else ""
        curve.add_row(f"{point.min_confidence:.2f}", f"{point.coverage:.3f}", f"{point.precision:.3f}", note)
    Console().print(summary, "", categories, "", curve)
