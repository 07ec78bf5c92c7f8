import numpy as np
import pyarrow as pa
import pytest

from interests.errors import RetryableError, UserError
from streaming.store.cutoff import HOUR_MS, Cutoff, Hour, StoredCutoff, stray
from streaming.store.metadata import Metadata
from tests.reference import WEEK_MS


@pytest.fixture
def metadata(prefix):
    metadata = Metadata(prefix.redis, prefix.keys)
    metadata.open(WEEK_MS, {})
    return metadata


def stream(stored, *times):
    return stored.claim_for_stream(
        pa.chunked_array([["u"] * len(times)]), np.array(times), 9000 - np.arange(len(times))
    ).tolist()


def test_another_half_life_is_refused_with_the_way_out(metadata):
    with pytest.raises(UserError, match=r"--half-life 604800s, or change it with `interests rebuild`"):
        metadata.check_half_life(WEEK_MS // 7)


def test_the_stream_and_a_backfill_each_see_what_the_other_did_meanwhile(prefix, metadata):
    worker, backfill = StoredCutoff(prefix.redis, prefix.keys), StoredCutoff(prefix.redis, prefix.keys)
    _, token = backfill.streamed()
    assert stream(worker, 300, 400, HOUR_MS) == [False] * 3
    assert not backfill.move(Cutoff(900), token)
    hours, token = backfill.streamed()
    assert hours == [Hour(2, 300, 400, (8999, 400), (9000, 300)), Hour(1, HOUR_MS, HOUR_MS, *[(8998, HOUR_MS)] * 2)]
    assert backfill.move(Cutoff(300, (stray(5000, "u"), stray(6000, "another"))), token)
    assert stream(worker, 299, 300, 5001, 6000) == [True, False, True, False]


def test_lost_metadata_stops_writers_until_it_is_put_back(prefix, metadata):
    stored = StoredCutoff(prefix.redis, prefix.keys)
    metadata.category_lists(("a", "b"), frozenset())
    stored.move(Cutoff(100), b"0")
    copy = metadata.read()
    prefix.redis.delete(prefix.keys.metadata)
    with pytest.raises(RetryableError):
        stream(stored, 400)
    metadata.open(WEEK_MS, copy)
    assert metadata.read() == copy
