"""What Redis holds about erasures under a prefix, and which other prefixes are built from the same searches."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, Self

from redis.exceptions import NoPermissionError

from interests.errors import UserError
from interests.profiles.keys import Keys
from interests.settings import KafkaSettings
from streaming.erasure.log import SUFFIX, Erasure
from streaming.kafka.brokers import Brokers
from streaming.store.metadata import Metadata
from streaming.store.progress import Progress

DEFAULT_TOPIC = "searches"
AT_ONCE = 1_000
# The first part of each field name in a prefix's metadata.
ERASURE_COUNT = "erasures:"  # Followed by a search topic. The value is an ErasureCount.
RELATED = "related:"  # Followed by another prefix in this Redis that shares a search topic.
FORMAT_1_LOG = "erasures-from:"  # Followed by the name of a format 1 log. The value lists its search topics.


class ErasureCount(NamedTuple):
    """There were `erasures` erasures up to the time `newest`. Later ones cannot hide the loss of any of them."""

    erasures: int
    newest: int

    def __str__(self) -> str:
        return f"{self.erasures} {self.newest}"

    @classmethod
    def of(cls, erasures: Collection[Erasure]) -> Self:
        return cls(len(erasures), max(erasures).time if erasures else 0)

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(*map(int, text.split()))

    def missing_from(self, erasures: Iterable[Erasure]) -> int:
        return max(self.erasures - sum(erasure.time <= self.newest for erasure in erasures), 0)


class Prefix:
    """Its metadata is read once, when this is made."""

    def __init__(self, client: Any, name: str) -> None:
        self._client, self.name, self._keys = client, name, Keys(name)
        self.metadata = Metadata(client, self._keys)
        self.fields = self.metadata.read()

    @property
    def format_1_log(self) -> str:
        return f"{self.name.replace(':', '.')}-erasures"

    @property
    def upgraded(self) -> bool:
        return bool(section(self.fields, ERASURE_COUNT))

    @cached_property
    def format_1_offsets(self) -> dict[str, int]:
        """For each topic that a stream of format 1 read, its highest offset. Empty once the prefix is upgraded."""
        found: dict[str, int] = {}
        if self.fields and not self.upgraded:
            for offsets in Progress(self._client, self._keys).offsets:
                for source, offset in offsets.items():
                    if match := re.fullmatch(r"([\w.-]+)/[\w-]+/\d+", source):
                        found[match[1]] = max(offset, found.get(match[1], 0))
        # On a Cluster, an upgraded prefix may have lost its metadata and kept its progress.
        return {} if any(topic.endswith(SUFFIX) for topic in found) else found

    @property
    def topics(self) -> set[str]:
        """Every search topic that its profiles were built from. Empty if it has only been backfilled."""
        return set(section(self.fields, ERASURE_COUNT) or self.format_1_offsets.keys() - {self.format_1_log})

    @property
    def assumed_topics(self) -> set[str]:
        return self.topics or {DEFAULT_TOPIC}

    def queued(self) -> set[Erasure]:
        """What `Client.forget` has erased, and no log has yet."""
        return self._members(self._keys.erasures)

    def dequeue(self, erasures: Iterable[Erasure]) -> None:
        self._change("SREM", self._keys.erasures, erasures)

    def copy(self, topic: str) -> set[Erasure]:
        """Its copy of a search topic's erasure log."""
        return self._members(f"{self._keys.erasures}:{topic}")

    def add_to_copy(self, topic: str, erasures: Iterable[Erasure]) -> None:
        self._change("SADD", f"{self._keys.erasures}:{topic}", erasures)

    def related(self) -> list["Prefix"]:
        return self._readable(section(self.fields, RELATED))

    def related_queue_lengths(self) -> dict[str, int]:
        """Reads the metadata afresh, to include the prefixes that have started since."""
        lengths = {}
        for name in section(self.metadata.read(), RELATED):
            with suppress(NoPermissionError):
                lengths[name] = self._client.scard(Keys(name).erasures)
        return lengths

    def others(self) -> list["Prefix"]:
        """Every other prefix in this Redis. This scans all keys, so it is done only for a new prefix or topic."""
        suffix = self._keys.metadata.removeprefix(self.name)
        keys = self._client.scan_iter(match=f"*{suffix}", count=10 * AT_ONCE, _type="hash")
        names = {key.decode(errors="replace").removesuffix(suffix) for key in keys} - {self.name}
        return self._readable(name for name in names if ":rebuild-" not in name)  # Those are a rebuild's drafts.

    def relate(self, other: "Prefix") -> None:
        self.metadata.put(RELATED + other.name, "")
        with suppress(NoPermissionError):
            other.metadata.put(RELATED + self.name, "")

    def _readable(self, names: Iterable[str]) -> list["Prefix"]:
        found = []
        for name in sorted(names):
            with suppress(NoPermissionError, UserError, UnicodeDecodeError):  # Another team's, or not ours at all.
                found.append(Prefix(self._client, name))
        return [prefix for prefix in found if "settings" in prefix.fields or prefix.upgraded]

    def _members(self, key: str) -> set[Erasure]:
        return set(map(Erasure.parse, self._client.sscan_iter(key, count=AT_ONCE)))

    def _change(self, command: str, key: str, erasures: Iterable[Erasure]) -> None:
        members = map(str, erasures)
        while some := list(islice(members, AT_ONCE)):
            self._client.execute_command(command, key, *some)


def section(fields: Mapping[str, str], beginning: str) -> dict[str, str]:
    return {name.removeprefix(beginning): value for name, value in fields.items() if name.startswith(beginning)}


def brokers_for(client: Any, keys: Keys, settings: KafkaSettings) -> Brokers | None:
    """The Kafka that the user named, or else the one that the stream last used."""
    if settings.named:
        return Brokers(settings)
    address = Metadata(client, keys).read().get("kafka")
    return Brokers(replace(settings, kafka=address)) if address else None
