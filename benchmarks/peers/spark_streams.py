"""The Spark peers: the textbook PySpark stream, and the same tuned. Neither decays, nor guards against a replay.

python benchmarks/peers/spark_streams.py textbook|tuned MODEL KAFKA TOPIC REDIS_URL CHECKPOINT JARS
"""

import os
import sys
from pathlib import Path

import pyarrow as pa
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from sorted_sets import add

kind, model_path, kafka, topic, url, checkpoint, jars = sys.argv[1:]
labels = Path(model_path, "labels.txt").read_text("utf-8").split("\n")


def jieba_words(query):
    import jieba

    return [word for word in jieba.lcut(query) if word.strip()]


def rjieba_words(queries: pa.Array) -> pa.Array:
    import rjieba

    return pa.array([[word for word in rjieba.cut(query) if word != " "] for query in queries.to_pylist()])


def write_rows(batch, _):
    batch.foreachPartition(lambda rows: add(url, ((row.user_id, labels[int(row.prediction)], 1) for row in rows)))


def write_sums(batches):
    for batch in batches:
        sums = pa.table(batch).group_by(["user_id", "prediction"], use_threads=False).aggregate([([], "count_all")])
        rows = zip(*(column.to_pylist() for column in sums.columns), strict=True)
        add(url, ((user, labels[int(prediction)], count) for user, prediction, count in rows))
    yield from ()


os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", PYTHONPATH=str(Path(__file__).parent))
builder = SparkSession.builder.master("local[*]").config("spark.jars", jars).config("spark.ui.enabled", "false")
source = {"kafka.bootstrap.servers": kafka, "subscribe": topic, "startingOffsets": "earliest"}
if kind == "tuned":
    builder = builder.config("spark.sql.execution.arrow.maxRecordsPerBatch", 500_000).config(
        "spark.driver.memory", "2g"
    )
    source["kafka.max.poll.records"] = "20000"
spark = builder.getOrCreate()
spark.sparkContext.setLogLevel("ERROR")

records = spark.readStream.format("kafka").options(**source).load()
events = records.select(F.from_json(F.col("value").cast("string"), "user_id string, query string, ts long").alias("e"))
cut = F.arrow_udf(rjieba_words, "array<string>") if kind == "tuned" else F.udf(jieba_words, "array<string>")
words = events.select("e.user_id", cut("e.query").alias("words"))
scored = PipelineModel.load(model_path).transform(words).select("user_id", "prediction")
if kind == "tuned":
    writer = scored.mapInArrow(write_sums, "nothing boolean").writeStream.format("noop")
else:
    writer = scored.writeStream.foreachBatch(write_rows)
writer.option("checkpointLocation", checkpoint).start().awaitTermination()
