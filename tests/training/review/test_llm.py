"""Failures that a real server cannot be made to show on demand, from a scripted one. See also test_llama.py."""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from interests.errors import UserError
from training.review.command import review
from training.review.llm import parse
from training.review.sheet_file import SheetFile


def pets(numbered):
    return 200, json.dumps(dict.fromkeys(numbered, "萌宠"))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        step = self.server.script.pop(0) if self.server.script else pets
        numbered = json.loads(request["messages"][-1]["content"])
        status, text = step(numbered)
        if status == 200:
            self.server.paid += numbered.values()
        self.reply(status, {"choices": [{"message": {"content": text}}]} if status == 200 else {"error": text})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.models, server.script, server.requests, server.paid = ["tiny"], [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def label(server, model, log, tmp_path):
    def label(**options):
        review(log, model=model, out=tmp_path / "sheet.xlsx", **{"llm": server.url, "llm_parallel": 1} | options)
        return SheetFile(tmp_path / "sheet.xlsx").read()

    return label


def test_only_queries_are_sent_up_to_the_cap_and_a_higher_cap_pays_only_for_the_rest(server, label):
    sheet = label(rows=25, llm_parallel=4)
    assert sheet.select("label", "labelled_by").rows() == [("萌宠", "model-labelled: tiny")] * 25
    assert sorted(server.paid) == sorted(sheet["query"])
    assert "user-" not in str(server.requests) and "1706702700" not in str(server.requests)
    label(rows=25)
    assert len(server.paid) == 25
    assert sorted(label(rows=50)["query"]) == sorted(server.paid)


def test_only_real_category_names_are_accepted(server, label):
    replies = {"1": " 汽车", "2": "宠物", "3": ["萌宠"], "4": "(None)", "5": "ok", "99": "萌宠"}
    server.script = [lambda _: (200, f"<think>{{a}}</think>```json\n{json.dumps(replies)}\n```")]
    sheet = label(rows=6)
    assert sheet["label"].to_list() == ["汽车", None, None, "(none)", None, None]
    assert sheet["labelled_by"].count() == 2


def test_it_waits_as_long_as_the_service_asks(server, label):
    times = []
    server.script = [lambda _: times.append(time.monotonic()) or (429, "slow down")] * 2
    assert label(rows=5)["label"].count() == 5
    assert times[1] - times[0] >= 1  # Unasked, the client waits half a second at most.


def test_an_endpoint_that_takes_no_schema_is_asked_without_one(server, label):
    server.script = [lambda _: (400, "response_format is not supported")]
    assert label()["label"].count() == 60
    assert ["response_format" in request for request in server.requests] == [True, False, False, False]


def test_a_query_that_the_service_refuses_costs_only_its_own_label(server, label):
    def censor(numbered):
        return (400, "Content Exists Risk") if "仓鼠 2" in numbered.values() else pets(numbered)

    server.script = [censor] * 99
    sheet = label()
    assert sheet.filter(sheet["label"].is_null())["query"].to_list() == ["仓鼠 2"]


def test_a_failure_keeps_what_was_paid_for_and_shows_no_secret(server, label, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.script = [pets, lambda _: (401, "bad key sk-secret")]
    with pytest.raises(UserError, match="OPENAI_API_KEY") as raised:
        label(llm=server.url.replace("//", "//me:secret@"))
    assert "secret" not in str(raised.value)
    assert sorted(label()["query"]) == sorted(server.paid)


def test_a_killed_command_resumes_without_paying_twice(server, label, model, log, tmp_path):
    def kill(_):
        process.kill()
        return 500, ""

    server.script = [pets, pets, kill]
    arguments = ["review", log, "--model", model, "--out", tmp_path / "sheet.xlsx", "--llm", server.url]
    process = subprocess.Popen([sys.executable, "-m", "interests", *arguments, "--llm-parallel", "1"])
    assert process.wait(120) < 0
    sheet = label()
    assert (sheet["label"].count(), sorted(sheet["query"])) == (60, sorted(server.paid))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.csv", "sheet.xlsx"]


def test_a_model_that_never_names_a_category_is_given_up(server, label, monkeypatch):
    monkeypatch.setattr("training.review.labelling.QUERIES_PER_REQUEST", 1)
    server.script = [lambda _: (200, "I cannot help with that.")] * 60
    with pytest.raises(UserError, match="named no category"):
        label()
    assert len(server.requests) < 20


def test_a_choice_of_models_is_left_to_the_user(server, label):
    server.models = ["small", "large"]
    with pytest.raises(UserError, match=r"--llm-model.*small, large"):
        label()
    assert label(llm_model="large")["labelled_by"][0] == "model-labelled: large"


@pytest.mark.parametrize("reply", ["", "{", "[1]", '{"1": }', "{" * 50_000, '{"1":' + "[" * 50_000 + "}"], ids=len)
def test_a_reply_without_an_object_has_no_labels(reply):
    assert parse(reply) == {}
