"""Commands in Redis's protocol. Keys and values are packed a column at a time, five times as fast as one by one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from hiredis import pack_command

Command = tuple[Any, ...]
Column: TypeAlias = pa.Array | Sequence[str] | Sequence[bytes]


class Packed(NamedTuple):
    """Stands for many arguments of a command."""

    arguments: int
    data: bytes | pa.Buffer


def packed_rows(columns: Sequence[Column], parts: Iterable[slice]) -> Iterator[Packed]:
    """For each part, the cells of its rows, in turn."""
    pieces = []
    for column in columns:
        cells = pa.array(column, pa.binary())
        pieces += [b"$", pc.binary_length(cells).cast(pa.string()).view(pa.binary()), b"\r\n", cells, b"\r\n"]
    _, offsets, data = pc.binary_join_element_wise(*pieces, b"").buffers()
    bounds = np.frombuffer(offsets, np.int32)
    for start, end, _ in (part.indices(len(columns[0])) for part in parts):
        yield Packed(len(columns) * (end - start), data[bounds[start] : bounds[end]])


def pack(commands: Iterable[Command]) -> bytes:
    """Each command may have one `Packed`."""
    pieces = []
    for command in commands:
        if Packed not in (kinds := list(map(type, command))):
            pieces.append(pack_command(command))
            continue
        at = kinds.index(Packed)
        before, after = (pack_command(some).partition(b"\n")[2] for some in (command[:at], command[at + 1 :]))
        pieces += [b"*%d\r\n" % (len(command) - 1 + command[at].arguments), before, command[at].data, after]
    return b"".join(pieces)
