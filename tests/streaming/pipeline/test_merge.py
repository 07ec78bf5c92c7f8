from datetime import timedelta
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from interests.profiles.profile import tombstone
from streaming.pipeline.merge import Searches, merge
from streaming.pipeline.state import Codec
from streaming.store.category_lists import CategoryLists
from streaming.store.transaction import VERSION_BYTES
from tests.reference import WEEK_MS, assert_profile, expected_profiles
from tests.searches import JUNE_2024, WORDS

QUERIES = [terms[0] for terms in WORDS.values()] + ["猫粮 机票", "火锅 足球 股票"]
SOURCES = np.array([3, 2**47 + 1, 2**48 - 1])
FIRST_OFFSETS = [0, 2**32 - 2, 2**47]


def codec(categories):
    return Codec(CategoryLists.for_model([], categories, frozenset()), WEEK_MS, "m", top=5, min_share=0.01)


def add(codec, values, rows, probabilities):
    """`rows` holds (user, query, time, source, offset), all numbers."""
    searches = Searches(*np.array(sorted(rows, key=lambda row: row[0]), np.int64).reshape(-1, 5).T)
    profiles, gained = merge(codec.decode(values), searches, probabilities, SOURCES, WEEK_MS)
    return [
        new if more else old
        for old, new, more in zip(values, codec.encode(profiles, np.arange(len(values))), gained, strict=True)
    ]


def test_a_profile_worked_by_hand():
    # A week apart: the older search is worth half. Pets: .5 * .8 + .2 = .6. Travel: .5 * .2 + .8 = .9.
    rows = [(0, 0, JUNE_2024, 0, 0), (0, 1, JUNE_2024 + WEEK_MS, 0, 1)]
    [value] = add(codec(["pets", "travel"]), [None], rows, np.array([[0.8, 0.2], [0.2, 0.8]]))
    assert value.decode().startswith(
        '{"v":1,"top":[{"category":"travel","score":0.6},{"category":"pets","score":0.4}],"searches":2,"weight":1.5,'
        f'"updated_at":{JUNE_2024 + WEEK_MS},"half_life_ms":604800000,"model":"m","state":"'
    )


def test_a_tombstone_refuses_searches_up_to_its_time_for_ever():
    two = codec(["a", 'b"\\'])
    values = [tombstone(JUNE_2024)]
    for offset, time in enumerate([JUNE_2024, JUNE_2024 + 1, JUNE_2024 - 1]):
        values = add(two, values, [(0, 0, time, 0, offset)], np.array([[0.0, 1.0]]))
    assert_profile(values[0], {"searches": 1, "updated_at": JUNE_2024 + 1, "mass": {'b"\\': 1}})


@pytest.mark.parametrize("categories", [2, 3, 4])
def test_a_values_ending_changes_with_every_write_at_any_width(categories):
    some = codec([str(n) for n in range(categories)])
    values, versions = [None], set()
    for offset in range(300):
        values = add(some, values, [(0, 0, JUNE_2024, 0, offset)], np.full((1, categories), 1 / categories))
        versions.add(values[0][-VERSION_BYTES:])
    assert len(versions) == 300


one_search = st.tuples(
    st.integers(0, 3), st.integers(0, len(QUERIES) - 1), st.integers(0, timedelta(days=9000) // timedelta(seconds=1))
)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.lists(st.lists(one_search, max_size=10), min_size=3, max_size=3), st.randoms(), st.sampled_from([1, 1000]))
def test_any_batching_interleaving_and_replay_gives_the_plain_result(six_categories, partitions, random, scale):
    model = six_categories
    order = np.argsort(model.categories)
    probabilities = model.score(QUERIES, 0).probabilities[:, order].astype(float)
    logs = [
        [
            (user, query, JUNE_2024 + age * scale, source, FIRST_OFFSETS[source] + n)
            for n, (user, query, age) in enumerate(log)
        ]
        for source, log in enumerate(partitions)
    ]
    cuts = [sorted([0, len(log), *random.choices(range(len(log) + 1), k=2)]) for log in logs]
    # Each chunk may begin again from any earlier point of its partition.
    chunks = [[log[random.randint(0, a) : b] for a, b in pairwise(cut)] for log, cut in zip(logs, cuts, strict=True)]
    six, values = codec(model.categories), [None] * 4
    while waiting := [queue for queue in chunks if queue]:
        taken = random.sample(waiting, random.randint(1, len(waiting)))
        values = add(six, values, [row for queue in taken for row in queue.pop(0)], probabilities)

    expected = expected_profiles(model, [(row[0], QUERIES[row[1]], row[2]) for log in logs for row in log], 0)
    assert [user for user, value in enumerate(values) if value] == sorted(expected)
    for user, profile in expected.items():
        assert_profile(values[user], profile)
