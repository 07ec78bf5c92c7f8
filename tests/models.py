"""Tiny real models for tests: the training job's own fitting code, with no JVM."""

import polars as pl

from interests.model_folder import ModelFolder
from training import fitting
from training.choices import Choices
from training.tally import sample_rows, tally
from training.terms import TermSettings


def fit(rows=(), keywords=(), unlabelled=None, refine=False, terms=None, **choices):
    """`rows` and `keywords` hold (label, text); `choices` are the fields of `Choices`, such as `exclude`."""
    choices = Choices(**choices)
    features = (terms or TermSettings()).features([word for _, word in keywords])
    records = [(*row, False) for row in rows] + [(*row, True) for row in keywords]
    batch = pl.DataFrame(records, {"label": pl.String, "text": pl.String, "keyword": pl.Boolean}, orient="row")
    counted = tally([batch], features, sample_rows(refine))
    choices.check(counted.rows)
    batches = [features.counts(unlabelled or [])]
    result = fitting.fit(counted, features, None if unlabelled is None else lambda task: task(batches), refine)
    return result._replace(model=choices.apply(result.model))


def publish(folder, rows=(), **options):
    """Fit a model, make it the current one in `folder`, and return it."""
    model = fit(rows, **options).model
    ModelFolder(str(folder)).publish(model)
    return model
