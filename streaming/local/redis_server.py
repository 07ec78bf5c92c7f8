"""A Redis or Valkey server on loopback."""

from pathlib import Path

from interests import conda
from streaming.local.server import HOST, Server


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
        return [str(conda.program(self.program)), *files, *defaults, *self.extra_args[len(files) :]]
