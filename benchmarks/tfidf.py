"""`interests tfidf` against a jieba UDF and Spark ML, each timed as a whole process.

    python benchmarks/tfidf.py --data DIR [--titles 1000000]

`--plain` writes the vectors that the peer does. The default adds character n-grams, so it writes far more.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl


def write_titles(data: Path, count: int, path: Path) -> None:
    """Titles that seldom repeat: the first half of one real title and the second of another in its category."""
    real = pl.read_csv(data / "labelled/nlpcc2017/train.tsv", separator="\t", quote_char=None)
    drawn = real[np.random.default_rng(1).integers(len(real), size=count)]
    half = pl.col("text").str.len_chars() // 2
    text = pl.col("text").str.head(half) + pl.col("text").str.slice(half).shuffle(seed=1).over("label")
    drawn.select("label", text).write_csv(path, separator="\t", quote_style="never")


def main() -> None:
    ours = [sys.executable, "-m", "interests", "tfidf", "{titles}", "--out", "{out}"]
    commands = {
        "peer": [sys.executable, str(Path(__file__).with_name("tfidf_peer.py")), "{titles}", "{out}"],
        "plain": [*ours, "--plain"],
        "default": ours,
        "keywords": [*ours, "--keywords", "5"],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--titles", type=int, default=1_000_000)
    parser.add_argument("--only", nargs="+", choices=commands, default=commands)
    options = parser.parse_args()
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        titles = Path(folder, "titles.tsv")
        write_titles(options.data, options.titles, titles)
        for name in options.only:
            out = Path(folder, name)
            started = time.perf_counter()
            done = subprocess.run([word.format(titles=titles, out=out) for word in commands[name]], capture_output=True)
            seconds[name] = time.perf_counter() - started
            if done.returncode:
                sys.exit(done.stderr.decode())
            written = sum(file.stat().st_size for file in out.iterdir())
            ratio = f"{seconds['peer'] / seconds[name]:5.1f}x" if "peer" in seconds else ""
            print(f"{name:10}{seconds[name]:7.1f} s {written / 1e6:7.0f} MB {ratio}", flush=True)


if __name__ == "__main__":
    main()
