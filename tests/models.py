"""Tiny real models for tests, with no JVM."""

import numpy as np

from interests.features import Features, inverse_document_frequency
from interests.model import Header, Model
from interests.model_folder import ModelFolder


def publish(folder, rows, exclude=(), min_confidence=0.5):
    labels, texts = zip(*rows, strict=True)
    categories, y = np.unique(labels, return_inverse=True)
    x = Features().counts(texts)
    seen, df = np.unique(x.indices, return_counts=True)
    sums = np.stack([x[y == c].sum(axis=0)[seen] for c in range(len(categories))], axis=1) + 0.1
    weights = np.vstack([np.zeros(len(categories)), np.log(sums / sums.sum(axis=0))]).astype(np.float32)
    idf = inverse_document_frequency(np.r_[0, df], len(y)).astype(np.float32)
    header = Header(features=Features(), categories=tuple(categories.tolist()), min_confidence=min_confidence)
    model = Model(header, seen, idf, weights, np.zeros(len(categories), np.float32))
    ModelFolder(str(folder)).publish(model)
    return model
