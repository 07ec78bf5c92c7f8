"""Schema registries on loopback: Apicurio's real one, and a stand-in that can have a login, TLS and outages."""

import base64
import json
import os
import ssl
import tarfile
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pooch
import requests

from interests.runtime.cache import cached, maven_mirror
from interests.runtime.java import find_java
from streaming.local.server import HOST, Server

VERSION = "2.6.13.Final"
NAME = f"apicurio-registry-app-{VERSION}"
SHA256 = "3cda1b34aa020fb4ac4dd6a66018d757e81e437f97e20a1f92d366b70091c6ba"


class Apicurio(Server):
    """Keeps its schemas in memory. Downloaded once, 142 MB."""

    name = "Apicurio"

    @property
    def url(self):
        return f"http://{self.address}/apis/ccompat/v7"

    def register(self, subject, kind, text, references=()):
        """The schema's id."""
        body = {"schemaType": kind, "schema": text, "references": list(references)}
        answer = requests.post(f"{self.url}/subjects/{subject}/versions", json=body, timeout=60)
        answer.raise_for_status()
        return answer.json()["id"]

    def start(self):
        super().start()
        deadline = time.monotonic() + 60
        while not requests.get(f"{self.url}/subjects", timeout=60).ok:
            assert time.monotonic() < deadline, "Apicurio did not become ready."
            time.sleep(0.2)
        return self

    def _prepare(self):
        def fill(folder):
            url = f"{maven_mirror()}/io/apicurio/apicurio-registry-app/{VERSION}/{NAME}-all.tar.gz"
            with tarfile.open(archive := pooch.retrieve(url, SHA256, path=folder)) as packed:
                packed.extractall(folder, filter="data")
            os.remove(archive)

        options = ["-XX:TieredStopAtLevel=1", f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={self.port}"]
        return [find_java().program, *options, "-jar", str(cached(NAME, fill) / f"{NAME}-runner.jar")]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests += 1
        answer = server.answers.get(self.path.partition("?")[0].lstrip("/"))
        status = 503 if server.requests <= server.failures else server.status or (200 if answer else 404)
        if server.login and self.headers["Authorization"] != f"Basic {base64.b64encode(server.login).decode()}":
            status = 401
        known = self.path.startswith(("/schemas/", "/subjects/")) and status == 404
        with suppress(OSError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(
                json.dumps(answer if status == 200 else {"error_code": 40403 if known else status}).encode()
            )

    def log_message(self, *_):
        pass


@contextmanager
def stand_in_registry(schemas, login=None, certificate=None):
    """`schemas` are (kind, text) by id. `certificate` has its key in it.

    To make the server fail, set its `status`, or the number of `failures` before it answers.
    """
    server = ThreadingHTTPServer((HOST, 0), _Handler)
    server.answers = {f"schemas/ids/{n}": {"schemaType": kind, "schema": text} for n, (kind, text) in schemas.items()}
    server.login, server.status, server.requests, server.address = login, None, 0, f"{HOST}:{server.server_port}"
    server.failures = 0
    if certificate:  # It also asks the client for the same one.
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
        context.load_cert_chain(certificate)
        context.verify_mode = ssl.CERT_REQUIRED
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()
