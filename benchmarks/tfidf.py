"""`interests tfidf` against a jieba UDF and Spark ML, each timed as a whole process.

    python benchmarks/tfidf.py --data DIR [--titles 1000000]

`--plain` writes the vectors that the peer does. The default adds character n-grams, so it writes far more.
`--only python spark` times the default on each engine.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from whole_process import INTERESTS, compare

PEER = Path(__file__).with_name("peers") / "tfidf_spark_ml.py"
FLAGS = {"default": [], "plain": ["--plain"], "keywords": ["--keywords", "5"]}
ENGINES = {"python": ["--engine", "python"], "spark": ["--engine", "spark"]}


def write_titles(data: Path, count: int, path: Path) -> None:
    """Titles that seldom repeat: the first half of one real title and the second of another in its category."""
    real = pl.read_csv(data / "labelled/nlpcc2017/train.tsv", separator="\t", quote_char=None)
    drawn = real[np.random.default_rng(1).integers(len(real), size=count)]
    half = pl.col("text").str.len_chars() // 2
    text = pl.col("text").str.head(half) + pl.col("text").str.slice(half).shuffle(seed=1).over("label")
    drawn.select("label", text).write_csv(path, separator="\t", quote_style="never")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--titles", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=[*FLAGS, *ENGINES, "peer"], default=[*FLAGS, "peer"])
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        titles, out = Path(folder, "titles.tsv"), Path(folder, "out")
        write_titles(options.data, options.titles, titles)
        commands = {
            name: [*INTERESTS, "tfidf", titles, "--out", out, *flags] for name, flags in (FLAGS | ENGINES).items()
        }
        commands["peer"] = [sys.executable, PEER, titles, out]
        compare(f"{options.titles:,} titles", {name: commands[name] for name in options.only}, options.repeats)


if __name__ == "__main__":
    main()
