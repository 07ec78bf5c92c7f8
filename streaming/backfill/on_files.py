"""A fold on this machine. Temporary files, one for each share of the users, bring each user's searches together."""

import operator
from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from interests.engine import Workers
from streaming.backfill.fold import Fold
from streaming.pipeline.writer import CHUNK_ROWS


def fold_on_files(workers: Workers, fold: Fold, rows: int) -> Counter[str]:
    shares = max(rows // CHUNK_ROWS + 1, workers.parallelism)
    with TemporaryDirectory(prefix="interests-") as folder:
        workers.reduce(partial(_spread, fold, Path(folder), shares), range(len(fold.logs)), operator.add)
        return workers.reduce(partial(_count, fold, Path(folder)), range(shares), operator.add)


def _spread(fold: Fold, folder: Path, shares: int, place: int) -> int:
    for number, frame in enumerate(fold.read(place)):
        for (share,), rows in frame.group_by(pl.col("user").hash() % shares):
            rows.write_ipc(folder / f"{share}-{place}-{number}")
    return 0


def _count(fold: Fold, folder: Path, share: int) -> Counter[str]:
    frames = [pl.read_ipc(file.read_bytes()) for file in folder.glob(f"{share}-*")]
    return fold.count([pl.concat(frames)] if frames else [])
