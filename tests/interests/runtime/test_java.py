import pytest

from interests.runtime.java import find_java


@pytest.fixture
def java_of(tmp_path):
    """Makes a folder whose bin/java reports a version."""

    def make(version):
        program = tmp_path / version / "bin" / "java"
        program.parent.mkdir(parents=True)
        program.write_text(f"#!/bin/sh\necho '    java.home = {tmp_path / version}\n    java.version = {version}' >&2")
        program.chmod(0o755)
        return tmp_path / version

    find_java.cache_clear()
    yield make
    find_java.cache_clear()


@pytest.mark.parametrize(
    ("in_java_home", "chosen"), [("21.0.2", "21.0.2"), ("1.8.0_402", "17.0.9"), ("11.0.22", "17.0.9"), ("25", "17.0.9")]
)
def test_java_home_wins_over_path_only_if_its_version_will_do(java_of, monkeypatch, in_java_home, chosen):
    monkeypatch.setenv("JAVA_HOME", str(java_of(in_java_home)))
    monkeypatch.setenv("PATH", str(java_of("17.0.9") / "bin"))
    assert find_java(newest=21).version == chosen


def test_a_java_home_that_is_gone_gives_way_to_path(java_of, monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "gone"))
    monkeypatch.setenv("PATH", str(java_of("17.0.9") / "bin"))
    assert find_java().home == tmp_path / "17.0.9"
