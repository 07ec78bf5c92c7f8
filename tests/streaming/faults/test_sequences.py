"""Random sequences of everything that can happen to a prefix, each checked against a calculation search by search.

The commands run in this process on a real broker and Redis, with an engine that reads in the driver's own thread. A
crash is an exception in place of the answer to a random call to Redis. `pytest -m slow` runs 200 sequences.
"""

import copy
import itertools
import random
import time
from contextlib import nullcontext, suppress
from datetime import timedelta

import pytest
from kafka import KafkaProducer
from redis import Redis

from interests.model.versions import ModelFolder
from interests.settings import KafkaSettings, RedisSettings
from streaming.backfill.command import backfill
from streaming.commands.forget import forget
from streaming.commands.stream import stream
from streaming.engines import launch
from streaming.engines.interface import Poll
from streaming.kafka.consumer import open_consumer
from streaming.local.redis_server import RedisServer
from streaming.pipeline.settings import ProfileSettings
from streaming.pipeline.worker import Worker
from streaming.rebuild.command import rebuild
from streaming.settings import StreamSettings
from streaming.store.shards import Shard
from tests.reference import assert_profiles, expected_profiles, without_repeats
from tests.searches import DAY, UNKNOWN, WORDS, as_json, days_ago, small_model
from tests.streaming.scenario import Scenario

USERS = [f"u{number}" for number in range(8)]
QUERIES = ["猫粮", "猫粮 狗粮", "机票", "火锅", "足球", "股票", UNKNOWN]
OTHER_WORDS = {"zoo": WORDS["萌宠"], "美食": WORDS["美食"] + WORDS["旅游"], "arts": WORDS["体育"]}


class Crash(BaseException):
    pass


class InlineEngine:
    def __init__(self, draw):
        self._draw = draw

    def start(self, plan, offsets):
        self._consumer = open_consumer(plan.brokers, {one: offsets[one.source] for one in plan.partitions})
        self._worker = Worker(plan, offsets)

    def poll(self, thorough):
        size, found = self._draw.choice([1, 3, 100]), self._consumer.poll(0.01)
        chunks = [(place, records[at : at + size]) for place, records in found for at in range(0, len(records), size)]
        reports = [self._worker.process([chunk]) for chunk in chunks]
        return Poll(reports, 0, {one.source: end for one, end in self._consumer.positions().items()})

    def stop(self):
        self._consumer.close()
        self._worker.close()


class History:
    """What Redis should hold: each search that was counted, with the model that scored it."""

    def __init__(self, half_life_days=7):
        self.counted, self.half_life_days = [], half_life_days
        self.read, self.previous = [0] * 4, [{} for _ in range(4)]

    def catch_up(self, partitions, model, erased):
        for number, searches in enumerate(partitions):
            self.count(searches[self.read[number] :], model, erased, self.previous[number])
            self.read[number] = len(searches)

    def count(self, searches, model, erased, previous):
        if searches := [search for search in searches if search[2] > erased.get(search[0], 0)]:
            self.counted += [(search, model.version) for search in without_repeats(model, searches, previous)]

    def erase(self, erased):
        self.counted = [one for one in self.counted if one[0][2] > erased.get(one[0][0], 0)]
        for previous, (user, when) in itertools.product(self.previous, erased.items()):
            if user in previous and previous[user][2] <= when:
                del previous[user]


class Sequence:
    def __init__(self, scenario, redis, models, draw, monkeypatch):
        self.scenario, self.redis, self.draw, self.monkeypatch = scenario, redis, draw, monkeypatch
        self.models, self.folder = {model.version: model for model in models}, ModelFolder(scenario.folder / "model")
        for model in models:
            self.folder.publish(model)
        self.model, self.history, self.snapshot = models[-1], History(), None
        self.partitions, self.logs, self.erased = [[] for _ in range(4)], {}, {}
        self.store = RedisSettings(redis=scenario.redis_url, prefix=scenario.name)
        self.kafka = KafkaSettings(kafka=scenario.kafka.address)

    def search(self):
        with KafkaProducer(bootstrap_servers=self.scenario.kafka.address) as producer:
            for _ in range(self.draw.randrange(1, 15)):
                search = self.draw.choice(USERS), self.draw.choice(QUERIES), days_ago(0)
                number = self.draw.randrange(4)
                for _ in range(self.draw.choice([1, 1, 3])):
                    producer.send(self.scenario.name, as_json(search), partition=number)
                    self.partitions[number].append(search)

    def stream(self):
        self.through_crashes(lambda: stream(self.settings(), until_caught_up=True))
        self.history.erase(self.erased)
        self.history.catch_up(self.partitions, self.model, self.erased)
        self.check()

    def save(self):
        self.redis.save()
        self.snapshot = copy.deepcopy(self.history)

    def roll_back(self):
        if self.snapshot and self.draw.random() < 0.7:
            self.redis.execute_command("DEBUG", "RELOAD", "NOSAVE")
            self.history = copy.deepcopy(self.snapshot)
        else:
            self.redis.flushall()
            self.history = History(self.history.half_life_days)
        self.stream()

    def erase(self):
        user = self.draw.choice(USERS)
        time.sleep(0.002)
        forget(user, topic=(self.scenario.name,), store=self.store, kafka=self.kafka)
        self.erased[user] = days_ago(0)
        time.sleep(0.002)
        self.history.erase(self.erased)

    def change_model(self):
        self.model = self.draw.choice(list(self.models.values()))
        self.folder.use(self.model.version)

    def backfill(self):
        start = days_ago(60 - 2 * len(self.logs))
        searches = [(self.draw.choice(USERS), self.draw.choice(QUERIES), start + n * 100_000) for n in range(25)]
        file = str(self.scenario.log_file(f"{len(self.logs)}.csv", searches))
        self.logs[file] = searches
        places = {"topic": (self.scenario.name,), "store": self.store, "connection": self.kafka}
        profiles, model = self.settings().profile_settings, self.settings().model
        self.through_crashes(lambda: backfill(file, model=model, profiles=profiles, **places))
        self.history.count(searches, self.model, self.erased, {})
        self.check()

    def rebuild(self):
        self.history = History(self.draw.choice([1, 7, 30]))
        self.through_crashes(lambda: rebuild(*self.logs, settings=self.settings()))
        self.history.count(list(itertools.chain(*self.logs.values())), self.model, self.erased, {})
        self.history.catch_up(self.partitions, self.model, self.erased)
        self.check()

    def settings(self):
        return StreamSettings(
            model=str(self.scenario.folder / "model"),
            checkpoint=str(self.scenario.folder / "checkpoint"),
            topic=(self.scenario.name,),
            engine="python",
            metrics="off",
            kafka_settings=self.kafka,
            redis_settings=self.store,
            profile_settings=ProfileSettings(half_life=timedelta(days=self.history.half_life_days)),
        )

    def through_crashes(self, command):
        pipelined = Shard.pipelined
        for _ in range(self.draw.choice([0, 0, 1, 2])):
            calls, fatal = itertools.count(), self.draw.randrange(40)

            def crashing(shard, commands, calls=calls, fatal=fatal):
                answers = pipelined(shard, commands)
                if next(calls) >= fatal:
                    raise Crash
                return answers

            with self.monkeypatch.context() as patch, suppress(Crash):
                patch.setattr(Shard, "pipelined", crashing)
                patch.setattr("streaming.rebuild.command._clean_up", lambda *_: None)  # A killed one does not.
                command()
        command()

    def check(self):
        expected, half_life_ms = expected_profiles(self.model, []), self.history.half_life_days * DAY
        for version, model in self.models.items():
            searches = [search for search, scored_by in self.history.counted if scored_by == version]
            expected_profiles(model, searches, half_life_ms=half_life_ms, into=expected)
        assert_profiles(self.scenario.stored(), expected)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequences")
    with RedisServer(folder, "--enable-debug-command", "yes") as server:
        yield server, [small_model(folder / "one"), small_model(folder / "other", OTHER_WORDS)]


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(n, marks=pytest.mark.slow) for n in range(5, 200))])
def test_every_profile_is_the_plain_calculation_after_each_step(shared, kafka, tmp_path, monkeypatch, seed):
    (server, models), draw = shared, random.Random(seed)
    monkeypatch.setattr(launch, "prepare", lambda *_: None)
    monkeypatch.setattr(launch, "open_engine", lambda *_: nullcontext(InlineEngine(random.Random(seed))))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    with Scenario(tmp_path, kafka, server.url) as scenario, Redis(port=server.port) as redis:
        redis.flushall()
        sequence = Sequence(scenario, redis, models, draw, monkeypatch)
        steps = ["search"] * 3 + ["stream"] * 2 + ["save", "roll_back", "erase", "change_model", "backfill", "rebuild"]
        for step in ["search", *draw.choices(steps, k=12), "stream"]:
            print(step)
            getattr(sequence, step)()
