"""A model kept from the first release. Never make it again: a failure means that stored models have changed."""

import json
from pathlib import Path

import pytest

from interests.model.versions import ModelFolder

KEPT = Path(__file__).parents[2] / "formats/v1"


def test_a_model_of_format_1_opens_and_scores_as_it_did():
    folder = ModelFolder(str(KEPT / "model"))
    model = folder.load()
    expected = [json.loads(line) for line in (KEPT / "model_scores.jsonl").read_text("utf-8").splitlines()]
    probabilities, abstained = model.score([row["query"] for row in expected])
    assert (model.header.format, [version.name for version in folder.versions()]) == (1, [model.version])
    assert abstained.tolist() == [row["abstained"] for row in expected]
    for found, row in zip(probabilities, expected, strict=True):
        assert dict(zip(model.categories, found, strict=True)) == pytest.approx(row["probabilities"], abs=1e-5)
