import uuid

import polars as pl
import pytest

from interests.catalog import Catalog
from interests.connection import connect
from interests.keys import Keys
from interests.markers import Markers
from interests.profiler import Profiler, ProfileSettings, Recipe
from interests.store import Write
from tests.reference import stored_profiles
from tests.searches import small_model


class Prefix:
    """Profiles under a fresh prefix of a real Redis, written with no Spark or Kafka."""

    def __init__(self, url):
        self.url, self.redis, self.keys = url, connect(url), Keys(uuid.uuid4().hex)

    def profiler(self, model, **settings):
        layouts = Catalog(self.redis, self.keys).layouts(model.categories, model.excluded)
        markers = Markers(self.redis, self.keys).settle({}, {})
        return Profiler(Recipe(model, layouts, ProfileSettings(**settings), self.url, None, self.keys, markers))

    def apply(self, profiler, searches, first_offset=0, source="one"):
        rows = [(*search, 0, offset) for offset, search in enumerate(searches, first_offset)]
        frame = pl.DataFrame(rows, ["user", "query", "time", "source", "offset"], orient="row").to_arrow()
        return profiler.apply(Write(profiler.store), frame, [source])

    def stored(self):
        return stored_profiles(self.redis, self.keys.prefix)


@pytest.fixture(scope="session")
def new_prefix(redis_server):
    return lambda url=redis_server.url: Prefix(url)


@pytest.fixture
def prefix(new_prefix):
    return new_prefix()


@pytest.fixture(scope="session")
def six_categories(tmp_path_factory):
    return small_model(tmp_path_factory.mktemp("model"))
