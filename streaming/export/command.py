"""`interests export`: profiles, or an audience, from Redis to a file."""

import logging
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import fsspec
import msgspec
import polars as pl

from interests.client import Client
from interests.errors import UserError
from interests.files.paths import reaching
from interests.flags import Flags
from interests.profiles.connection import explained
from interests.profiles.profile import Profile, epoch_ms
from interests.settings import RedisSettings
from interests.urls import without_password
from streaming.export.formats import SCHEMA, write_csv, write_parquet, write_xlsx

BATCH_ROWS = 50_000

log = logging.getLogger(__name__)


def export(
    out: str,
    *,
    category: tuple[str, ...] = (),
    min_score: float = 0.0,
    min_weight: float = 0.0,
    exact_ids: bool = False,
    store: Flags[RedisSettings] = RedisSettings(),
) -> None:
    """Write all profiles, or an audience, with a row for each user. Redis is read in small steps, and keeps serving.

    Parameters
    ----------
    out
        A .parquet, .csv or .xlsx file: a local path, hdfs://… or s3://….
    category
        Only users with this among their top interests. Repeat it for users with any of several.
    min_score
        Only users whose score is at least this, from 0 to 1: for that category, or else for their best.
    min_weight
        Only users with at least this many searches, decayed to now.
    exact_ids
        Write a CSV for programs, with no apostrophe before what a spreadsheet would change or run.
    """
    suffix = PurePosixPath(out).suffix.lower()
    if suffix not in (".parquet", ".csv", ".xlsx"):
        raise UserError("The file's name must end in .parquet, .csv or .xlsx.")
    if not 0 <= min_score <= 1:
        raise UserError(f"--min-score is a share from 0 to 1, not {min_score}.")
    audience = Audience(frozenset(category), min_score, min_weight, epoch_ms())
    with reaching(out):
        filesystem, path = fsspec.url_to_fs(out)
        filesystem.makedirs(path.rpartition("/")[0], exist_ok=True)
    # An export that fails half way must not replace the last good one.
    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, f"profiles{suffix}")
        with explained(store.redis), Client(store.redis, store.prefix, store.password) as client:
            batches = audience.batches(once_each(client.scan()))
            if suffix == ".csv":
                write_csv(batches, draft, exact_ids)
            else:
                (write_parquet if suffix == ".parquet" else write_xlsx)(batches, draft)
        with reaching(out):
            filesystem.put_file(str(draft), path)
    if not audience.read:
        log.warning("Redis holds no profile under the prefix %r.", store.prefix)
    elif unknown := audience.categories - audience.seen:
        log.warning("No profile has %s. They have: %s", ", ".join(sorted(unknown)), ", ".join(sorted(audience.seen)))
    print(f"Wrote {audience.chosen:,} of {audience.read:,} profiles to {without_password(out)}.")


def once_each(batches: Iterable[list[tuple[str, Profile]]]) -> Iterator[tuple[str, Profile]]:
    """SCAN may repeat a key. The users seen are kept in a temporary database, which spills to disk."""
    with closing(sqlite3.connect("")) as seen:
        seen.execute("CREATE TABLE users (id TEXT PRIMARY KEY) WITHOUT ROWID")
        for batch in batches:
            yield from (one for one in batch if seen.execute("INSERT OR IGNORE INTO users VALUES(?)", one[:1]).rowcount)


@dataclass
class Audience:
    categories: frozenset[str]
    min_score: float
    min_weight: float
    now_ms: int
    read: int = 0
    chosen: int = 0
    seen: set[str] = field(default_factory=set)

    def batches(self, profiles: Iterable[tuple[str, Profile]]) -> Iterator[pl.DataFrame]:
        """The chosen users, in SCHEMA. There is always a last batch, if only an empty one."""
        rows = []
        for user, profile in profiles:
            self.read += 1
            self.seen.update(interest.category for interest in profile.top)
            best = next((one for one in profile.top if not self.categories or one.category in self.categories), None)
            category, score = (best.category, best.score) if best else (None, 0.0)
            weight = profile.weight_at(self.now_ms)
            if (best or not self.categories) and score >= self.min_score and weight >= self.min_weight:
                self.chosen += 1
                top = msgspec.json.encode(profile.top).decode()
                rows.append((user, category, score, weight, profile.searches, profile.updated_at, profile.model, top))
                if len(rows) == BATCH_ROWS:
                    yield pl.DataFrame(rows, SCHEMA, orient="row")
                    rows = []
        yield pl.DataFrame(rows, SCHEMA, orient="row")
