"""A topic that takes the place of one already read may be its copy, as after MirrorMaker, and would count twice."""

from datetime import UTC, datetime

from interests.errors import UserError
from streaming.kafka.brokers import Brokers, Partition
from streaming.settings import NewTopic
from streaming.store.progress import NEWEST, Progress, holds_searches


def starts_in_new_topics(
    progress: Progress, brokers: Brokers, partitions: list[Partition], choice: NewTopic | None
) -> dict[str, int]:
    """For the partitions of such a topic, the offsets to begin at, if not their earliest."""
    read = {_topic(source) for source in progress.sources if holds_searches(source)}
    new = [partition for partition in partitions if _topic(partition.source) not in read]
    gone = read - {_topic(partition.source) for partition in partitions}
    # For each partition number, the newest record counted from a topic that is no longer read.
    newest: dict[int, int] = {}
    for source in filter(holds_searches, progress.sources):
        if _topic(source) in gone and progress.applied(source):
            number = int(source.rpartition("/")[2])
            time = progress.applied(NEWEST + source) or progress.last_heartbeat()  # Format 1 kept no such time.
            newest[number] = max(time, newest.get(number, 0))
    if not (new and newest) or choice == "count":
        return {}

    # A copy keeps its partitions. If these are others, only one time can hold for all.
    alike, last = max(newest) < len(new), max(newest.values())
    starts: dict[str, int] = {}
    for partition in new:
        starts |= brokers.offsets_after([partition], newest.get(partition.number, last) if alike else last)
    earliest = brokers.earliest(new)
    if (older := sum(starts[source] - earliest[source] for source in starts)) and choice is None:
        raise UserError(
            f"The topic {new[0].topic!r} is new to these profiles, but {older:,} of its records are no later than "
            f"those counted, up to {datetime.fromtimestamp(last / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC. If it is a copy "
            "of the topic read before, start once with --new-topic continue, to go on from there. If it holds other "
            "searches, start once with --new-topic count."
        )
    return starts


def _topic(source: str) -> str:
    """Its name and id."""
    return source.rpartition("/")[0]
