"""A process with all its descendants."""

from contextlib import suppress

import psutil


def family(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def each(processes: list[psutil.Process], action) -> list:
    """Spark starts small processes that are soon gone."""
    results = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            results.append(action(process))
    return results


def resident_mb(processes: list[psutil.Process]) -> float:
    return sum(memory.rss for memory in each(processes, psutil.Process.memory_info)) / 1e6
