"""Spark's daemon of Python workers, started faster and ending quietly. Only Spark's JVM runs this file."""

import os
import socket
import sys

if __name__ == "__main__":
    # Spark puts a zipped PySpark first on the path. It holds no bytecode, so every worker would compile it anew.
    sys.path[:] = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    from pyspark import daemon

    serve = daemon.worker

    def worker(sock: socket.socket, authenticated: bool) -> int:
        try:
            return serve(sock, authenticated)
        except ConnectionError:  # The JVM has exited, and there is nobody to report to.
            os._exit(1)

    daemon.worker = worker
    daemon.manager()
