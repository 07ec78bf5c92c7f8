import subprocess
import sys

import pytest

from interests.errors import UserError
from interests.runtime.cache import cached, without_settings

FILL_SLOWLY = """
import time
from interests.runtime.cache import cached

def fill(folder):
    print("filling")
    time.sleep(0.5)
    (folder / "file").write_text("whole")

print((cached("thing", fill) / "file").read_text())
"""


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INTERESTS_CACHE", str(tmp_path / "cache"))


def test_processes_that_ask_at_once_fill_once_and_all_see_it_whole():
    askers = [subprocess.Popen([sys.executable, "-c", FILL_SLOWLY], stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(asker.communicate()[0].split() for asker in askers) == [
        [b"filling", b"whole"],
        [b"whole"],
        [b"whole"],
    ]


def test_a_fill_cut_short_is_done_again_from_nothing():
    def cut_short(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("thing", cut_short)
    folder = cached("thing", lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists() and not (folder / "half").exists()


def test_a_cache_that_cannot_be_written_names_the_setting(tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    with pytest.raises(UserError, match="INTERESTS_CACHE"):
        cached("thing", print)


def test_a_child_keeps_the_mirrors_but_not_the_users_servers():
    given = {"INTERESTS_REDIS": "redis://live", "INTERESTS_MAVEN_MIRROR": "http://mirror", "PATH": "/bin"}
    assert without_settings(given) == {"INTERESTS_MAVEN_MIRROR": "http://mirror", "PATH": "/bin"}
