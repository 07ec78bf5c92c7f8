"""`interests train` against the textbook Spark job and fastText, each timed as a whole process.

python benchmarks/train.py --data DIR [--titles 1000000] [--split 10] [--only interests fasttext]

`--only python spark` times `interests train` on each of its engines.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import polars as pl
from tfidf import write_titles
from whole_process import INTERESTS, compare

PEERS = Path(__file__).with_name("peers") / "models.py"
NAMES = ("interests", "naive-bayes", "fasttext", "textbook")
FLAGS = {"interests": [], "python": ["--engine", "python"], "spark": ["--engine", "spark"]}
FLAGS["naive-bayes"] = ["--no-refine"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--titles", type=int, help="Make this many. By default, nlpcc2017's own 27,000.")
    parser.add_argument("--split", type=int, default=1, help="Split each of the 18 categories into this many.")
    parser.add_argument("--only", nargs="+", choices=sorted({*NAMES, *FLAGS}), default=NAMES)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        titles = options.data / "labelled/nlpcc2017/train.tsv"
        if options.titles:
            write_titles(options.data, options.titles, titles := Path(folder, "titles.tsv"))
        rows = pl.read_csv(titles, separator="\t", quote_char=None)
        if options.split > 1:
            part = pl.col("text").str.head(1).hash(1) % options.split
            rows = rows.with_columns(label=pl.format("{}{}", "label", part))
            rows.write_csv(titles := Path(folder, "split.tsv"), separator="\t", quote_style="never")
        commands = {name: [sys.executable, PEERS, name, titles, Path(folder, name)] for name in options.only}
        for name in commands.keys() & FLAGS.keys():
            commands[name] = [*INTERESTS, "train", titles, "--model", Path(folder, name), *FLAGS[name]]
        compare(f"{len(rows):,} titles in {rows['label'].n_unique()} categories", commands, options.repeats)


if __name__ == "__main__":
    main()
