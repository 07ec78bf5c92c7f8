import pytest

from tests.streaming.scenario import QUICK_ON_PYTHON, Scenario


@pytest.fixture(params=QUICK_ON_PYTHON)
def engine(request):
    return request.param


@pytest.fixture
def scenario(tmp_path, kafka, redis_server, engine):
    with Scenario(tmp_path, kafka, redis_server.url, engine=engine) as scenario:
        yield scenario
