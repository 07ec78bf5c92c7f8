"""Tiny real models for tests: the training job's own fitting code, with no JVM."""

import functools
import random
from importlib.resources import files

import polars as pl

from interests.model.versions import ModelFolder
from training.corpus.discovery import find_corpus
from training.corpus.settings import CorpusSettings
from training.counting.tally import sample_rows, tally
from training.counting.terms import TermSettings
from training.fitting import fit as fitting
from training.fitting.choices import Choices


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


@functools.cache
def starter_keywords():
    corpus = find_corpus([str(files("training") / "starter/keywords")], CorpusSettings())
    return pl.concat(corpus.batches()).select("label", "text").rows()


def titles(categories, each, seed=0, vocabulary=150, strays=1):
    """(label, text): a few of the category's starter keywords, among filler and `strays` of any of the categories."""
    chance = random.Random(seed)
    words = {name: [word for label, word in starter_keywords() if label == name][:vocabulary] for name in categories}
    anyones = [word for own in words.values() for word in own]

    def title(name):
        parts = chance.sample(words[name], chance.randint(1, 3)) + chance.sample(anyones, strays)
        parts += chance.sample(["今天", "的", "为什么", "最新", "，", "大家", "推荐", "了"], 2)
        return "".join(chance.sample(parts, len(parts)))

    return [(name, title(name)) for _ in range(each) for name in categories]


def answers(model, queries, min_confidence=None):
    """Each query's category, or None where the model abstains."""
    probabilities, abstained = model.score(queries, min_confidence)
    return [
        None if silent else model.categories[row.argmax()] for row, silent in zip(probabilities, abstained, strict=True)
    ]


def write_tsv(path, rows):
    path.write_text("".join(f"{label}\t{text}\n" for label, text in [("label", "text"), *rows]), "utf-8")
    return path
