"""A class-data-sharing archive of Spark, which halves the JVM's start.

Every run lists the classes that it loads. When a run has used many that the archive lacks, it starts one builder at
the lowest priority, which takes half a minute and may finish after the run has. No run waits for it. An archive is
named after the Java and the jars that it was made from, appears by a rename, and is checked again by the JVM.
"""

import atexit
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from interests.runtime.cache import cache_folder
from interests.runtime.java import Java

ARCHIVE = "classes.jsa"
ARCHIVED_CLASSES = "classes.txt"
RECORDINGS = "recording-"
WORTH_A_BUILD = 1500
"""Classes missing from the archive. A session alone loads 10,000."""
WARM_SECONDS = 120
"""By then a stream, which may never exit in an orderly way, has loaded what it needs."""
KEPT = 4
"""Archives, of about 200 MB each."""


def options(java: Java, class_path: list[Path]) -> list[str]:
    """JVM options that use and improve the archive. The JVM's class path must begin with these jars and `folder/*`s."""
    try:
        files = [java.home / "lib" / "modules", *(jar for entry in class_path for jar in entry.parent.glob(entry.name))]
        identity = repr([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])
        folder = cache_folder() / "class-archives" / hashlib.sha256(identity.encode()).hexdigest()[:16]
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, recording = tempfile.mkstemp(prefix=RECORDINGS, dir=folder)
    except OSError:  # With a read-only cache, Spark starts at its ordinary speed.
        return []
    os.close(descriptor)

    timer = threading.Timer(WARM_SECONDS, _review, (java, class_path, Path(recording)))
    timer.daemon = True
    timer.start()
    atexit.register(_review, java, class_path, Path(recording))
    # Naming an archive that is not there would also turn off Java's own.
    shared = [f"-XX:SharedArchiveFile={folder / ARCHIVE}"] if (folder / ARCHIVE).exists() else []
    return [*shared, f"-XX:DumpLoadedClassList={recording}"]


def _review(java: Java, class_path: list[Path], recording: Path) -> None:
    with suppress(OSError):  # Reviewed already, or pruned.
        if len(_classes(recording).keys() - _archived(recording.parent).keys()) < WORTH_A_BUILD:
            recording.unlink()
            return
        handed_over = recording.rename(recording.with_suffix(".done"))
        # It stays in our process group, so whatever kills the whole job kills it too.
        subprocess.Popen(
            [sys.executable, "-m", __name__, java.program, handed_over, os.pathsep.join(map(str, class_path))],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


def _classes(listing: Path) -> dict[str, None]:
    """The entries in order, less the numbers that newer Javas give them and a last line still half written."""
    lines = listing.read_text(errors="replace").split("\n")[:-1]
    return dict.fromkeys(line.partition(" id: ")[0] for line in lines if " source: " not in line)


def _archived(folder: Path) -> dict[str, None]:
    return _classes(folder / ARCHIVED_CLASSES) if (folder / ARCHIVED_CLASSES).exists() else {}


def build(java: str, recording: Path, class_path: str) -> None:
    """Add the recorded classes to the archive beside the recording, unless another builder is at work."""
    from filelock import FileLock, Timeout

    folder = recording.parent
    classes = _archived(folder) | _classes(recording)
    recording.unlink()
    with suppress(Timeout), FileLock(folder.parent / "builder.lock", blocking=False):
        listing, archive = folder / "next.txt", folder / "next.jsa"
        listing.write_text("".join(f"{entry}\n" for entry in classes))
        dump = [java, "-Xshare:dump", f"-XX:SharedClassListFile={listing}", f"-XX:SharedArchiveFile={archive}"]
        status = subprocess.run([*dump, "-cp", class_path], cwd=folder).returncode
        if status == 0:
            with archive.open("rb") as written:
                os.fsync(written.fileno())
            archive.replace(folder / ARCHIVE)
        if status >= 0:  # A Java that refuses is not asked again; one that was killed is.
            listing.replace(folder / ARCHIVED_CLASSES)
        archive.unlink(missing_ok=True)
        _prune(folder.parent)


def _prune(archives: Path) -> None:
    # Each run's recording renews its folder's time.
    folders = sorted(filter(Path.is_dir, archives.iterdir()), key=lambda folder: folder.stat().st_mtime)
    for folder in folders[:-KEPT]:
        shutil.rmtree(folder, ignore_errors=True)
    for recording in archives.glob(f"*/{RECORDINGS}*"):
        if recording.stat().st_mtime < time.time() - 2 * WARM_SECONDS:  # Its run was killed.
            recording.unlink()


if __name__ == "__main__":
    os.nice(19)
    build(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
