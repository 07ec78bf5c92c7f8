import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.errors import CorruptRecordError
from kafka.record.default_records import DefaultRecordBatchBuilder

from streaming.kafka.record_batches import committed_batches, to_arrow

# Lengths on both sides of each size of varint.
FIELDS = (
    st.none() | st.binary(max_size=80) | st.sampled_from([8_100, 8_192, 1_100_000]).map(lambda size: b"\xff" * size)
)
RECORDS = st.lists(st.tuples(st.integers(0, 2**62), FIELDS, FIELDS, st.booleans()), min_size=1, max_size=6)


def encoded(records, codec=0):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 1 << 30)
    for number, (time, key, value, headed) in enumerate(records):
        builder.append(number * 50, time, key, value, [("name", b"\x80")] if headed else [])
    return bytes(builder.build())


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(RECORDS, st.integers(0, 4)), min_size=1, max_size=3), st.integers(0, 67))
def test_whatever_kafka_python_encodes_is_decoded_and_a_last_partial_batch_is_ignored(batches, partial):
    data = b"".join(encoded(*batch) for batch in batches)
    found = to_arrow(list(committed_batches(data + data[:partial], [])))
    found.validate(full=True)
    assert [tuple(row.values()) for row in found.to_pylist()] == [
        (number * 50, *record[:3]) for records, _ in batches for number, record in enumerate(records)
    ]


def test_records_of_every_length_around_each_size_of_varint_are_told_apart():
    values = [b"\xff" * size for size in (*range(300), *range(8_170, 8_200))]
    found = to_arrow(list(committed_batches(encoded([(1, None, value, False) for value in values]), [])))
    assert found["value"].to_pylist() == values


def test_a_damaged_batch_is_refused():
    with pytest.raises(CorruptRecordError):
        list(committed_batches(encoded([(1, b"key", b"value", False)]).replace(b"value", b"valuE"), []))
