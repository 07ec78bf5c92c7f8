import random

import numpy as np
import pyarrow as pa

from streaming.pipeline.scores import ABSTAINED, ScoreCache
from tests.searches import small_model, some_searches


def test_remembered_answers_are_the_models_through_any_number_of_fresh_starts(tmp_path):
    model, draw = small_model(tmp_path), random.Random(3)
    queries = sorted({query for _, query, _ in some_searches(draw, 500)})
    answers = ScoreCache(model, None, ["retired", *model.categories[::-1]])
    for _ in range(50):
        asked = draw.choices(draw.sample(queries, 40), k=draw.randrange(1, 400))
        rows, (probabilities, abstained) = (
            answers.rows(pa.chunked_array([asked[:1], asked[1:]], pa.string())),
            model.score(asked),
        )
        np.testing.assert_allclose(answers.probabilities[rows], np.pad(probabilities, [(0, 0), (0, 1)])[:, ::-1], 1e-4)
        assert (answers.best[rows] == np.where(abstained, ABSTAINED, probabilities.argmax(axis=1))).all()
