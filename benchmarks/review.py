"""`interests review` and `interests model diff` on a large search log, each timed as a whole process.

    python benchmarks/review.py --data DIR [--rows 10000000] [--distinct 0.2]

The log draws SogouQ's queries by their counts. A share of its rows, `--distinct`, join two queries, and hardly repeat.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from whole_process import INTERESTS, compare, run


def write_log(data: Path, rows: int, distinct: float, path: Path) -> None:
    queries, counts = pl.read_csv(data / "queries/sogouq-counts.tsv", separator="\t", quote_char=None)
    chance = np.random.default_rng(1)
    common = queries.gather(chance.choice(len(queries), rows, p=counts.to_numpy() / counts.sum()))
    first, second = (queries.gather(chance.integers(len(queries), size=rows)) for _ in range(2))
    log = {
        "user_id": chance.integers(10**9, size=rows),
        "query": (first + " " + second).zip_with(pl.Series(chance.random(rows) < distinct), common),
        "ts": 1_706_702_700 + np.arange(rows) // 100,
    }
    pl.DataFrame(log).write_csv(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--distinct", type=float, default=0.2)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log, model = Path(folder, "log.csv"), Path(folder, "model")
        write_log(options.data, options.rows, options.distinct, log)
        run([*INTERESTS, "train", "--starter", "--model", model])
        commands = {
            "review": [*INTERESTS, "review", log, "--model", model, "--out", Path(folder, "sheet.xlsx")],
            "model diff": [*INTERESTS, "model", "diff", model, model, log],
        }
        compare(f"{options.rows:,} searches, {log.stat().st_size / 1e6:.0f} MB", commands, options.repeats)


if __name__ == "__main__":
    main()
