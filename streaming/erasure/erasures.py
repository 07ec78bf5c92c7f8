"""Every erasure that holds for one prefix.

An erasure belongs to a search topic. A topic's erasures are a set that only grows, kept twice: in its log in Kafka, and
in Redis under each prefix that reads it. Each copy fills the other's gaps, and a count in the checkpoint shows when
both have lost something.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, Self

from interests.errors import UserError
from interests.profiles.keys import Keys
from streaming.erasure import format_1
from streaming.erasure.log import SUFFIX, Erasure, ErasureLog
from streaming.erasure.prefixes import (
    AT_ONCE,
    DEFAULT_TOPIC,
    ERASURE_COUNT,
    FORMAT_1_LOG,
    ErasureCount,
    Prefix,
    section,
)
from streaming.kafka.brokers import Brokers, Partition
from streaming.pipeline.writer import ProfileWriter

log = logging.getLogger(__name__)


class Erasures:
    """After any error, open a new one."""

    def __init__(self, client: Any, keys: Keys, brokers: Brokers | None) -> None:
        self._client, self._brokers = client, brokers
        self._prefix = Prefix(client, keys.prefix)
        self._known: dict[str, set[Erasure]] = {}
        self._logs: dict[str, ErasureLog] = {}
        self._old_logs: dict[ErasureLog, set[str]] = {}
        self._queue_lengths: dict[str, int] = {}
        self._unapplied: list[tuple[str, int, Erasure]] = []
        self._writes, self._synced = True, False

    @classmethod
    def open(
        cls,
        client: Any,
        keys: Keys,
        brokers: Brokers | None,
        topics: Iterable[str],
        checkpointed: Mapping[str, str] | None = None,
        accept_loss: bool = False,
    ) -> Self:
        """Call it before reading any search. Raises unless the logs are whole, and as durable as the searches.

        `checkpointed` is the checkpoint's copy of the metadata. A backfill may have no `brokers` and no `topics`.
        """
        erasures = cls(client, keys, brokers)
        erasures._open(set(topics), checkpointed or {}, accept_loss)
        return erasures

    @property
    def partitions(self) -> list[Partition]:
        """Those of the logs. Their offsets stand among the progress offsets, so a rollback undoes them too."""
        return sorted(partition for one in (*self._logs.values(), *self._old_logs) for partition in one.partitions)

    def times(self) -> dict[str, int]:
        """For each erased user, the time up to which no search may count."""
        return _newest(erasure for known in self._known.values() for erasure in known)

    def refresh(self) -> dict[str, int]:
        """Take in erasures from wherever they arrive, and store them. Returns the times of the new ones."""
        return self._merge(defaultdict(set))

    def sync(self, writer: ProfileWriter, reached: Mapping[str, int]) -> dict[str, int]:
        """`refresh`, then erase the profiles that Redis still has. Returns the logs' offsets that it now holds."""
        self.refresh()
        ends = {
            source: end
            for one in (*self._logs.values(), *self._old_logs)
            for source, end in one.positions.items()
            if end > reached[source]
        }
        if ends or self._unapplied:
            store, records = writer.store, self._unapplied
            transaction = store.begin([partition.source for partition in self.partitions])
            shards = store.owners([writer.config.keys.user(erasure.user) for *_, erasure in records]).tolist()
            # A shard that applied an erasure long ago may since have let the tombstone expire and begun a new profile.
            applied = {
                erasure
                for (source, offset, erasure), shard in zip(records, shards, strict=True)
                if not self._synced and offset < transaction.applied[source][shard]
            }
            due = sorted({erasure for *_, erasure in records} - applied)
            for start in range(0, len(due), AT_ONCE):
                writer.erase(transaction, _newest(due[start : start + AT_ONCE]))
            transaction.commit(ends)
        self._unapplied, self._synced = [], True
        return ends

    def _open(self, topics: set[str], checkpointed: Mapping[str, str], accept_loss: bool) -> None:
        ours = self._prefix
        topics |= ours.topics | section(checkpointed, ERASURE_COUNT).keys()
        is_new = not topics or not topics <= section(ours.fields, ERASURE_COUNT).keys()
        others = ours.others() if is_new else ours.related()
        ambiguous = False
        if not topics:  # A guess serves this backfill alone, so nothing is stored under it.
            self._writes, (topics, ambiguous) = False, self._guess_topics(others)
        related = [other for other in others if other.assumed_topics & topics]
        for other in related if is_new else ():
            ours.relate(other)
        losses = self._open_logs(topics, checkpointed, related, others if is_new else None)

        self._known = {topic: set() for topic in topics}
        copies = {topic: set().union(*(prefix.copy(topic) for prefix in (ours, *related))) for topic in topics}
        self._merge(copies, store_counts=False)
        if ambiguous and self.times():
            raise UserError(
                f"Users have been erased from some of the topics {', '.join(sorted(topics))}. "
                "Say with --topic which topic's searches these are."
            )
        for topic, known in self._known.items():
            stored_counts = filter(None, (fields.get(ERASURE_COUNT + topic) for fields in (ours.fields, checkpointed)))
            if missing := max((ErasureCount.parse(text).missing_from(known) for text in stored_counts), default=0):
                losses.append(f"{topic + SUFFIX!r} and Redis both lack {missing} of them")
        if losses:
            lost = f"Erasures have been lost, so erased users could come back: {'; '.join(losses)}."
            if not accept_loss:
                raise UserError(f"{lost} Restore the topic or Redis, or erase them again and start with --accept-loss.")
            log.warning("%s Going on without them.", lost)

        if self._writes:
            for old, its_topics in self._old_logs.items():
                ours.metadata.put(FORMAT_1_LOG + old.name, " ".join(sorted(its_topics)))
            self._store_counts(topics)

    def _guess_topics(self, others: list[Prefix]) -> tuple[set[str], bool]:
        """For a backfill under a new prefix, with no --topic: the topics in use, and whether there is a choice."""
        choices = {frozenset(other.topics) for other in others if other.topics}
        if self._brokers and not choices:
            names = self._brokers.topic_names()
            choices = {frozenset([name.removesuffix(SUFFIX)]) for name in names if name.endswith(SUFFIX)}
        choices = {choice for choice in choices if DEFAULT_TOPIC in choice} or choices
        topics = set().union(*choices) or {DEFAULT_TOPIC}
        log.info("Leaving out the users erased from %s. --topic names other topics.", ", ".join(sorted(topics)))
        return topics, len(choices) > 1 and DEFAULT_TOPIC not in topics

    def _open_logs(
        self, topics: set[str], checkpointed: Mapping[str, str], related: list[Prefix], others: list[Prefix] | None
    ) -> list[str]:
        """Looks for logs of format 1 if given `others`. Returns what those have lost."""
        ours = self._prefix
        if not (brokers := self._brokers):
            if unread := [other for other in related if other.format_1_log in other.format_1_offsets]:
                raise UserError(
                    f"The prefix {unread[0].name!r} has the same searches, and keeps its erasures only in Kafka. "
                    f"Pass --kafka {unread[0].fields.get('kafka', 'HOST:PORT')}."
                )
            return []
        for topic in sorted(topics):
            if self._writes:
                self._logs[topic] = ErasureLog.create(brokers, topic)
                self._logs[topic].check_durable()
            elif found := ErasureLog.find(brokers, topic + SUFFIX):
                self._logs[topic] = found
        old = {name: set(its.split()) for name, its in section({**checkpointed, **ours.fields}, FORMAT_1_LOG).items()}
        if others is not None:
            for name, its_topics in format_1.logs_of(topics, ours, others, brokers).items():
                old[name] = old.get(name, set()) | its_topics
        self._old_logs = {found: its for name, its in old.items() if (found := ErasureLog.find(brokers, name))}
        return [] if others is None else format_1.losses([ours, *related], brokers)

    def _merge(self, arrived: dict[str, set[Erasure]], store_counts: bool = True) -> dict[str, int]:
        """Kafka is written first, so that an erasure is kept even while Redis is full."""
        queued = self._prefix.queued()
        for topic in self._known:
            arrived[topic] |= queued
        for old, topics in self._old_logs.items():
            erasures = self._read(old)
            for topic in topics:
                arrived[topic] |= erasures
        seen, self._queue_lengths = self._queue_lengths, self._prefix.related_queue_lengths()
        for name, length in self._queue_lengths.items():
            if length != seen.get(name, 0):  # That prefix's own stream, which would record these, may be stopped.
                other = Prefix(self._client, name)
                for topic in other.assumed_topics & self._known.keys():
                    arrived[topic] |= other.queued()

        new = {}
        for topic, known in self._known.items():
            logged = self._read(self._logs[topic]) if topic in self._logs else set()
            if (unlogged := arrived[topic] - logged - known) and self._writes and self._logs:
                self._logs[topic].append(sorted(unlogged))
                logged |= self._read(self._logs[topic])
            if erasures := (logged | unlogged) - known:
                new[topic] = erasures
                known |= erasures
        if self._writes:
            for topic, erasures in new.items():
                self._prefix.add_to_copy(topic, erasures)
            self._store_counts(new if store_counts else ())
            self._prefix.dequeue(queued if self._logs else ())
        return _newest(erasure for erasures in new.values() for erasure in erasures)

    def _read(self, one: ErasureLog) -> set[Erasure]:
        records = one.read()
        self._unapplied += records
        return {erasure for *_, erasure in records}

    def _store_counts(self, topics: Iterable[str]) -> None:
        for topic in topics:
            self._prefix.metadata.put(ERASURE_COUNT + topic, str(ErasureCount.of(self._known[topic])))


def _newest(erasures: Iterable[Erasure]) -> dict[str, int]:
    return {user: time for time, user in sorted(erasures)}
