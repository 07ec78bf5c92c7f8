import pytest

from interests.catalog import Catalog
from interests.errors import Interrupted, UserError
from tests.reference import WEEK_MS


@pytest.fixture
def catalog(prefix):
    catalog = Catalog(prefix.redis, prefix.keys)
    catalog.open(WEEK_MS, {})
    return catalog


def test_another_half_life_is_refused_with_the_way_out(catalog):
    with pytest.raises(UserError, match=r"--half-life 604800s, or begin anew under another --prefix"):
        catalog.open(WEEK_MS // 7, {})


def test_the_cutoff_rises_with_backfills_but_never_past_a_streamed_search(catalog):
    assert catalog.cutoff_for_backfill(100) == 100
    assert catalog.cutoff_for_backfill(50) == 100
    assert catalog.cutoff_for_stream(300) == 100
    assert catalog.cutoff_for_backfill(900) == 300
    assert catalog.cutoff_for_stream(10) == 300


def test_a_lost_catalog_stops_writers_until_it_is_put_back(prefix, catalog):
    catalog.layouts(("a", "b"), frozenset())
    catalog.cutoff_for_backfill(100)
    catalog.cutoff_for_stream(300)
    copy = catalog.read()
    prefix.redis.delete(prefix.keys.catalog)
    with pytest.raises(Interrupted):
        catalog.cutoff_for_stream(400)
    catalog.open(WEEK_MS, copy)
    assert catalog.read() == copy
