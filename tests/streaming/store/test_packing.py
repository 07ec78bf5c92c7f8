from itertools import chain

import pyarrow as pa
from hiredis import pack_command
from hypothesis import given, settings
from hypothesis import strategies as st

from streaming.store.packing import pack, packed_rows

TEXTS = st.text(max_size=12) | st.just("\r\n$3\r\nDEL\r\n")


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(TEXTS, st.binary()), min_size=1, max_size=9), st.integers(1, 4), st.lists(TEXTS, max_size=2))
def test_rows_are_packed_as_hiredis_packs_their_cells(rows, size, options):
    keys, values = zip(*rows, strict=True)
    parts = [slice(start, start + size) for start in range(0, len(rows), size)]
    packed = packed_rows([keys, pa.array([b"sliced off", *values])[1:]], parts)
    commands = [("PING",), *(("MSET", 1, some, *options) for some in packed)]
    expected = [("PING",), *(("MSET", 1, *chain(*rows[part]), *options) for part in parts)]
    assert pack(commands) == b"".join(map(pack_command, expected))
