import pytest

from streaming.driver.checkpoint import Entries
from streaming.driver.recovery import resumption
from streaming.kafka.brokers import Partition

ONE, TWO = Partition("t", 0, "id"), Partition("t", 1, "id")
ONCE_AT_80 = Entries(origin={ONE.source: 10}, reached={ONE.source: 80})


@pytest.mark.parametrize(
    ("applied", "checkpoint", "earliest", "start", "replays", "loses"),
    [
        (None, Entries(), 30, 30, False, False),
        (80, Entries(), 30, 80, False, False),
        (80, ONCE_AT_80, 80, 80, False, False),
        (50, ONCE_AT_80, 30, 50, True, False),
        (None, ONCE_AT_80, 10, 10, True, False),
        (None, ONCE_AT_80, 11, 11, True, True),
        (80, Entries(), 90, 90, False, True),
        (120, Entries(), 0, 100, False, True),
    ],
    ids=["first start", "no checkpoint", "trimmed", "older", "empty", "empty, trimmed", "overtaken", "truncated"],
)
def test_where_a_partition_resumes(applied, checkpoint, earliest, start, replays, loses):
    plan = resumption([ONE], lambda _: applied, checkpoint, {ONE.source: earliest}, {ONE.source: 100})
    assert (plan.start, bool(plan.replays), bool(plan.losses)) == ({ONE.source: start}, replays, loses)


def test_an_added_partition_that_was_trimmed_unread_is_a_loss():
    earliest, latest = {ONE.source: 0, TWO.source: 5}, {ONE.source: 90, TWO.source: 9}
    plan = resumption([ONE, TWO], {ONE.source: 80}.get, ONCE_AT_80, earliest, latest)
    assert plan.losses == ["t-1, offsets 0 to 4: Kafka has deleted them"]


@pytest.mark.parametrize(("held", "written_off"), [(80, {}), (50, {ONE.source: 80}), (None, {ONE.source: 80})])
def test_a_deleted_topic_is_a_loss_only_if_redis_lacks_what_it_gave(held, written_off):
    new = Partition("t", 0, "other id")
    plan = resumption([new], {ONE.source: held}.get, ONCE_AT_80, {new.source: 0}, {new.source: 3})
    assert (plan.start, plan.written_off, len(plan.losses)) == ({new.source: 0}, written_off, len(written_off))
