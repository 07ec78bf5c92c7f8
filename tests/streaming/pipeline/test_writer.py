import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from interests.errors import UserError
from streaming.pipeline.writer import ProfileSettings
from tests.reference import assert_profile, assert_profiles, expected_profiles
from tests.searches import JUNE_2024, UNKNOWN, WORDS, small_model, some_searches


def test_many_users_get_the_plain_result_and_a_replay_changes_no_byte(prefix, six_categories):
    searches = some_searches(random.Random(1), 12_000, users=9000)
    writer = prefix.writer(six_categories)
    tally = prefix.apply(writer, searches)
    stored = prefix.stored()
    assert_profiles(stored, expected_profiles(six_categories, searches))
    assert tally["counted"] + tally["abstained"] == len(searches)
    assert prefix.apply(writer, searches)["noted:replayed_or_erased"] == tally["counted"]
    assert prefix.stored() == stored


def test_a_chunk_with_too_many_distinct_queries_is_counted_in_parts(prefix, six_categories, monkeypatch):
    monkeypatch.setattr("streaming.pipeline.scores.MOST_CELLS", 6 * 200)
    searches = some_searches(random.Random(2), 3000, users=50)
    tally = prefix.apply(prefix.writer(six_categories), searches)
    assert_profiles(prefix.stored(), expected_profiles(six_categories, searches))
    assert tally["counted"] + tally["abstained"] == len(searches)


def test_writers_that_race_on_the_same_users_lose_nothing(prefix, six_categories):
    partitions = [some_searches(random.Random(seed), 1500, users=20) for seed in range(4)]
    writers = [prefix.writer(six_categories) for _ in partitions]

    def work(number):
        for start in range(0, 1500, 50):
            prefix.apply(writers[number], partitions[number][start : start + 50], start, f"source {number}")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    everything = [search for partition in partitions for search in partition]
    assert_profiles(prefix.stored(), expected_profiles(six_categories, everything))


def test_state_stays_right_when_models_add_drop_and_reorder_categories(prefix, six_categories, tmp_path):
    renamed = {"arts": WORDS["体育"], "美食": WORDS["美食"], "zoo": WORDS["萌宠"], "旅游": WORDS["旅游"]}
    expected = None
    for step, model in enumerate([six_categories, small_model(tmp_path, renamed), six_categories]):
        searches = some_searches(random.Random(step), 400, users=200)
        prefix.apply(prefix.writer(model), searches, 400 * step)
        expected = expected_profiles(model, searches, into=expected)
        assert_profiles(prefix.stored(), expected)


def test_an_abstention_writes_nothing_and_a_profile_expires_and_holds_no_query(prefix, six_categories):
    writer = prefix.writer(six_categories, ttl=timedelta(days=2))
    prefix.apply(writer, [("silent", UNKNOWN, JUNE_2024), ("a b\n{c}*", "猫粮", JUNE_2024)])
    assert list(prefix.stored()) == ["a b\n{c}*"]
    assert "猫粮" not in prefix.stored()["a b\n{c}*"].decode()
    assert 47 * 3600 < prefix.redis.ttl(prefix.keys.user("a b\n{c}*")) <= 48 * 3600


def test_settings_shape_the_top_and_the_decay(prefix, six_categories):
    searches = some_searches(random.Random(2), 300, users=1)
    settings = {"half_life": timedelta(hours=9), "top": 2, "min_share": 0.2, "min_confidence": 0}
    prefix.apply(prefix.writer(six_categories, **settings), searches)
    expected = expected_profiles(six_categories, searches, 0, half_life_ms=9 * 3_600_000)
    assert_profile(prefix.stored()["hot"], expected["hot"], top=2, min_share=0.2)
    assert json.loads(prefix.stored()["hot"])["half_life_ms"] == 9 * 3_600_000


@pytest.mark.parametrize("value", ["someone else's", '{"v":2,"searches":1,"updated_at":1,"state":""}'])
def test_a_value_that_is_not_ours_is_refused_and_left_alone(prefix, six_categories, value):
    prefix.redis.set(prefix.keys.user("u"), value)
    with pytest.raises(UserError, match="under this prefix"):
        prefix.apply(prefix.writer(six_categories), [("u", "猫粮", JUNE_2024)])
    assert prefix.redis.get(prefix.keys.user("u")).decode() == value


@pytest.mark.parametrize("settings", [{"half_life": timedelta(0)}, {"top": 0}, {"min_confidence": 80}])
def test_senseless_settings_are_refused(settings):
    with pytest.raises(UserError):
        ProfileSettings(**settings)
