import json
import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from redis import Redis

from tests.streaming.pipeline.test_merge import adder

PAGE = (Path(__file__).parents[2] / "docs" / "reading.md").read_text(encoding="utf-8")
PROFILE = re.search(r'^\{"v".*', PAGE, re.MULTILINE)[0]


def test_the_profile_worked_by_hand_is_what_the_job_computes():
    rows = re.findall(r"^\| (\d+) January \| (\S+) \| (\S+) \|", PAGE, re.MULTILINE)
    times = np.array([int(datetime(2026, 1, int(day), tzinfo=UTC).timestamp() * 1000) for day, *_ in rows])
    probabilities, stated = np.array([row[1:] for row in rows], float), json.loads(PROFILE)
    searches = [(0, number, time, 0, number) for number, time in enumerate(times)]
    [value] = adder(["旅游", "萌宠"], probabilities[:, ::-1])([None], searches)
    assert json.loads(value) | {"model": "…", "state": "…"} == stated


def test_the_python_examples_print_a_fresh_profile(redis_server, capsys):
    fresh = json.loads(PROFILE) | {"weight": 3.0, "updated_at": int(datetime.now().timestamp() * 1000)}
    client = Redis.from_url(redis_server.url)
    client.set("interests:user:u1", json.dumps(fresh))
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example.replace("redis://localhost:6379", redis_server.url), {})
    client.delete("interests:user:u1")
    first, second = capsys.readouterr().out.splitlines()
    assert first == "萌宠 0.6" and "旅游" in second
