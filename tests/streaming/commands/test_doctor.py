import re

from redis import Redis

from streaming.local.redis_server import RedisServer
from streaming.local.server import free_port
from tests.models import publish
from tests.pipeline import ROWS
from tests.topics import topic_of


def findings(done):
    found = re.findall(r"^(ok|FAIL|skip) +(\w+) +(.*(?:\n .*)*)", done.stdout, re.MULTILINE)
    return {name: (outcome, text) for outcome, name, text in found}


def test_a_sound_setup_passes_every_check(run, kafka, redis_server, tmp_path):
    publish(tmp_path, ROWS)
    kafka.create_topic("sound")
    done = run("doctor", "--model", tmp_path, "--kafka", kafka.address, "--topic", "sound", "--redis", redis_server.url)
    outcomes = {name: outcome for name, (outcome, _) in findings(done).items()}
    assert outcomes == dict.fromkeys(["Spark", "Java", "connector", "Kafka", "topic", "events", "Redis", "model"], "ok")
    assert done.returncode == 0


def test_each_fault_is_reported_with_its_remedy_and_no_password(run, kafka, tmp_path):
    with RedisServer(tmp_path, "--requirepass", "hunter2") as server:
        url = f"redis://:hunter2@{server.address}"
        Redis.from_url(url).config_set("maxmemory-policy", "allkeys-lru")
        done = run("doctor", "--model", tmp_path, "--kafka", kafka.address, "--topic", "absent", "--redis", url)
    failures = {name: text for name, (outcome, text) in findings(done).items() if outcome == "FAIL"}
    assert failures.keys() == {"topic", "Redis", "model"}
    assert "--create" in failures["topic"] and "noeviction" in failures["Redis"] and "train" in failures["model"]
    assert done.returncode == 1 and "hunter2" not in done.stdout + done.stderr


def test_stopped_servers_fail_their_checks_and_the_rest_still_run(run):
    nobody = f"127.0.0.1:{free_port()}"
    found = findings(run("doctor", "--kafka", nobody, "--redis", f"redis://{nobody}"))
    assert [found[name][0] for name in ("Java", "Kafka", "topic", "Redis")] == ["ok", "FAIL", "skip", "FAIL"]
    assert "--kafka" in found["Kafka"][1] and "--redis" in found["Redis"][1]


def test_settings_that_do_not_fit_the_topic_fail_and_the_python_engine_needs_no_spark(run, kafka, redis_server):
    topic = topic_of(kafka, [b'{"uid": 1, "query": "cat"}'])
    places = "--kafka", kafka.address, "--topic", topic, "--redis", redis_server.url
    found = findings(run("doctor", *places, "--engine", "python"))
    assert found["events"][0] == "FAIL" and "--user-field uid" in found["events"][1]
    assert not found.keys() & {"Spark", "Java", "connector"}
