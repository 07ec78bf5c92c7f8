from collections import Counter

import pytest

from interests.model.text import phrases
from tests.models import answers, fit, starter_keywords


@pytest.fixture(scope="module")
def model():
    return fit(keywords=starter_keywords()).model


def test_there_are_25_lists_of_about_500_terms_and_no_term_is_in_two():
    sizes = Counter(label for label, _ in starter_keywords())
    assert len(sizes) == 25 and all(450 <= size <= 560 for size in sizes.values())
    assert [word for word, times in Counter(phrases(word for _, word in starter_keywords())).items() if times > 1] == []


def test_the_starter_knows_pets_in_any_spelling_and_abstains_on_nonsense(model):
    queries = ["萌宠 猫狗", "萌寵 貓狗", "萌宠+猫狗", "asdfgh", "的", "www.example.com", "王建国"]
    assert answers(model, queries) == ["萌宠"] * 3 + [None] * 4


def test_a_keyword_on_its_own_gets_its_category(model):
    found = answers(model, [word for _, word in starter_keywords()])
    assert sum(answer == label for answer, (label, _) in zip(found, starter_keywords(), strict=True)) > 0.98 * len(
        found
    )
