import itertools
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem

from interests.files.folder import Folder


class Killed(BaseException):
    pass


@pytest.fixture
def steps_left(monkeypatch):
    """Makes the local disk change files in HDFS's steps, and kills the writer when this list's number runs out."""
    left = [-1]

    def step():
        left[0] -= 1
        if not left[0]:
            raise Killed

    def move(_, source, target, **options):
        step()
        if os.path.exists(target):
            os.remove(target)
        step()
        os.rename(source, target)

    def write(_, path, data):
        with open(path, "wb") as file:
            file.write(data[:1])
            step()
            file.write(data[1:])

    monkeypatch.setattr(LocalFileSystem, "mv", move)
    monkeypatch.setattr(LocalFileSystem, "pipe_file", write)
    return left


@pytest.mark.parametrize("kills", list(itertools.product(range(1, 6), repeat=2)))
@pytest.mark.parametrize("old", [None, b"old"])
def test_wherever_two_replacements_in_a_row_are_killed_a_whole_file_remains(tmp_path, steps_left, kills, old):
    def folder():
        return Folder(str(tmp_path), "checkpoint")

    if old:
        folder().replace("a/file", old)
    for new, steps_left[0] in zip((b"first", b"second"), kills, strict=True):
        with pytest.raises(Killed):
            folder().replace("a/file", new)
        found = folder().read("a/file")
        assert found in (old, new)
        old = found
    folder().replace("a/file", b"last")
    assert folder().read("a/file") == b"last"
    (tmp_path / "a/file").unlink()
    assert folder().read("a/file") is None


def test_writing_to_s3_touches_nothing_but_the_object(monkeypatch):
    requests = []

    class Recorder(BaseHTTPRequestHandler):
        def do_PUT(self):
            requests.append((self.command, self.path))
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()
            self.rfile.read(int(self.headers.get("Content-Length", 0)))

        do_GET = do_HEAD = do_POST = do_DELETE = do_PUT

    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        login = {"endpoint_url": f"http://127.0.0.1:{server.server_port}", "key": "k", "secret": "s"}
        monkeypatch.setitem(fsspec.config.conf, "s3", login | {"client_kwargs": {"region_name": "us-east-1"}})
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        try:
            Folder("s3a://bucket/team", "checkpoint").replace("file", b"data")
        finally:
            server.shutdown()
    assert requests == [("PUT", "/bucket/team/file")]
