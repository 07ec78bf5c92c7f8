import json
import secrets
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaAdminClient

from interests.client import Client
from interests.errors import UserError
from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from interests.settings import KafkaSettings
from streaming.erasure.erasures import Erasures
from streaming.erasure.log import SUFFIX, Erasure, ErasureLog
from streaming.kafka.brokers import Brokers
from streaming.local.redis_server import RedisServer
from streaming.store.metadata import Metadata
from streaming.store.progress import Progress
from tests.streaming.scenario import eventually

SAMPLES = json.loads((Path(__file__).parents[2] / "formats/v2/erasure_logs.json").read_text())
SAMPLE_TIMES = {"u1": 1798761600000, "用户:2": 1798761601000}


class World:
    """An empty Redis, and names of its own in Kafka."""

    def __init__(self, url, brokers, admin):
        self.url, self.redis, self.brokers, self.admin = url, connect(url), brokers, admin
        self.redis.flushall()
        self.id, self.checkpoints = secrets.token_hex(4), {}

    def topic(self, name):
        self.brokers.create(self.id + name, {})
        return self.id + name

    def open(self, prefix, *topics, kafka=True, **options):
        keys = Keys(self.id + prefix)
        Metadata(self.redis, keys).put("settings", "{}")
        checkpoint = self.checkpoints.setdefault(prefix, {})
        erasures = Erasures.open(self.redis, keys, self.brokers if kafka else None, topics, checkpoint, **options)
        checkpoint |= Metadata(self.redis, keys).read()
        return erasures

    def erased(self, *arguments, **options):
        return set(self.open(*arguments, **options).times())

    def forget(self, prefix, *users):
        with Client(self.url, self.id + prefix) as client:
            client.forget(users)

    def delete(self, topic):
        self.admin.delete_topics([topic])
        assert any(not ErasureLog.find(self.brokers, topic) for _ in range(5_000))

    def format_1(self, prefix, topic, applied=2):
        """Leaves what a stream of format 1 did, after two erasures."""
        keys, name = Keys(self.id + prefix), f"{self.id}{prefix.replace(':', '.')}-erasures"
        self.brokers.create(name, {"cleanup.policy": "compact"})
        self.brokers.write(name, [{k: text.encode() for k, text in record.items()} for record in SAMPLES["format 1"]])
        [searches], [log] = self.brokers.partitions([topic]), self.brokers.partitions([name])
        Metadata(self.redis, keys).put("settings", "{}")
        Progress(self.redis, keys).settle({searches.source: 0, log.source: applied}, {})
        return name


@pytest.fixture(scope="module")
def own_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def world(kafka, own_redis):
    with closing(Brokers(KafkaSettings(kafka=kafka.address))) as brokers, brokers.client(KafkaAdminClient) as admin:
        yield World(own_redis.url, brokers, admin)


def test_an_erasure_holds_for_every_prefix_on_its_topics_and_for_no_other(world):
    a, b, c = map(world.topic, "abc")
    first, neighbour = world.open("x:y", a, b), world.open("wide", b, c)
    world.forget("x:y", "u1")
    assert set(first.refresh()) == set(neighbour.refresh()) == {"u1"} and not first.refresh()
    world.redis.flushall()
    assert world.erased("new", a) == world.erased("wide", b, c) == world.erased("x:y", c) == {"u1"}
    assert world.erased("x.y", c) == set()


def test_an_erasure_still_queued_under_a_stopped_prefix_reaches_a_new_one_before_or_after_it_starts(world):
    a, b = map(world.topic, "ab")
    world.open("old", a)
    world.forget("old", "before")
    new, other = world.open("new", a), world.open("other", b)
    world.forget("old", "after")
    assert set(new.refresh()) == {"after"} and not other.refresh()
    world.redis.flushall()
    assert world.erased("third", a) == {"before", "after"}


@pytest.mark.parametrize("streamed", [True, False])
def test_a_backfill_under_a_new_prefix_knows_the_erasures_with_no_kafka_and_no_topic(world, streamed):
    old = world.open("old", world.topic("a")) if streamed else world.open("old", kafka=False)
    world.forget("old", "u1")
    old.refresh()
    assert world.erased("new", kafka=False) == {"u1"}
    assert world.erased("new", world.topic("b")) == set()


def test_a_backfill_that_could_belong_to_several_topics_must_say_which(world):
    a, b = map(world.topic, "ab")
    world.open("one", a), world.open("two", b)
    assert world.erased("new", kafka=False) == set()
    world.forget("one", "u1")
    with pytest.raises(UserError, match="--topic"):
        world.open("new", kafka=False)
    assert world.erased("new", a, kafka=False) == {"u1"} and world.erased("newer", b, kafka=False) == set()


@pytest.mark.parametrize("loss", ["deleted", "expired"])
@pytest.mark.parametrize("redis_too", [False, True])
def test_a_log_that_lost_records_is_refilled_from_redis_or_else_refused(world, loss, redis_too):
    a = world.topic("a")
    world.brokers.create(a + SUFFIX, {"cleanup.policy": "compact,delete", "retention.ms": "-1"})
    world.forget("p", "u1")
    [partition] = world.open("p", a).partitions
    world.delete(a + SUFFIX) if loss == "deleted" else world.admin.delete_records({partition.address: 1})
    if not redis_too:
        world.open("p", a)
    world.redis.flushall()
    world.forget("p", "later")
    if redis_too:
        for _ in range(2):
            with pytest.raises(UserError, match=r"both lack 1 .*--accept-loss"):
                world.open("p", a)
        world.open("p", a, accept_loss=True)
    assert world.erased("p", a) == ({"later"} if redis_too else {"u1", "later"})


def test_a_log_that_would_expire_is_made_compacted(world):
    a = world.topic("a")
    world.brokers.create(a + SUFFIX, {"retention.ms": "60000"})
    world.open("p", a)
    assert world.brokers.configs(a + SUFFIX)["cleanup.policy"] == "compact"


@pytest.mark.parametrize(("first", "redis_kept"), [("o:ld", True), ("o:ld", False), ("new", True), ("new", False)])
def test_erasures_of_format_1_carry_over_whichever_prefix_starts_first(world, first, redis_kept):
    a, b = map(world.topic, "ab")
    old_log = world.format_1("o:ld", a)
    if not redis_kept:
        world.redis.flushall()
    if first == "new" and not redis_kept:
        eventually(lambda: not world.brokers.mirror(f"{world.id}o:ld", {world.brokers.partitions([a])[0]: 0}))
    assert world.erased("unrelated", b) == set()
    assert world.open(first, a).times() == SAMPLE_TIMES
    world.delete(old_log)
    world.redis.flushall()
    assert world.open("third", a).times() == SAMPLE_TIMES


@pytest.mark.parametrize("prefix", ["old", "new"])
def test_a_log_of_format_1_that_is_missing_is_refused(world, prefix):
    a = world.topic("a")
    world.delete(world.format_1("old", a))
    with pytest.raises(UserError, match="old-erasures' is missing"):
        world.open(prefix, a)


def test_a_backfill_beside_a_prefix_of_format_1_needs_kafka_even_if_its_stream_saw_no_erasure(world):
    world.format_1("old", world.topic("a"), applied=0)
    with pytest.raises(UserError, match="Pass --kafka"):
        world.open("new", kafka=False)
    assert world.open("new").times() == SAMPLE_TIMES


def test_the_log_is_written_as_its_sample_shows_and_a_foreign_record_is_skipped(world):
    log = ErasureLog.create(world.brokers, world.topic("a"))
    log.append(Erasure(time, user) for user, time in SAMPLE_TIMES.items())
    written = world.brokers.read(log.partitions[0], 0, 2)
    assert [{"key": one.key.decode(), "value": one.value.decode()} for one in written] == SAMPLES["format 2"]
    world.brokers.write(log.name, [{"key": b"u3", "value": value} for value in (None, b"text", b"{}")])
    assert {erasure.user: erasure.time for *_, erasure in log.read()} == SAMPLE_TIMES
