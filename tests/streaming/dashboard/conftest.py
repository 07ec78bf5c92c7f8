import uuid

import msgspec
import pytest
from redis import Redis

from interests.profiles.profile import Interest, Profile, epoch_ms
from interests.profiles.status import Status
from interests.settings import RedisSettings
from streaming.dashboard.app import Dashboard
from streaming.dashboard.command import serving
from tests.models import publish
from tests.pipeline import ROWS


@pytest.fixture
def markup():
    """A user's id, and a category's name."""
    return "<b>a&amp;b</b><img src=x onerror=document.title=1>"


@pytest.fixture
def store(redis_server, markup):
    """A prefix with a heartbeat and one profile."""
    prefix, now = uuid.uuid4().hex, epoch_ms()
    status = Status(at=now, state="running", rate=12, lag=3400, counted=4, categories={"萌宠": 3, markup: 1})
    profile = Profile(1, [Interest(markup, 0.75), Interest("2024", 0.25)], 4, 4.0, now - 60_000, 60_000, "v")
    values = {f"{prefix}:status": status, f"{prefix}:user:{markup}": profile}
    Redis.from_url(redis_server.url).mset({key: msgspec.json.encode(value) for key, value in values.items()})
    return RedisSettings(redis=redis_server.url, prefix=prefix)


@pytest.fixture
def address(store, tmp_path):
    publish(tmp_path / "model", ROWS)
    with serving(Dashboard(store, str(tmp_path / "model"))) as address:
        yield address
