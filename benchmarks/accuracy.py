"""Accuracy, calibration and abstention on public test splits. Uses the training job's fitting code, with no JVM.

python benchmarks/accuracy.py --data DIR [--queries LABELLED.tsv] [--only supervised self-training starter scripts]
"""

import argparse
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl

from training.commands.evaluate import measure
from training.corpus.discovery import find_corpus
from training.corpus.settings import CorpusSettings
from training.counting.terms import TermSettings

sys.path.append(str(Path(__file__).parents[1]))
from tests.models import fit

SETS = ("thucnews", "nlpcc2017", "tnews", "smp2017", "agnews")
FEW = 20
DRAWS = 3
# The nlpcc2017 classes that the starter covers, and the starter categories that count as right for each.
COVERED = {
    "baby": ["母婴育儿"],
    "car": ["汽车"],
    "entertainment": ["明星综艺", "电影", "音乐"],
    "fashion": ["时尚美妆"],
    "finance": ["财经"],
    "food": ["美食"],
    "game": ["游戏"],
    "history": ["军事历史"],
    "military": ["军事历史"],
    "regimen": ["健康养生"],
    "sports": ["体育"],
    "tech": ["数码科技"],
    "travel": ["旅游"],
}


def corpus(path):
    return find_corpus([str(path)], CorpusSettings())


def rows(path):
    return pl.concat(corpus(path).batches()).select("label", "text")


def figures(metrics):
    return f"{metrics.accuracy:.4f} ({metrics.calibration_error:.3f})"


def supervised(options):
    print("accuracy (calibration error): --plain, default, --refine; then the default's threshold, coverage, precision")
    for name in options.sets:
        folder = options.data / "labelled" / name
        train, test = rows(folder / "train.tsv").rows(), corpus(folder / "test.tsv")
        ways = ({"terms": TermSettings(plain=True)}, {}, {"refine": True})
        found = [measure(fit(train, **way).model, test) for way in ways]
        point = found[1].answered
        answers = f"{point.min_confidence:.2f} {point.coverage:.2f} {point.precision:.3f}"
        print(f"{name:10}", *map(figures, found), answers, sep="  ", flush=True)


def self_training(options):
    print(f"{FEW} labelled rows a class, mean of {DRAWS} draws: alone, and with the other rows unlabelled")
    for name in options.sets:
        folder = options.data / "labelled" / name
        train, test = rows(folder / "train.tsv"), corpus(folder / "test.tsv")
        found = []
        for draw in range(DRAWS):
            shuffled = train.sample(fraction=1, shuffle=True, seed=draw)
            chosen = pl.int_range(pl.len()).over("label") < FEW
            labelled, rest = shuffled.filter(chosen).rows(), shuffled.filter(~chosen)["text"].to_list()
            pair = [measure(fit(labelled, unlabelled=texts).model, test) for texts in (None, rest)]
            found.append([(metrics.accuracy, metrics.calibration_error) for metrics in pair])
        print(f"{name:10}", *(f"{a:.3f} ({e:.3f})" for a, e in np.mean(found, axis=0)), sep="  ", flush=True)


def starter(options):
    keywords = rows(files("training") / "starter/keywords").rows()
    titles = rows(options.data / "labelled/nlpcc2017/test.tsv").filter(pl.col("label").is_in(COVERED))
    log = pl.read_csv(options.data / "queries/sogouq-counts.tsv", separator="\t", quote_char=None).drop_nulls()
    labelled = pl.read_csv(options.queries, separator="\t", quote_char=None) if options.queries else None
    unseen = log["query"] if labelled is None else log["query"].filter(~log["query"].is_in(labelled["text"].to_list()))
    for name, texts in (("--starter", None), ("--starter --unlabelled", unseen.to_list())):
        model = fit(keywords=keywords, unlabelled=texts).model

        def answers(texts, model=model):
            probabilities, abstained = model.score(texts)
            return np.array(model.categories)[probabilities.argmax(axis=1)], ~abstained

        best, answered = answers(titles["text"])
        right = np.array([category in COVERED[label] for category, label in zip(best, titles["label"], strict=True)])
        print(f"{name}\n  titles: answered {answered.mean():.3f}, right {right[answered].mean():.3f}")
        print(f"  distinct SogouQ queries: answered {answers(log['query'])[1].mean():.3f}")
        if labelled is not None:
            best, answered = answers(labelled["text"])
            right, none = best == labelled["label"].to_numpy(), (labelled["label"] == "none").to_numpy()
            print(f"  {len(labelled)} queries: answered {answered.mean():.3f}, right {right[answered].mean():.3f}")
            print(f"  {none.sum()} of them of no category: abstained {1 - answered[none].mean():.3f}")
            print(f"  the others, answered or not: best category right {right[~none].mean():.3f}")


def scripts(options):
    folder = options.data / "as-saved/sib200"
    model = fit(rows(folder / "zho_Hans/train.tsv").rows()).model
    for script in ("zho_Hans", "zho_Hant"):
        print(f"sib200, Simplified to {script}:", figures(measure(model, corpus(folder / script / "test.tsv"))))


def main():
    parts = {"supervised": supervised, "self-training": self_training, "starter": starter, "scripts": scripts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--queries", type=Path, help="label<TAB>text: a starter category or 'none' for each query")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    options = parser.parse_args()
    for name in options.only:
        parts[name](options)


if __name__ == "__main__":
    main()
