import json

import numpy as np
import pytest
from sklearn import metrics as reference

from interests.errors import UserError
from tests.models import publish, titles, write_tsv
from training.commands.evaluate import evaluate
from training.report.metrics import Outcomes


def test_metrics_added_in_batches_equal_those_of_scikit_learn():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet([0.4] * 5, 500)
    truth = np.array([random.choice(5, p=row) for row in probabilities])
    predicted, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    outcomes = Outcomes("abcde", 0.6)
    for part in (slice(0, 123), slice(123, 500)):
        outcomes.add(truth[part], probabilities[part], confidence[part] < 0.6)
    found, right = outcomes.metrics(), predicted == truth
    assert found.accuracy == pytest.approx(right.mean())
    assert found.macro_f1 == pytest.approx(reference.f1_score(truth, predicted, average="macro"))
    assert found.top3_accuracy == pytest.approx(reference.top_k_accuracy_score(truth, probabilities, k=3))
    assert found.confusion == reference.confusion_matrix(truth, predicted).tolist()
    precisions = reference.precision_score(truth, predicted, average=None)
    assert [row.precision for row in found.categories] == pytest.approx(precisions)
    gaps = [(confidence - right)[(confidence * 10).astype(int) == tenth].sum() for tenth in range(10)]
    assert found.calibration_error == pytest.approx(np.abs(gaps).sum() / 500)
    assert found.answered == found.precision_against_coverage[60]
    assert found.answered.precision == pytest.approx(right[confidence >= 0.6].mean())


def test_evaluate_prints_figures_and_names_categories_that_the_model_lacks(tmp_path, capsys, caplog):
    publish(tmp_path / "model", titles(["萌宠", "汽车"], 100))
    path = str(write_tsv(tmp_path / "test.tsv", [*titles(["萌宠", "汽车"], 50, seed=1), ("法律", "合同纠纷")]))
    evaluate(path, model=str(tmp_path / "model"), json=True)
    figures = json.loads(capsys.readouterr().out)
    assert figures["rows"] == 100 and figures["accuracy"] > 0.75
    assert "lacks: 1 (法律)" in caplog.text
    evaluate(path, model=str(tmp_path / "model"))
    assert f"{figures['macro_f1']:.3f}" in capsys.readouterr().out
    with pytest.raises(UserError, match="none of the model's categories"):
        evaluate(str(write_tsv(tmp_path / "other.tsv", titles(["法律", "星座"], 5))), model=str(tmp_path / "model"))


def test_a_label_in_another_case_or_width_is_the_models_category(tmp_path, capsys):
    publish(tmp_path / "model", keywords=[("pets", "猫咪"), ("cars", "轿车")])
    path = write_tsv(tmp_path / "test.tsv", [("PETS", "猫咪"), ("ｃａｒｓ", "轿车"), ("Cars.", "猫咪")])
    evaluate(str(path), model=str(tmp_path / "model"), json=True)
    assert json.loads(capsys.readouterr().out)["confusion"] == [[1, 1], [0, 1]]
