import numpy as np
import pytest

from interests.model.scoring import Calibration
from training.fitting.holdout import HeldOut, Kind
from training.fitting.naive_bayes import centred
from training.fitting.tuning import Tuning, tune

START = Tuning({"useful": 1, "useless": 1}, Calibration(length_power=0.5), np.zeros((3, 4), np.float32))


def drawn_from(truth, size=20_000):
    random = np.random.default_rng(0)
    scores = {name: centred(random.normal(size=(size, 4)).astype(np.float32)) for name in START.mix}
    length, known = random.uniform([1, 0], [8, 1], (size, 2)).T.astype(np.float32)
    held_out = HeldOut(np.full(size, Kind.DOCUMENT), None, length, known, scores)
    return held_out._replace(
        columns=(truth.probabilities(held_out).cumsum(1)[:, :-1] < random.random((size, 1))).sum(1)
    )


def test_tuning_finds_the_settings_that_drew_the_labels():
    bias = centred(np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0]], np.float32))
    truth = Tuning({"useful": 6}, Calibration(1, 1, 0.08), bias)
    held_out = drawn_from(truth)
    found = tune(held_out, START, 2)
    assert np.abs(found.probabilities(held_out) - truth.probabilities(held_out)).mean() < 0.01
    assert found.mix.get("useless", 0) < 0.1 and found.calibration.length_power == pytest.approx(1, abs=0.1)


def test_a_category_with_no_held_out_rows_keeps_its_bias():
    held_out = drawn_from(START, 2_000)
    assert np.abs(tune(held_out._replace(columns=held_out.columns % 3), START, 2).bias[:, 3]).max() < 0.01
