"""Filling in a sheet's labels from an endpoint, so that no answer is paid for twice."""

import contextlib
import json
import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from interests.errors import UserError

if TYPE_CHECKING:
    from training.review.llm import Endpoint

QUERIES_PER_REQUEST = 20
MAX_USELESS_REPLIES = 10
"""In a row."""
PROGRESS_SECONDS = 5

log = logging.getLogger(__name__)


class Journal:
    """Labels that are not in the sheet yet. Each reply is appended at once, so it outlives a killed command."""

    def __init__(self, sheet: Path) -> None:
        self.path = sheet.with_name(f".{sheet.name}.labels")
        self._lock = threading.Lock()

    def add(self, labels: dict[str, str], model: str) -> None:
        with self._lock, self.path.open("a", encoding="ascii") as file:
            file.write("\n" + json.dumps([f"model-labelled: {model}", labels]))

    def fill(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the journal's labels wherever they have none."""
        labels: dict[str, str] = {}
        authors: dict[str, str] = {}
        for line in self.path.read_bytes().splitlines() if self.path.exists() else ():
            with contextlib.suppress(ValueError):  # A kill can leave half a line.
                author, found = json.loads(line)
                labels |= found
                authors |= dict.fromkeys(found, author)
        new = pl.col("label").is_null() & pl.col("query").is_in(list(labels))
        return rows.with_columns(
            pl.when(new).then(pl.col("query").replace(values)).otherwise(name).alias(name)
            for name, values in (("label", labels), ("labelled_by", authors))
        )

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def label_all(queries: Sequence[str], endpoint: "Endpoint", journal: Journal, parallel: int) -> None:
    """Ask for every query's label. After a failure no request is started, and those under way are still saved."""
    stopped = threading.Event()

    def ask(batch: Sequence[str]) -> tuple[int, int]:
        if stopped.is_set():
            return 0, 0
        try:
            labels = endpoint.label(batch)
            journal.add(labels, endpoint.model)
        except BaseException:
            stopped.set()
            raise
        return len(batch), len(labels)

    log.info("Sending %d queries to %s, for model %s", len(queries), endpoint.url, endpoint.model)
    batches = [queries[start : start + QUERIES_PER_REQUEST] for start in range(0, len(queries), QUERIES_PER_REQUEST)]
    asked = labelled = useless = 0
    started = shown = time.monotonic()
    with ThreadPoolExecutor(parallel) as pool:
        try:
            for future in as_completed([pool.submit(ask, batch) for batch in batches]):
                sent, valid = future.result()
                asked, labelled = asked + sent, labelled + valid
                useless = 0 if valid else useless + bool(sent)
                if useless == MAX_USELESS_REPLIES:
                    raise UserError(f"{useless} replies in a row named no category. Try another --llm-model.")
                if asked and (now := time.monotonic()) - shown >= PROGRESS_SECONDS:
                    minutes, shown = (now - started) * (len(queries) / asked - 1) / 60, now
                    log.info("Labelled %d of %d; about %.0f min left", labelled, len(queries), minutes)
        finally:
            stopped.set()
    log.info("Labelled %d of %d", labelled, len(queries))
    if labelled < len(queries):
        log.warning("%d queries got no valid category. The same command asks for them again.", len(queries) - labelled)
