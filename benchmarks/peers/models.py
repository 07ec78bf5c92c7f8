"""The peers' classifiers, each fitted as a competent user would.

python benchmarks/peers/models.py textbook|fasttext TRAIN.tsv OUT
"""

import os
import sys
import tempfile
from pathlib import Path


def fit_textbook(spark, tsv, out):
    """Save a PipelineModel from `words` (jieba's, without white space) to `probability` and `prediction`.

    Its labels, in the order of `probability`, are in OUT/labels.txt.
    """
    from pyspark.ml import Pipeline
    from pyspark.ml.classification import NaiveBayes
    from pyspark.ml.feature import IDF, HashingTF, StringIndexer
    from pyspark.sql import functions as F

    @F.udf("array<string>")
    def cut(text):
        import jieba

        return [word for word in jieba.lcut(text) if word.strip()]

    rows = spark.read.csv(str(tsv), sep="\t", header=True, quote="").dropna()
    indexer = StringIndexer(inputCol="label", outputCol="index").fit(rows)
    # Cached, because IDF and NaiveBayes each read the words.
    words = indexer.transform(rows).select("index", cut("text").alias("words")).cache()
    stages = [
        HashingTF(inputCol="words", outputCol="tf", numFeatures=2**18),
        IDF(inputCol="tf", outputCol="features"),
        NaiveBayes(labelCol="index", smoothing=1.0),
    ]
    Pipeline(stages=stages).fit(words).write().overwrite().save(str(out))
    Path(out, "labels.txt").write_text("\n".join(indexer.labels), "utf-8")


def fit_fasttext(tsv, out, epochs=10):
    """Save a fastText model over rjieba's words, joined by spaces."""
    import fasttext
    import rjieba

    with open(tsv, encoding="utf-8") as rows, tempfile.NamedTemporaryFile("w", encoding="utf-8") as cut:
        next(rows)
        for row in rows:
            label, _, text = row.rstrip("\n").partition("\t")
            cut.write(f"__label__{label} {' '.join(rjieba.cut(text))}\n")
        cut.flush()
        fasttext.train_supervised(cut.name, epoch=epochs, lr=0.5, thread=os.cpu_count(), verbose=0).save_model(str(out))


if __name__ == "__main__":
    peer, tsv, out = sys.argv[1:]
    if peer == "fasttext":
        fit_fasttext(tsv, out)
    else:
        from pyspark.sql import SparkSession

        os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
        builder = SparkSession.builder.master("local[*]").config("spark.driver.memory", "4g")
        fit_textbook(builder.config("spark.ui.enabled", "false").getOrCreate(), tsv, out)
