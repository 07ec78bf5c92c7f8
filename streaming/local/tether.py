"""Processes and folders that cannot outlive this process, however it ends.

Each is watched by a shell that reads a pipe from us. The kernel closes that pipe even when we are killed with SIGKILL.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path


class Tethered:
    """A child process with its output in a log file. Whatever it starts in its process group ends with it."""

    def __init__(self, command: Sequence[str | Path], log: Path, environment: Mapping[str, str] | None = None) -> None:
        self._log = log
        self._watcher = _run_at_exit("kill -9 0")
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=environment,
                process_group=self._watcher.pid,
            )

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def last_words(self, lines: int = 15) -> str:
        return "\n".join(self._log.read_text(errors="replace").splitlines()[-lines:])

    def stop(self, timeout_seconds: float = 30) -> None:
        self.process.terminate()
        try:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout_seconds)
        finally:
            self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        if self._watcher.returncode is None:
            self._watcher.communicate()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = tempfile.mkdtemp(prefix="interests-")
    # The pause lets the servers that write there die first.
    watcher = _run_at_exit('[ ! -d "$1" ] || { sleep 1; rm -rf -- "$1"; }', folder)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        watcher.communicate()


def _run_at_exit(script: str, *arguments: str) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' HUP INT TERM; read -r _; {script}", "interests-tether", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )
