import subprocess

import pytest

from interests.errors import UserError
from interests.runtime.conda import program


def test_a_program_on_path_is_used_and_nothing_is_installed(tmp_path, monkeypatch):
    (tmp_path / "redis-server").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("INTERESTS_CACHE", str(tmp_path / "cache"))
    assert program("redis-server") == tmp_path / "redis-server"
    assert not (tmp_path / "cache").exists()


def test_a_program_missing_from_path_comes_from_conda_forge(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert subprocess.check_output([program("redis-cli", "redis-server"), "--version"]).startswith(b"redis-cli")


def test_a_mirror_that_lacks_the_package_is_named_with_the_way_out(tmp_path, monkeypatch):
    (tmp_path / "mirror" / "noarch").mkdir(parents=True)
    (tmp_path / "mirror" / "noarch" / "repodata.json").write_text('{"packages": {}}')
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("INTERESTS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("INTERESTS_CONDA_MIRROR", (tmp_path / "mirror").as_uri())
    with pytest.raises(UserError, match=r"(?s)redis-server from file://.*/mirror.*INTERESTS_CONDA_MIRROR"):
        program("redis-server")
