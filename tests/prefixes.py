"""Profiles under a fresh prefix of a real Redis, as fixtures."""

import uuid

import polars as pl
import pytest

from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from interests.profiles.profile import epoch_ms
from streaming.pipeline.settings import ProfileSettings
from streaming.pipeline.writer import ProfileWriter, WriterConfig
from streaming.store.metadata import Metadata
from streaming.store.progress import Progress
from tests.reference import stored_profiles
from tests.searches import small_model


class Prefix:
    """Written with no engine or Kafka."""

    def __init__(self, url, name=None):
        self.url, self.redis, self.keys = url, connect(url), Keys(name or uuid.uuid4().hex)

    def writer(self, model, erased_at=None, **settings):
        settings, metadata = ProfileSettings(**settings), Metadata(self.redis, self.keys)
        metadata.open(settings.half_life_ms, {})
        lists = metadata.category_lists(model.categories, model.excluded)
        places = self.url, None, self.keys, Progress(self.redis, self.keys).settle({}, {})
        return ProfileWriter(WriterConfig(model, lists, settings, *places, erased_at=erased_at or {}))

    def apply(self, writer, searches, first_offset=0, source="one", received=None):
        rows = [(*search, received or epoch_ms(), 0, offset) for offset, search in enumerate(searches, first_offset)]
        frame = pl.DataFrame(rows, ["user", "query", "time", "received", "source", "offset"], orient="row").to_arrow()
        return writer.apply(writer.store.begin(), frame, [source])

    def stored(self):
        return stored_profiles(self.redis, self.keys.prefix)


@pytest.fixture(scope="session")
def new_prefix(redis_server):
    return lambda url=redis_server.url, name=None: Prefix(url, name)


@pytest.fixture
def prefix(new_prefix):
    return new_prefix()


@pytest.fixture(scope="session")
def six_categories(tmp_path_factory):
    return small_model(tmp_path_factory.mktemp("model"))
