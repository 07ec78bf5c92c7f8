import pytest

from interests.errors import RetryableError, UserError
from streaming.store.metadata import Metadata
from tests.reference import WEEK_MS


@pytest.fixture
def metadata(prefix):
    metadata = Metadata(prefix.redis, prefix.keys)
    metadata.open(WEEK_MS, {})
    return metadata


def test_another_half_life_is_refused_with_the_way_out(metadata):
    with pytest.raises(UserError, match=r"--half-life 604800s, or begin anew under another --prefix"):
        metadata.open(WEEK_MS // 7, {})


def test_the_cutoff_rises_with_backfills_but_never_past_a_streamed_search(metadata):
    assert metadata.cutoff_for_backfill(100) == 100
    assert metadata.cutoff_for_backfill(50) == 100
    assert metadata.cutoff_for_stream(300) == 100
    assert metadata.cutoff_for_backfill(900) == 300
    assert metadata.cutoff_for_stream(10) == 300


def test_a_lost_catalog_stops_writers_until_it_is_put_back(prefix, metadata):
    metadata.category_lists(("a", "b"), frozenset())
    metadata.cutoff_for_backfill(100)
    metadata.cutoff_for_stream(300)
    copy = metadata.read()
    prefix.redis.delete(prefix.keys.metadata)
    with pytest.raises(RetryableError):
        metadata.cutoff_for_stream(400)
    metadata.open(WEEK_MS, copy)
    assert metadata.read() == copy
