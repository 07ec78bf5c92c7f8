"""Finding out what a command leaves running."""

from contextlib import suppress

import psutil


def survivors(processes, seconds=20):
    """The command lines of those that do not end in time."""
    _, alive = psutil.wait_procs(processes, seconds)
    left = []
    for process in alive:
        with suppress(psutil.Error):
            left += [process.cmdline()] if process.status() != psutil.STATUS_ZOMBIE else []
    return left
