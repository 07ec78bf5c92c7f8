import pytest

from interests.errors import UserError
from tests.models import answers, publish
from training.columns import with_categories


def test_a_frame_keeps_its_columns_and_gains_the_scorers_answers(spark, tmp_path):
    model = publish(tmp_path, keywords=[("萌宠", "猫咪"), ("汽车", "轿车")])
    queries = ["猫咪", None, "asdfgh", "轿车\n油耗", "猫咪"]
    frame = spark.createDataFrame([(n, [n], q) for n, q in enumerate(queries)], "id int, tags array<int>, q string")
    added = with_categories(frame, tmp_path, "q")
    rows = added.collect()
    texts = [query or "" for query in queries]
    assert [row[:3] for row in rows] == [(n, [n], q) for n, q in enumerate(queries)]
    assert [row.category for row in rows] == answers(model, texts) == ["萌宠", None, None, "汽车", "萌宠"]
    assert [row.abstained for row in rows] == [False, True, True, False, False]
    assert [row.probability for row in rows] == pytest.approx(model.score(texts).probabilities.max(axis=1))
    with pytest.raises(UserError, match="prefix"):
        with_categories(added, tmp_path, "q")
    assert with_categories(added, tmp_path, "q", prefix="again_").columns[-3] == "again_category"
