import pytest

from tests.streaming.scenario import Scenario


@pytest.fixture
def scenario(tmp_path, kafka, redis_server):
    with Scenario(tmp_path, kafka, redis_server.url) as scenario:
        yield scenario
