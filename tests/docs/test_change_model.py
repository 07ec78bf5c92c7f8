import json
import os
import re
import sys

from redis import Redis

from tests.docs.test_own_model import blocks
from tests.pipeline import succeeds


def test_both_languages_give_the_same_commands():
    assert blocks("change-model.zh.md", "sh") == blocks("change-model.md", "sh")


def test_the_guide_s_commands_do_what_it_says(tmp_path, kafka, redis_server):
    name = "change-model"
    kafka.create_topic(name)
    places = {"KAFKA": kafka.address, "TOPIC": name, "REDIS": redis_server.url, "PREFIX": name}
    environment = os.environ | {f"INTERESTS_{setting}": value for setting, value in places.items()}
    environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    shown = succeeds("sh", "-ec", "".join(blocks("change-model.md", "sh")), cwd=tmp_path, env=environment)
    assert re.findall(r"^u1  (\S+) .*searches: (\d)", shown, re.MULTILINE) == [("旅游", "3"), ("萌宠", "3")]
    assert json.loads(Redis(port=redis_server.port).get(f"{name}:user:u1"))["half_life_ms"] == 3 * 86_400_000
