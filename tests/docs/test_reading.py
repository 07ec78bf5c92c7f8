import json
import re
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from redis import Redis

from streaming.pipeline.merge import Searches, merge
from streaming.pipeline.state import LastOffsets, Profiles

PAGE = (Path(__file__).parents[2] / "docs" / "reading.md").read_text(encoding="utf-8")
PROFILE = re.search(r'^\{"v".*', PAGE, re.MULTILINE)[0]


def test_the_profile_worked_by_hand_is_what_the_job_computes():
    rows = re.findall(r"^\| (\d+) January \| (\S+) \| (\S+) \|", PAGE, re.MULTILINE)
    times = np.array([int(datetime(2026, 1, int(day), tzinfo=UTC).timestamp() * 1000) for day, *_ in rows])
    probabilities, stated = np.array([row[1:] for row in rows], float), json.loads(PROFILE)
    zeros, each = np.zeros(len(rows), int), np.arange(len(rows))
    nobody = Profiles(*np.zeros((4, 1), int), np.zeros((1, 2)), LastOffsets(*np.zeros((3, 0), int)))

    searches = Searches(row=zeros, query=each, time=times, source=zeros, offset=each)
    profile, _ = merge(nobody, searches, probabilities, np.array([1]), stated["half_life_ms"])
    assert (profile.searches[0], profile.updated_at[0]) == (stated["searches"], stated["updated_at"])
    assert profile.mass[0] == pytest.approx([interest["score"] * stated["weight"] for interest in stated["top"]])


def test_the_python_examples_print_a_fresh_profile(redis_server, capsys):
    fresh = json.loads(PROFILE) | {"weight": 3.0, "updated_at": int(datetime.now().timestamp() * 1000)}
    client = Redis.from_url(redis_server.url)
    client.set("interests:user:u1", json.dumps(fresh))
    for example in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(example.replace("redis://localhost:6379", redis_server.url), {})
    client.delete("interests:user:u1")
    first, second = capsys.readouterr().out.splitlines()
    assert first == "萌宠 0.6" and "旅游" in second
