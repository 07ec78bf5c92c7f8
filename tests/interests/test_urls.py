import pytest

from interests.urls import without_password


@pytest.mark.parametrize("password", ["Xq7z", "a@Xq7z", "a/Xq7z", "a:b@c/Xq7z", "12@Xq7z"])
def test_no_part_of_a_password_is_left(password):
    assert without_password(f"cannot reach ftp://me:{password}@host/file now") == "cannot reach ftp://host/file now"


@pytest.mark.parametrize("url", ["hdfs://host:8020/logs/a@b.csv", "file:///home/a@b/c", "/plain/path"])
def test_a_url_without_a_login_is_unchanged(url):
    assert without_password(url) == url
