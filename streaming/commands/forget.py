"""`interests forget`."""

import logging
from contextlib import closing, suppress

from redis.exceptions import OutOfMemoryError

from interests.client import Client
from interests.errors import UserError
from interests.flags import Flags
from interests.profiles.connection import connect, explained
from interests.profiles.keys import Keys
from interests.settings import KafkaSettings, RedisSettings
from streaming.erasure.log import ErasureLog
from streaming.erasure.prefixes import DEFAULT_TOPIC, Prefix, brokers_for
from streaming.kafka.brokers import Brokers

log = logging.getLogger(__name__)


def forget(
    *users: str,
    topic: tuple[str, ...] = (DEFAULT_TOPIC,),
    store: Flags[RedisSettings] = RedisSettings(),
    kafka: Flags[KafkaSettings] = KafkaSettings(),
) -> None:
    """Erase users' profiles, and record that in Kafka: the one that the stream last used, unless --kafka names one.

    Parameters
    ----------
    users
        User ids.
    topic
        The topic of searches, if no stream has run under this prefix.
    """
    if not (ids := list(dict.fromkeys(users))):
        raise UserError("Name at least one user.")
    with explained(store.redis), connect(store.redis, store.password) as redis:
        prefix = Prefix(redis, store.prefix)
        # Their streams would follow the log within a second, but they may be stopped, or have none.
        related = [other for other in prefix.related() if other.topics <= prefix.assumed_topics]
        unknown = set(ids)
        for each in (*related, prefix):
            with Client(store.redis, each.name, store.password) as client:
                unknown &= set(client.forget(ids))
        print(f"Erased: {len(ids)}")
        if unknown:
            print(f"Had no profile: {', '.join(user for user in ids if user in unknown)}")

        if not (brokers := brokers_for(redis, Keys(store.prefix), kafka)):
            log.info("No stream has run under this prefix. The first one will record the erasure in Kafka.")
            return
        try:
            with closing(brokers), brokers.explained():
                _record(prefix, brokers, {name.strip() for value in topic for name in value.split(",")})
        except UserError as error:
            if prefix.queued():  # Otherwise the running stream has recorded them meanwhile.
                raise UserError(
                    f"Erased in Redis, but not yet recorded outside it: run this again, or start the stream. {error}"
                ) from error


def _record(prefix: Prefix, brokers: Brokers, named_topics: set[str]) -> None:
    if not prefix.topics:
        brokers.partitions(named_topics)  # A log for a topic that does not exist would protect nobody.
    queued = sorted(prefix.queued())
    for topic in prefix.topics or named_topics:
        ErasureLog.create(brokers, topic).append(queued)
    # Whatever stays in the queue, the stream records again, which does no harm.
    if prefix.upgraded:
        with suppress(OutOfMemoryError):
            for topic in prefix.topics:
                prefix.add_to_copy(topic, queued)
            prefix.dequeue(queued)
