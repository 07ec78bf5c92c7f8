"""What a fit looks like to a person: its figures, its strongest words and its worst mistakes."""

from typing import NamedTuple

import numpy as np

from interests.model.linear import Model
from interests.model.scoring import best
from training.fitting.fit import Fit
from training.fitting.naive_bayes import centred
from training.report.metrics import Metrics, Outcomes

TOP_WORDS = 15
MISTAKES = 30
WORD_SOURCES = 5_000


class Mistake(NamedTuple):
    text: str
    category: str
    predicted: str
    probability: float


class Summary(NamedTuple):
    metrics: Metrics | None
    """On held-out documents, if there were any."""
    top_words: dict[str, list[str]]
    mistakes: list[Mistake]


def summarise(fit: Fit, keywords: list[str]) -> Summary:
    model, documents = fit.model, fit.held_out
    top_words = _top_words(model, [*documents.excerpts[:WORD_SOURCES], *keywords[:: len(keywords) // 20_000 + 1]])
    if not len(documents):
        return Summary(None, top_words, [])
    truth = np.array([model.categories.index(label) for label in documents.labels])
    predicted, confidence = best(fit.probabilities)
    outcomes = Outcomes(model.categories, model.min_confidence)
    metrics = outcomes.add(truth, fit.probabilities, confidence < model.min_confidence).metrics()
    wrong = np.flatnonzero((predicted != truth) & (documents.excerpts != ""))
    mistakes = [
        Mistake(
            documents.excerpts[row], documents.labels[row], model.categories[predicted[row]], float(confidence[row])
        )
        for row in wrong[np.argsort(-confidence[wrong])[:MISTAKES]]
    ]
    return Summary(metrics, top_words, mistakes)


def _top_words(model: Model, texts: list[str]) -> dict[str, list[str]]:
    """Hashing keeps no words, so the words of these texts are looked up in the table."""
    terms = model.features.terms(texts)
    rows, firsts = np.unique(model.row_of[model.features.buckets(terms)[: terms.words]], return_index=True)
    weights = centred(model.weights[rows]) * (rows > 0)[:, None]
    found = {}
    for column, category in enumerate(model.categories):
        strongest = np.argsort(-weights[:, column])[:TOP_WORDS]
        places = firsts[strongest[weights[strongest, column] > 0]]
        found[category] = [terms.text[terms.starts[place] : terms.ends[place]] for place in places]
    return found
