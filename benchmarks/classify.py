"""`interests classify` against its peers, as whole processes, and the scorer alone.

python benchmarks/classify.py --data DIR [--model DIR] [--lines 1000000]
"""

import argparse
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import polars as pl
from peers.models import fit_fasttext
from whole_process import INTERESTS, compare, run

from interests.classifier import Classifier

QUERY = "萌宠 猫狗"
PEER = Path(__file__).with_name("peers") / "classify_fasttext.py"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", type=Path, help="A model of nlpcc2017. By default one is trained.")
    parser.add_argument("--lines", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    titles = options.data / "labelled/nlpcc2017/train.tsv"
    log = pl.read_csv(options.data / "queries/sogouq-counts.tsv", separator="\t", quote_char=None).drop_nulls()
    queries, random = log["query"], np.random.default_rng(1)
    first, second = (queries.gather(random.integers(len(log), size=options.lines)) for _ in range(2))
    inputs = {
        "drawn by frequency": queries.gather(
            random.choice(len(log), options.lines, p=log["count"] / log["count"].sum())
        ),
        "that hardly repeat": first.str.head(4) + second.str.tail(4),
    }
    with tempfile.TemporaryDirectory() as folder:
        model, fasttext, lines = options.model or Path(folder, "model"), Path(folder, "peer"), Path(folder, "lines")
        if not options.model:
            run([*INTERESTS, "train", titles, "--model", model])
        fit_fasttext(titles, fasttext)
        ours = [*INTERESTS, "classify", "--model", model]
        jieba = [sys.executable, "-c", f"import jieba; print(jieba.lcut({QUERY!r}))"]
        run(jieba)  # It builds its cache.
        compare("one query", {"interests": [*ours, QUERY], "import jieba": jieba}, 2 * options.repeats + 1)
        for name, texts in inputs.items():
            lines.write_text("\n".join(texts) + "\n", "utf-8")
            commands = {
                "interests": ours,
                "interests --json": [*ours, "--json"],
                "rjieba + fastText": [sys.executable, PEER, fasttext],
            }
            compare(f"{options.lines:,} lines {name}", commands, options.repeats, lines)
        classifier = Classifier(model)
    for name, function in (("Model.score", classifier.model.score), ("Classifier.classify", classifier.classify)):
        for size, number in ((1, 200), (100, 100), (100_000, 1)):
            batch = queries[:size].to_list()
            seconds = np.median(timeit.repeat(lambda: function(batch), number=number, repeat=3)) / number  # noqa: B023
            print(f"{name}, {size:,} distinct queries: {seconds * 1e3:.2f} ms, {seconds / size * 1e6:.1f} µs each")


if __name__ == "__main__":
    main()
