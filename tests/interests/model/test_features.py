from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils import murmurhash3_32

from interests.model import features as module
from interests.model.features import Features

TEXTS = st.text(st.one_of(st.sampled_from("猫狗貓粮的 a1.\n\r\0，Ａİ😀𠮷\ud800\u0301"), st.characters()), max_size=30)


def terms_of(features, text):
    terms = features.terms([text])
    return [terms.text[start:end] for start, end in zip(terms.starts, terms.ends, strict=True)]


def test_terms_are_words_then_han_characters_pairs_and_stems():
    expected = ["金毛犬", "running", "金", "毛", "犬", "金毛", "毛犬", "runn"]
    assert terms_of(Features(), "金毛犬, Running!") == expected


def test_punctuation_counts_only_beside_han_characters_and_a_plus_is_a_space():
    assert terms_of(Features(punctuation=True), "《猫》 a.b ?! 猫+狗") == [
        *("猫", "a.b", "猫", "狗"),
        *("《", "》", "猫", "猫", "狗", "《猫", "猫》"),
    ]


def test_a_word_counts_twice_beside_its_n_grams():
    counts = Features().counts(["足球"])
    expected = {murmurhash3_32(term, 42) % 2**20: count for term, count in {"足球": 3, "足": 1, "球": 1}.items()}
    assert dict(zip(counts.indices, counts.data, strict=True)) == expected


def test_plain_terms_are_the_words_as_written_without_white_space():
    assert terms_of(Features(plain=True), "看 NBA，\t貓") == ["看", "NBA", "，", "貓"]


@pytest.mark.parametrize("spelling", ["萌寵 貓狗 nba", "萌宠+猫狗+NBA", "萌宠\u3000猫狗，ＮＢＡ", "萌宠\n猫狗\0nba"])
def test_script_width_case_and_separators_make_no_difference(spelling):
    counts = Features().counts(["萌宠 猫狗 nba", spelling])
    assert (counts[[0]] != counts[[1]]).nnz == 0


def test_a_stop_word_leaves_neither_itself_nor_n_grams():
    assert set(terms_of(Features(stop_words=frozenset({"下载"})), "音乐下载")) == {"音乐", "音", "乐"}


@pytest.mark.parametrize("segmenter", ["rjieba", "jieba"])
def test_user_words_belong_to_one_model_only(segmenter):
    assert Features(segmenter=segmenter, user_words=("喵星人",)).words(["喵星人来了"]) == [["喵星人", "来", "了"]]
    assert "喵星人" not in Features(segmenter=segmenter).words(["喵星人来了"])[0]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(TEXTS, max_size=6), st.booleans(), st.booleans(), st.sampled_from([2**20, 1_000_003, 7]))
def test_each_row_holds_the_murmur_buckets_of_its_own_text_alone(texts, plain, punctuation, size):
    features = Features(plain=plain, size=size, punctuation=punctuation)
    counts = features.counts(texts)
    assert counts.shape == (len(texts), size)
    for number, text in enumerate(texts):
        terms = terms_of(features, text) + ([] if plain else features.words([text])[0])
        row = counts[[number]]
        assert dict(zip(row.indices, row.data, strict=True)) == Counter(murmurhash3_32(t, 42) % size for t in terms)


def test_chunking_changes_nothing(monkeypatch):
    texts = ["猫粮", "", "足球比赛" * 20, "a", "", "旅游"]
    whole = Features(size=101).counts(texts).toarray()
    monkeypatch.setattr(module, "CHUNK_CHARACTERS", 4)
    assert np.array_equal(Features(size=101).counts(texts).toarray(), whole)
