import json
import subprocess
import sys

import pytest

from interests.classifier import Classifier
from tests.models import publish

KEYWORDS = [("萌宠", "猫咪"), ("萌宠", "狗粮"), ("汽车", "轿车"), ("旅游", "机票"), ("健康", "感冒")]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    publish(folder, keywords=KEYWORDS, exclude=["健康"])
    return folder


def test_the_classifier_ranks_and_explains_and_never_lists_an_excluded_category(folder):
    [result] = Classifier(folder).classify(["貓咪的狗糧 轿车"], explain=True, top=9)
    assert [entry.category for entry in result.top] == ["萌宠", "汽车", "旅游"]
    assert {word.word for word in result.words} == {"猫咪", "狗粮"}
    with pytest.raises(TypeError, match="list of queries"):
        Classifier(folder).classify("猫咪")


def test_standard_input_gets_a_json_line_for_every_line(folder, run):
    lines = "\ufeff猫咪\r\n\nasdfgh\r猫咪\n".encode() + b"\xff\n" + "机票".encode()
    done = run("classify", "--model", folder, "--json", input=lines, text=False)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [result["query"] for result in results] == ["猫咪", "", "asdfgh", "猫咪", "\ufffd", "机票"]
    assert [result["abstained"] for result in results] == [False, True, True, False, True, False]
    assert all(list(result) == ["query", "top", "abstained"] and len(result["top"]) == 3 for result in results)
    assert list(results[0]["top"][0]) == ["category", "probability"]
    assert b"--encoding" in done.stderr


def test_arguments_get_a_line_of_text_each_without_spark_or_scipy(folder, run):
    done = run("classify", "--model", folder, "--explain", "轿车", "的", env={"PYTHONPROFILEIMPORTTIME": 1})
    answered, abstained = (line.split("\t") for line in done.stdout.splitlines())
    assert answered[:2] == ["轿车", "汽车"] and answered[3].startswith("轿车 +")
    assert abstained[:2] == ["的", "-"]
    assert "numpy" in done.stderr and not any(name in done.stderr for name in ("pyspark", "scipy", "polars"))


def test_a_line_is_answered_before_the_input_ends(folder):
    command = [sys.executable, "-m", "interests", "classify", "--model", folder, "--encoding", "gbk"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write("机票\n".encode("gbk"))
        assert process.stdout.readline().decode().startswith("机票\t旅游\t")
