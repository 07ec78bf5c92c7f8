import random

import numpy as np
import pyarrow as pa

from streaming.pipeline.scores import ABSTAINED, ScoreCache
from tests.searches import small_model, some_searches


def test_remembered_scores_are_the_models_through_any_number_of_fresh_starts(tmp_path, monkeypatch):
    monkeypatch.setattr("streaming.pipeline.scores.CACHED_QUERIES", 100)
    monkeypatch.setattr("streaming.pipeline.scores.CELLS_AT_ONCE", 6 * 25)
    model, draw = small_model(tmp_path), random.Random(3)
    queries = sorted({query for _, query, _ in some_searches(draw, 500)})
    cache = ScoreCache(model, None, ["retired", *model.categories[::-1]])
    for _ in range(50):
        asked = draw.choices(draw.sample(queries, 90), k=draw.randrange(1, 400))
        (scored, rows), (probabilities, abstained) = cache.score(pa.array(asked)), model.score(asked)
        expected = np.pad(probabilities * ~abstained[:, None], [(0, 0), (0, 1)])[:, ::-1]
        np.testing.assert_allclose(scored.probabilities[rows].toarray(), expected, 1e-4, 1e-9)
        assert scored.texts.take(rows).to_pylist() == asked
        assert (scored.best[rows] == np.where(abstained, ABSTAINED, probabilities.argmax(axis=1))).all()
