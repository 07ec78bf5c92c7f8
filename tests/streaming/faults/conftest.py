from contextlib import closing, contextmanager

import pytest
from redis import Redis

from streaming.local.redis_server import RedisServer
from tests.streaming.faults.wire import Wire
from tests.streaming.scenario import Scenario


@contextmanager
def wired(folder, kafka):
    """A scenario with a Redis of its own, which the job reaches through a `Wire`."""
    with (
        RedisServer(folder / "redis", "--enable-debug-command", "yes") as server,
        closing(Wire(server.port)) as wire,
        Scenario(folder, kafka, server.url, wire.url) as scenario,
    ):
        scenario.server, scenario.wire, scenario.redis = server, wire, Redis(port=server.port)
        yield scenario


@pytest.fixture
def own(tmp_path, kafka):
    """With no job yet."""
    with wired(tmp_path, kafka) as scenario:
        yield scenario


@pytest.fixture(scope="module")
def live(tmp_path_factory, kafka):
    """One job that has to live through all of a module's faults, in any order."""
    with wired(tmp_path_factory.mktemp("live"), kafka) as scenario:
        scenario.produce()
        scenario.job = scenario.start()
        scenario.check()
        yield scenario
