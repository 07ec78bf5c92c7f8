"""TF-IDF to LIBSVM the usual way: a jieba UDF and Spark ML. Usage: tfidf_spark_ml.py TITLES.tsv OUT"""

import os
import sys

from pyspark.ml.feature import IDF, HashingTF, StringIndexer
from pyspark.sql import SparkSession
from pyspark.sql import functions as F


def cut(text: str) -> list[str]:
    import jieba

    return [word for word in jieba.lcut(text) if not word.isspace()]


def main(titles: str, out: str) -> None:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {"spark.driver.memory": "4g", "spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2"}
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    rows = spark.read.csv(titles, sep="\t", quote="", header=True, schema="label string, text string")
    words = rows.select(F.col("label").alias("category"), F.udf(cut, "array<string>")("text").alias("words"))
    counts = HashingTF(inputCol="words", outputCol="tf").transform(words).select("category", "tf").cache()
    vectors = IDF(inputCol="tf", outputCol="features").fit(counts).transform(counts)
    numbered = StringIndexer(inputCol="category", outputCol="label").fit(counts).transform(vectors)
    numbered.select("label", "features").write.format("libsvm").save(out, mode="overwrite")
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
