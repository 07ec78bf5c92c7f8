"""`interests forget`."""

import logging
from contextlib import closing

from interests.client import Client
from interests.errors import UserError
from interests.flags import Flags
from interests.profiles.connection import connect, explained
from interests.profiles.keys import Keys
from interests.settings import KafkaSettings, RedisSettings
from streaming.driver.erasures import Erasures, brokers_for

log = logging.getLogger(__name__)


def forget(
    *users: str, store: Flags[RedisSettings] = RedisSettings(), kafka: Flags[KafkaSettings] = KafkaSettings()
) -> None:
    """Erase users' profiles, and record that in Kafka: the one that the stream last used, unless --kafka names one.

    Parameters
    ----------
    users
        User ids.
    """
    if not users:
        raise UserError("Name at least one user.")
    keys = Keys(store.prefix)
    with explained(store.redis), connect(store.redis, store.password) as redis:
        with Client(store.redis, store.prefix, store.password) as client:
            client.forget(users)
        print(f"Erased: {len(set(users))}")
        if not (brokers := brokers_for(redis, keys, kafka)):
            log.info("No stream has run under this prefix. The first one will record the erasure in Kafka.")
            return
        erasures = Erasures(redis, keys, brokers)
        try:
            with closing(brokers), brokers.explained():
                erasures.create_topic()
                erasures.record()
        except UserError as error:
            if erasures.waiting():  # Otherwise the running stream has recorded them meanwhile.
                raise UserError(
                    f"Erased in Redis, but not yet recorded outside it: run this again, or start the stream. {error}"
                ) from error
