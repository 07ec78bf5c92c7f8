"""`train` and `tfidf` give the same result on both engines."""

import numpy as np
import pytest

from interests import engine
from interests.model.versions import ModelFolder
from tests.models import titles, write_tsv
from training.commands.train import train
from training.corpus import parts
from training.tfidf.command import tfidf

CATEGORIES = ["萌宠", "汽车", "旅游"]


@pytest.fixture
def corpus(tmp_path):
    return str(write_tsv(tmp_path / "rows.tsv", titles(CATEGORIES, 100)))


@pytest.fixture
def two_shares(spark, monkeypatch):
    monkeypatch.setattr(parts, "MIN_SHARE_BYTES", 1)
    monkeypatch.setattr(engine, "BYTES_PER_PROCESS", 1)
    monkeypatch.setattr(engine.loky, "cpu_count", lambda: spark.sparkContext.defaultParallelism)


def test_both_engines_fit_the_same_model(corpus, tmp_path, two_shares):
    queries = [text for _, text in titles(CATEGORIES, 200, seed=2)]
    (tmp_path / "log.txt").write_text("\n".join(queries), "utf-8")
    scores = []
    for name in ("spark", "python"):
        train(corpus, model=str(tmp_path / name), unlabelled=[str(tmp_path / "log.txt")], engine=name)
        scores.append(ModelFolder(tmp_path / name).load().score(queries))
    np.testing.assert_allclose(scores[0].probabilities, scores[1].probabilities, atol=1e-5)
    assert scores[0].abstained.tolist() == scores[1].abstained.tolist()


@pytest.mark.parametrize("keywords", [None, 3])
def test_both_engines_export_the_same_bytes(corpus, tmp_path, two_shares, keywords):
    for name in ("spark", "python"):
        tfidf(corpus, out=str(tmp_path / name), keywords=keywords, engine=name)
    spark, python = ({f.name: f.read_bytes() for f in (tmp_path / name).iterdir()} for name in ("spark", "python"))
    assert spark and spark == python


def test_small_files_need_neither_pyspark_nor_java(corpus, tmp_path, run):
    for package in ("pyspark", "py4j"):
        (tmp_path / f"{package}.py").write_text(f"raise ImportError(name={package!r})")
    bare = {"PYTHONPATH": f"{tmp_path}:{engine.Path(engine.__file__).parents[1]}", "PATH": "", "JAVA_HOME": ""}
    assert run("train", corpus, "--model", tmp_path / "model", env=bare).returncode == 0
    assert run("tfidf", corpus, "--out", tmp_path / "out", env=bare).returncode == 0
    assert "needs the package" in run("tfidf", corpus, "--out", tmp_path / "out", "--engine", "spark", env=bare).stderr
