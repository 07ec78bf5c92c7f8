import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.feature import IDF, HashingTF

from interests.model import hashing
from interests.model.versions import ModelFolder
from tests.models import titles, write_tsv
from training.commands.train import train
from training.counting.terms import TermSettings

TERMS = ["a", "ab", "abc", "abcd", "Wi-Fi", "x" * 37, "猫", "萌宠", "喵星人", "宠物用品", "😀", "猫😀é", "𠮷"]


@pytest.mark.parametrize("size", [2**18, 2**20, 1_000_003])
def test_buckets_are_those_of_hashing_tf(spark, size):
    lengths = np.array([len(term.encode()) for term in TERMS])
    found = hashing.buckets("".join(TERMS).encode(), lengths.cumsum() - lengths, lengths, size)
    theirs = HashingTF(numFeatures=size)
    assert found.tolist() == [theirs.indexOf(term) for term in TERMS]


def test_plain_probabilities_are_those_of_the_spark_ml_pipeline(spark, tmp_path):
    import jieba

    rows = titles(["萌宠", "汽车", "旅游"], 40) + titles(["汽车"], 25, seed=1) + [("法律", "合同 合同 NBA 纠纷！")]
    queries = [text for _, text in titles(["萌宠", "汽车", "旅游"], 30, seed=2, vocabulary=400)]
    queries += ["", "never seen", "NBA nba 合同", "猫咪" * 30 + "轿车" * 30]
    terms = TermSettings(plain=True, segmenter="jieba")
    train(str(write_tsv(tmp_path / "rows.tsv", rows)), model=str(tmp_path / "model"), terms=terms)
    model = ModelFolder(str(tmp_path / "model")).load()

    def frame(pairs):
        cut = [(float(label), [word for word in jieba.lcut(text) if word.strip()]) for label, text in pairs]
        return spark.createDataFrame(cut, "label double, words array<string>")

    stages = [HashingTF(inputCol="words", outputCol="tf"), IDF(inputCol="tf", outputCol="features"), NaiveBayes()]
    theirs = Pipeline(stages=stages).fit(frame((model.categories.index(label), text) for label, text in rows))
    expected = [
        row.probability for row in theirs.transform(frame((0, q) for q in queries)).select("probability").collect()
    ]
    np.testing.assert_allclose(model.score(queries).probabilities, expected, rtol=0, atol=1e-5)
    np.testing.assert_allclose(model.idf_table(), theirs.stages[1].idf, rtol=1e-6)
