"""The life of a local server: started, awaited, stopped, and started again on the same port and data."""

import socket
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from interests.errors import UserError
from streaming.local.tether import Tethered

HOST = "127.0.0.1"
START_SECONDS = 120


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Server(ABC):
    name: str

    def __init__(self, folder: Path, port: int | None) -> None:
        self.folder = Path(folder).absolute()
        self.port = port or free_port()
        self.log = self.folder / f"{self.name.lower()}-{self.port}.log"
        self._child: Tethered | None = None

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Make the folder ready, and return the command that runs the server."""

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def pid(self) -> int:
        assert self._child, "The server was never started."
        return self._child.process.pid

    def start(self) -> Self:
        """Return once the server accepts connections."""
        self.kill()
        if listening(self.port):
            raise UserError(f"{self.name} cannot start: port {self.port} is taken.")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._child = Tethered(self._prepare(), self.log)
        deadline = time.monotonic() + START_SECONDS
        try:
            while not listening(self.port):
                self.check()
                if time.monotonic() > deadline:
                    raise UserError(f"{self.name} did not start in {START_SECONDS} s:\n{self._child.last_words()}")
                time.sleep(0.02)
        except BaseException:
            self.kill()
            raise
        return self

    def check(self) -> None:
        """Raise the end of the server's log if it has stopped."""
        if self._child and not self._child.running:
            raise UserError(
                f"{self.name} stopped with status {self._child.process.returncode}:\n{self._child.last_words()}"
            )

    def stop(self) -> None:
        if self._child:
            self._child.stop()

    def kill(self) -> None:
        if self._child:
            self._child.kill()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()
