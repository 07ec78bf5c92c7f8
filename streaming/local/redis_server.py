"""A Redis or Valkey server on loopback."""

import re
import subprocess
from pathlib import Path

from interests.runtime import conda
from streaming.local.server import HOST, Server

OLDEST = 7


class RedisServer(Server):
    """`extra_args` override the defaults. The first may be a configuration file, which Sentinel needs.

    The server saves no snapshot unless told to: after `SAVE`, a restart loads that one.
    """

    name = "Redis"

    def __init__(
        self, folder: Path, *extra_args: object, program: str = "redis-server", port: int | None = None
    ) -> None:
        super().__init__(folder, port)
        self.program = program
        self.extra_args = [str(argument) for argument in extra_args]

    @property
    def url(self) -> str:
        return f"redis://{self.address}"

    def _prepare(self) -> list[str]:
        files = [first for first in self.extra_args[:1] if not first.startswith("--")]
        defaults = ["--bind", HOST, "--port", str(self.port), "--dir", str(self.folder), "--save", ""]
        return [str(self._recent_program()), *files, *defaults, *self.extra_args[len(files) :]]

    def _recent_program(self) -> Path:
        """Some distributions still put a Redis on PATH that is too old for the stream."""
        found = conda.program(self.program)
        version = re.search(rb"v=(\d+)", subprocess.run([found, "--version"], capture_output=True).stdout)
        return found if version and int(version[1]) >= OLDEST else conda.install(self.program) / "bin" / self.program
