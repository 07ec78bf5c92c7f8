"""The stream job and its peers in turn, on one broker, one Redis and the same events. Prints medians and ratios.

python benchmarks/stream.py --data DIR
"""

import argparse
import json
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import polars as pl
from chart import draw
from contenders import NAMES, OURS, SUBMITTED, Contender, model_for
from workloads import WORKLOADS

from streaming.local.broker import Broker
from streaming.local.redis_server import RedisServer
from streaming.local.tether import scratch_folder

sys.path.append(str(Path(__file__).parents[1]))


def corpus_with(categories: int | None, data: Path, folder: Path) -> Path:
    """The nlpcc2017 training rows; for more categories than its 18, each is split by its rows' first characters."""
    source = data / "labelled/nlpcc2017/train.tsv"
    if not categories:
        return source
    rows = pl.read_csv(source, separator="\t", quote_char=None).sort("label", "text").with_row_index()
    label = pl.format("类别{}", pl.col("index") * categories // len(rows)).alias("label")
    rows.select(label, "text").write_csv(folder / f"{categories}.tsv", separator="\t", quote_style="never")
    return folder / f"{categories}.tsv"


def table(title: str, rounds: dict[str, list[dict[str, float]]], key: str) -> dict[str, float]:
    """Print a row for each contender, with how many times better each engine is by `key`. Returns those medians."""
    medians = {name: {part: median(run[part] for run in runs) for part in runs[0]} for name, runs in rounds.items()}
    columns = list(next(iter(medians.values())))
    ours = [name for name in OURS if name in medians]
    heads = ["job", *columns, f"range of {key}", *ours]
    print(f"\n{title}\n\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for name, row in medians.items():
        ratios = (f"{(medians[one][key] / row[key]) ** (1 if key == 'events/s' else -1):.2f}x" for one in ours)
        cells = (f"{value:,.0f}" if value >= 100 else f"{value:.2f}" for value in row.values())
        values = [run[key] for run in rounds[name]]
        spread = f"{min(values):,.1f} to {max(values):,.1f}"
        print(f"| {name} | {' | '.join(cells)} | {spread} | {' | '.join(ratios)} |")
    return {name: row[key] for name, row in medians.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with labelled/ and queries/")
    parser.add_argument("--jobs", nargs="+", choices=[*NAMES, SUBMITTED], default=NAMES)
    parser.add_argument("--workloads", nargs="*", choices=WORKLOADS, default=["main", "no-user-returns"])
    parser.add_argument("--latency-seconds", type=float, default=36, help="0 leaves latency out")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cold", action="store_true", help="time the first backlog with no warm-up")
    parser.add_argument("--categories", type=int)
    parser.add_argument("--cluster", action="store_true", help="a Redis Cluster of three shards")
    parser.add_argument("--models", type=Path, help="a folder to keep fitted models in, between runs")
    parser.add_argument("--chart", type=Path, help="an image file to draw the medians in")
    options = parser.parse_args()

    results = defaultdict(lambda: defaultdict(list))
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder())
        corpus = corpus_with(options.categories, options.data, folder)
        models = {name: model_for(name, corpus, options.models or folder) for name in options.jobs}
        broker = stack.enter_context(Broker(folder / "kafka"))
        if options.cluster:
            from tests.streaming.topologies import Cluster

            url = stack.enter_context(Cluster(folder)).url
        else:
            url = stack.enter_context(RedisServer(folder / "redis")).url
        for seed in range(options.rounds):
            for name in options.jobs:
                with Contender(
                    name, models[name], options.data, folder, broker, url, seed, not options.cold
                ) as contender:
                    measured = {"start": {"seconds": contender.start_seconds}}
                    measured |= {workload: contender.drain(WORKLOADS[workload]) for workload in options.workloads}
                    if options.latency_seconds:
                        measured["latency"] = contender.latency(options.latency_seconds)
                print(name, json.dumps(measured, ensure_ascii=False), file=sys.stderr)
                for title, figures in measured.items():
                    results[title][name].append(figures)
    panels = {}
    for title, rounds in results.items():
        key = {"start": "seconds", "latency": "p50 ms"}.get(title, "events/s")
        panels[f"{title}: {key}, {'more' if key == 'events/s' else 'less'} is better"] = table(title, rounds, key)
    if options.chart:
        draw(panels, options.chart)


if __name__ == "__main__":
    main()
