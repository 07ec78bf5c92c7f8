import subprocess
import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interests.model.features import Features
from interests.model.text import percent_decoded


@pytest.mark.parametrize("escape", [quote, quote_plus])
@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize("query", ["猫粮推荐", "小说", "txt小说", "三亚 旅游", "c++ 入门", "100%纯棉", "猫", "喆"])
def test_a_percent_encoded_query_is_decoded(query, encoding, escape):
    assert percent_decoded(escape(query, encoding=encoding)) == query


@pytest.mark.parametrize(
    ("text", "query"),
    [("caf%C3%A9", "café"), ("猫粮%20推荐", "猫粮 推荐"), ("c++%20primer", "c++ primer"), ("%25E7%258C%25AB", "猫")],
)
def test_other_alphabets_and_partial_or_double_encoding(text, query):
    assert percent_decoded(text) == query


@pytest.mark.parametrize("text", ["100%纯棉 c++", "100%cafe", "50%off", "10%20%", "%", "5%30年", "%FF%FF", "a+b"])
def test_a_percent_sign_that_is_no_escape_is_left_alone(text):
    assert percent_decoded(text) == text


@pytest.mark.parametrize("plain", [False, True])
@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.lists(st.sampled_from(["%", "%0A", "%20", "%E7%8C%AB", "%C3", "猫", "+", "\ud800"])).map("".join)))
def test_escapes_never_move_a_term_to_another_row(plain, texts):
    counts = Features(plain=plain).counts([*texts, "%E7%8C%AB", "猫"])
    assert counts.shape[0] == len(texts) + 2 and (counts[[-1]] != counts[[-2]]).nnz == 0 < counts[[-1]].nnz


@pytest.mark.parametrize("imported_first", [False, True])
def test_words_that_a_program_adds_to_rjieba_and_the_models_own_stay_apart(imported_first):
    program = f"""
{"import rjieba" * imported_first}
from interests.model.text import cutter
cut = cutter("rjieba", ("猫狗粮",))
import rjieba
rjieba.add_word("机票火锅", None, None)
print(cut("机票火锅"), cut("猫狗粮"), rjieba.cut("机票火锅"), rjieba.has_word("猫狗粮"))"""
    printed = subprocess.check_output([sys.executable, "-c", program], encoding="utf-8")
    assert printed == "['机票', '火锅'] ['猫狗粮'] ['机票火锅'] False\n"
