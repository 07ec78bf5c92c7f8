"""kafka-python reads a socket 4 KiB at a time, which costs a backlog a twentieth of its rate.

It has no setting for that. But it lets a `proxy_url` choose the class that opens sockets, and this one uses no proxy.
"""

import socket

from kafka.net.inet import KafkaNetSocket

LARGE_READS = "large-reads://"
READ_BYTES = 120 << 10  # Under the size from which malloc maps new memory for each buffer.


class _Socket(socket.socket):
    def recv(self, size: int, flags: int = 0) -> bytes:
        return super().recv(READ_BYTES, flags)


class _Opener(KafkaNetSocket):
    SCHEMES = (LARGE_READS.removesuffix("://"),)

    def socket(self, family: int, sock_type: int, proto: int) -> _Socket:
        return _Socket(family, sock_type, proto)
