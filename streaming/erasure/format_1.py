"""Format 1 kept one erasure log for each prefix. This finds the searches that each such log belongs to."""

import logging
from contextlib import suppress

from kafka.errors import GroupAuthorizationFailedError

from streaming.erasure.log import ErasureLog
from streaming.erasure.prefixes import FORMAT_1_LOG, Prefix, section
from streaming.kafka.brokers import Brokers

SUFFIX = "-erasures"
log = logging.getLogger(__name__)


def logs_of(topics: set[str], ours: Prefix, others: list[Prefix], brokers: Brokers) -> dict[str, set[str]]:
    """Each log of format 1 that holds erasures for any of these search topics, and for which."""
    found = {}
    for name in brokers.topic_names():
        if name.endswith(SUFFIX) and name not in topics:
            read = _by_redis(name, [ours, *others]) or _by_group(name, brokers)
            if not read and name == ours.format_1_log:
                read = topics
            if not read:
                log.warning(
                    "Nothing says which searches the erasures in %r belong to. If they are for %s, start the stream "
                    "once under their own prefix, which carries them over.",
                    name,
                    ", ".join(sorted(topics)),
                )
            if read & topics:
                found[name] = read & topics
    return found


def losses(prefixes: list[Prefix], brokers: Brokers) -> list[str]:
    """What is wrong with the logs of those prefixes that are still of format 1."""
    found = []
    for prefix in prefixes:
        if applied := prefix.format_1_offsets.get(prefix.format_1_log):
            old = ErasureLog.find(brokers, prefix.format_1_log)
            if not old or old.truncated or max(brokers.latest(old.partitions).values()) < applied:
                found.append(f"{prefix.format_1_log!r} is missing or has lost records")
    return found


def _by_redis(name: str, prefixes: list[Prefix]) -> set[str]:
    topics: set[str] = set()
    for prefix in prefixes:
        if prefix.format_1_log == name and prefix.format_1_offsets:
            topics |= prefix.topics
        topics.update(section(prefix.fields, FORMAT_1_LOG).get(name, "").split())
    return topics


def _by_group(name: str, brokers: Brokers) -> set[str]:
    """By default, a stream mirrors its offsets to the consumer group that is named as its prefix."""
    prefix, topics = name.removesuffix(SUFFIX), set()
    for group in {prefix, prefix.replace(".", ":")}:
        with suppress(GroupAuthorizationFailedError):
            topics |= brokers.group_topics(group)
    return topics
