"""Profiles under a fresh prefix of a real Redis, as fixtures."""

import uuid

import polars as pl
import pytest

from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from streaming.pipeline.writer import ProfileSettings, ProfileWriter, WriterConfig
from streaming.store.metadata import Metadata
from streaming.store.progress import Progress
from streaming.store.transaction import Transaction
from tests.reference import stored_profiles
from tests.searches import small_model


class Prefix:
    """Profiles under a fresh prefix of a real Redis, written with no Spark or Kafka."""

    def __init__(self, url):
        self.url, self.redis, self.keys = url, connect(url), Keys(uuid.uuid4().hex)

    def writer(self, model, **settings):
        lists = Metadata(self.redis, self.keys).category_lists(model.categories, model.excluded)
        progress_keys = Progress(self.redis, self.keys).settle({}, {})
        return ProfileWriter(
            WriterConfig(model, lists, ProfileSettings(**settings), self.url, None, self.keys, progress_keys)
        )

    def apply(self, writer, searches, first_offset=0, source="one"):
        rows = [(*search, 0, offset) for offset, search in enumerate(searches, first_offset)]
        frame = pl.DataFrame(rows, ["user", "query", "time", "source", "offset"], orient="row").to_arrow()
        return writer.apply(Transaction(writer.store), frame, [source])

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
