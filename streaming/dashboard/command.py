"""`interests dashboard`."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from interests.errors import UserError
from interests.flags import Flags
from interests.settings import RedisSettings
from streaming.dashboard.app import Dashboard

HOST = "127.0.0.1"


@contextmanager
def serving(board: Dashboard, port: int = 0) -> Iterator[str]:
    """Serve from a thread, and give the page's address."""
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot serve on port {port}: {error}. Choose another with --port.") from error
    server = uvicorn.Server(uvicorn.Config(board.app(), log_config=None, access_log=False, timeout_graceful_shutdown=2))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    with listener:
        thread.start()
        try:
            yield f"http://{HOST}:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


def dashboard(*, store: Flags[RedisSettings] = RedisSettings(), model: str | None = None, port: int = 8464) -> None:
    """Serve the live dashboard on loopback, read-only, and print its address.

    Parameters
    ----------
    model
        A model folder for trying queries, if the dashboard cannot reach the stream's or no stream runs.
    port
        The dashboard's port; 0 takes a free one.
    """
    with serving(Dashboard(store, model), port) as address:
        print(address, flush=True)
        while True:
            time.sleep(60)  # Once Polars is imported, Ctrl-C no longer ends a wait on a lock.
