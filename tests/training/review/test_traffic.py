import numpy as np
import polars as pl
import pytest

from interests.model.versions import ModelFolder
from tests.models import fit
from training.corpus.discovery import find_searches
from training.review import traffic
from training.review.answers import with_answers
from training.review.estimate import estimate
from training.review.selection import select


def read(tmp_path, content):
    (tmp_path / "log.tsv").write_text(content, "utf-8")
    return traffic.read_traffic(find_searches([str(tmp_path / "log.tsv")], None, None))


def skewed(seed):
    """A Zipf-like log of 5,000 queries, with true labels. The model calls 猫粮 萌宠, which is right for 4 in 5."""
    chance = np.random.default_rng(seed)
    kinds = [("猫粮", "萌宠")] * 4 + [("猫粮", "(none)"), ("仓鼠", "萌宠"), ("仓鼠", "萌宠"), ("天气", "(none)")]
    drawn = [kinds[kind] for kind in chance.integers(len(kinds), size=5_000)]
    rows = [(f"{word} {seed}x{n}", 2_000 // (n + 1) + 1, label) for n, (word, label) in enumerate(drawn)]
    return pl.DataFrame(rows, ["query", "count", "truth"], orient="row")


@pytest.mark.parametrize(
    "content",
    [
        "QQ 下载\nqq  下載\nQQ 下载\n",
        "query\tcount\nQQ 下载\t2\nｑｑ 下载\t1\n",
        "query\tcount\nQQ+%E4%B8%8B%E8%BD%BD\t2\nqq 下载\t1\n",
        "uid\tquery\trank\turl\nu1\tQQ 下载\nu2\tQQ 下载\t1\texample.com\nu3\tqq 下载\n",
        "QQ 下载\t2\nqq 下载\t1\n",
        "1001\tQQ 下载\t1706702700\n1002\tQQ 下载\t1706702700\n1003\tqq 下载\t1706702700\n",
    ],
)
def test_spellings_of_one_query_are_counted_together_in_any_form_of_log(tmp_path, content):
    assert read(tmp_path, content).queries.select("query", "count").rows() == [("QQ 下载", 3)]


def test_a_log_with_too_many_queries_keeps_the_commonest_and_a_fair_sample(tmp_path, monkeypatch):
    monkeypatch.setattr(traffic, "MAX_QUERIES", 2_000)
    monkeypatch.setattr(traffic, "PENDING_ROWS", 1)
    log = skewed(0)
    found = read(tmp_path, log.drop("truth").write_csv(separator="\t"))
    assert (len(found.queries), found.distinct, found.searches) == (2_000, 5_000, log["count"].sum())
    assert set(log["query"].head(500)) <= set(found.queries["query"])
    cats = pl.col("query").str.starts_with("猫粮")
    assert found.queries.filter(cats)["weight"].sum() == pytest.approx(log.filter(cats)["count"].sum(), rel=0.02)


def test_the_estimate_is_unbiased_and_its_margin_holds_the_truth(tmp_path, model):
    loaded, errors, inside = ModelFolder(model).load(), [], []
    for seed in range(20):
        log = skewed(seed)
        queries = with_answers(read(tmp_path, log.drop("truth").write_csv(separator="\t")).queries, loaded, 0)
        sheet = select(queries, 500).join(log.select("query", "truth"), "query").with_columns(label="truth")
        found = estimate(loaded, sheet, 0)
        # Deleting the rows that were not labelled changes nothing.
        top = sheet.with_columns(pl.when(pl.int_range(pl.len()) < 100).then("label"))
        assert estimate(loaded, top, 0) == estimate(loaded, top.head(100), 0) != found
        known = queries.join(log.select("query", "truth"), "query")
        right = known.filter(pl.col("answer") == pl.col("truth"))["count"].sum()
        precision = right / known.drop_nulls("answer")["count"].sum()
        recall = right / known.filter(truth="萌宠")["count"].sum()
        errors.append([found.precision - precision, found.recall - recall])
        inside += [abs(errors[-1][0]) <= found.precision_margin, abs(errors[-1][1]) <= found.recall_margin]
    assert np.abs(np.mean(errors, axis=0)).max() < 0.015
    assert np.mean(inside) >= 0.85


def test_learning_by_heart_the_queries_that_came_once_does_not_raise_the_estimate(tmp_path, model):
    queries = read(tmp_path, "".join(f"{chr(0xAC00 + n) * 2}\n" for n in range(100))).queries
    sheet = select(with_answers(queries, ModelFolder(model).load()), 100).with_columns(label=pl.lit("萌宠"))
    taught = fit(keywords=[("汽车", "轮胎"), *(("萌宠", query) for query in sheet.filter(part="train")["query"])]).model
    assert estimate(taught, sheet).recall == 0
