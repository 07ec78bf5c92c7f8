"""Time commands as their user would: from start to exit, with the peak memory of each and its children."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from statistics import median

import psutil
from families import family, resident_mb

INTERESTS = (sys.executable, "-m", "interests")


def compare(title, commands, repeats, stdin=os.devnull):
    """Run the commands in turn and print each one's median, and its ratio to the first's."""
    runs = {name: [] for name in commands}
    for _ in range(repeats):
        for name, command in commands.items():
            runs[name].append(run(command, stdin))
    print(title)
    first = None
    for name, results in runs.items():
        seconds, megabytes = map(median, zip(*results, strict=True))
        first = first or seconds
        print(f"  {name:18}{seconds:8.2f} s {seconds / first:6.2f}x {megabytes:7.0f} MB", flush=True)


def run(command, stdin=os.devnull):
    """Seconds, and peak resident megabytes."""
    sizes, done = [0], threading.Event()

    def watch(pid):
        while not done.wait(0.2):
            with contextlib.suppress(psutil.Error):
                sizes.append(resident_mb(family(pid)))

    with tempfile.TemporaryFile() as output, open(stdin, "rb") as source:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdin=source, stdout=output, stderr=output)
        threading.Thread(target=watch, args=(process.pid,), daemon=True).start()
        failed = process.wait()
        seconds = time.perf_counter() - started
        done.set()
        if failed:
            output.seek(0)
            sys.exit(output.read().decode(errors="replace")[-4000:])
    return seconds, max(sizes)
