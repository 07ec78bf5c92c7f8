"""`interests demo`: the real commands, run as a user would run them, on a local stack."""

import csv
import logging
import os
import shlex
import sys
import time
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Literal

import msgspec
from kafka import KafkaProducer
from kafka.errors import KafkaError

from interests.classifier import Classifier
from interests.client import Client
from interests.errors import UserError
from interests.flags import Flags
from interests.runtime.cache import DownloadSettings, without_settings
from interests.settings import KafkaSettings, RedisSettings
from interests.spark.installation import installed_spark
from streaming.dashboard.app import Dashboard
from streaming.dashboard.command import serving
from streaming.demo.traffic import USERS, crowd_searches, opening_searches
from streaming.kafka.brokers import Brokers
from streaming.local.command import TOPIC, exit_on_signals, local_stack
from streaming.local.tether import Tethered, scratch_folder

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 300
CONFIRM_SECONDS = 5
TICK_SECONDS = 0.1


def demo(
    *,
    once: bool = False,
    engine: Literal["spark", "python"] = "spark",
    downloads: Flags[DownloadSettings] = DownloadSettings(),
) -> int:
    """Start Kafka and Redis, train the starter model, stream searches, show profiles and open the dashboard.

    Parameters
    ----------
    once
        Check the profiles and exit, with status 1 if they are wrong.
    engine
        The stream's engine.
    """
    downloads.export()
    exit_on_signals()
    if engine == "spark":  # Download here, where progress is visible: the commands' output goes to log files.
        spark = installed_spark()
        spark.java()
        spark.connector()

    with scratch_folder() as folder, ExitStack() as at_exit:
        commands = _Commands(folder, at_exit)
        model, searches = folder / "model", folder / "searches.csv"
        training = commands.start("train", "--starter", "--model", model)
        stack = at_exit.enter_context(local_stack(folder))
        log.info("Kafka is at %s and Redis at %s", stack.kafka.address, stack.redis.url)
        kafka, redis = ("--kafka", stack.kafka.address, "--topic", TOPIC), ("--redis", stack.redis.url)
        commands.finish(training)

        job = ("--model", model, "--checkpoint", folder / "checkpoint", "--metrics", "off", "--engine", engine)
        stream = commands.start("stream", *kafka, *redis, *job)
        with searches.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("user_id", "query"), *opening_searches()])
        commands.finish(commands.start("send", searches, *kafka))

        def check_running() -> None:
            stack.check()
            if not stream.running:
                raise UserError(f"The stream stopped:\n{stream.last_words()}")

        client = at_exit.enter_context(Client(stack.redis.url))
        _wait_for(lambda: bool((beat := client.status()) and beat.records >= len(opening_searches())), check_running)
        print(commands.finish(commands.start("show", *USERS, *redis)), flush=True)
        if once:
            return _exit_status(wrong_profiles(client, Classifier(str(model))))
        _go_live(stack.kafka.address, RedisSettings(redis=stack.redis.url), str(model), check_running)
    return 0


def wrong_profiles(client: Client, classifier: Classifier) -> list[str]:
    """Each user must have every search that the model answers counted once, and their main interest first."""
    problems = []
    for (user, interests), profile in zip(USERS.items(), client.get_many(USERS), strict=True):
        results = classifier.classify([query for searcher, query in opening_searches() if searcher == user])
        expected = (sum(not result.abstained for result in results), interests[0])
        found = (profile.searches, profile.top[0].category) if profile else None
        if found != expected:
            problems.append(f"{user} should have (searches, first interest) {expected}, but has {found}.")
    return problems


def _exit_status(problems: list[str]) -> int:
    for problem in problems:
        log.error("%s", problem)
    if not problems:
        log.info("Checked: every search was counted once, and each user's main interest comes first.")
    return 1 if problems else 0


def _go_live(kafka: str, store: RedisSettings, model: str, check_running: Callable[[], None]) -> None:
    """Serve the dashboard and keep a crowd searching, until interrupted."""
    producer = KafkaProducer(**Brokers(KafkaSettings(kafka=kafka)).options, linger_ms=5)

    def produce(user: str, query: str) -> Any:
        return producer.send(TOPIC, key=user.encode(), value=msgspec.json.encode({"user_id": user, "query": query}))

    def send(user: str, query: str) -> None:
        try:
            produce(user, query).get(CONFIRM_SECONDS)
        except KafkaError as error:
            raise UserError(f"Kafka has not confirmed the search: {error}") from error

    with closing(producer), serving(Dashboard(store, model, send)) as address:
        print(f"Dashboard: {address}", flush=True)
        log.info("Type a search there and watch the profile move. Ctrl-C stops everything.")
        # Without a display, a text browser would take over the terminal.
        if sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
            webbrowser.open(address)
        while True:
            check_running()
            for user, query in crowd_searches(time.monotonic(), TICK_SECONDS):
                produce(user, query)
            time.sleep(TICK_SECONDS)


def _wait_for(done: Callable[[], bool], check_running: Callable[[], None]) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not done():
        check_running()
        if time.monotonic() > deadline:
            raise UserError(f"The stream did not read the searches within {TIMEOUT_SECONDS} s.")
        time.sleep(TICK_SECONDS)


class _Commands:
    def __init__(self, folder: Path, at_exit: ExitStack) -> None:
        self._folder, self._at_exit = folder, at_exit
        scratch = {"TMPDIR": str(folder), "SPARK_SUBMIT_OPTS": f'"-Djava.io.tmpdir={folder}"'}
        # The user's own settings may name a real Kafka or Redis.
        self._environment = without_settings(os.environ) | scratch | {"PYTHONUTF8": "1"}

    def start(self, name: str, *arguments: str | Path) -> Tethered:
        words = [name, *map(str, arguments)]
        log.info("$ interests %s", shlex.join(words))
        child = Tethered([sys.executable, "-m", "interests", *words], self._folder / f"{name}.log", self._environment)
        self._at_exit.callback(child.kill)
        return child

    def finish(self, child: Tethered) -> str:
        """Wait for the command, and return the last lines that it printed."""
        while child.running:  # Once Polars is imported, Ctrl-C no longer ends a wait for a process.
            time.sleep(TICK_SECONDS)
        if status := child.process.returncode:
            raise UserError(f"That command failed with status {status}:\n{child.last_words()}")
        return child.last_words()
