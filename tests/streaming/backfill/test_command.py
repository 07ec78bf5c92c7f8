import csv
import sys

import pytest
from redis import Redis

from streaming.local.tether import Tethered
from tests.reference import expected_profiles, lost_and_doubled
from tests.searches import JUNE_2024, some_searches
from tests.streaming.faults.conftest import wired

MONTH = 30 * 86_400_000


def log_file(scenario, name, searches, encoding="utf-8"):
    with (scenario.folder / name).open("w", encoding=encoding, newline="") as file:
        csv.writer(file).writerows([("user_id", "query", "ts"), *searches])
    return scenario.folder / name


def backfill(scenario, *arguments):
    places = ["--model", scenario.folder / "model", "--redis", scenario.job_url, "--prefix", scenario.name]
    return ["backfill", *arguments, *places]


def test_a_backfill_cut_short_then_run_twice_counts_once_and_the_stream_takes_over_at_the_cutoff(tmp_path, kafka, run):
    with wired(tmp_path, kafka) as scenario:
        history = some_searches(scenario.random, 6000)
        files = [log_file(scenario, "a.csv", history[:3000]), log_file(scenario, "b.csv", history[3000:])]
        command, jobs = [sys.executable, "-m", "interests", *backfill(scenario, *files)], []
        with scenario.wire.mid_write(lambda: jobs.append(Tethered(command, tmp_path / "log")), lose_reply=True):
            jobs[0].kill()
        lost, _ = lost_and_doubled(scenario.stored(), expected_profiles(scenario.model, history))
        assert lost and scenario.stored()

        resaved = log_file(scenario, "copy of b.csv", history[3000:], encoding="gbk")
        done = run(*backfill(scenario, resaved, files[0]))
        assert (done.returncode, done.stdout.split()[0]) == (0, "records=6000"), done.stderr
        scenario.sent += history
        scenario.check("a backfill killed and run again")

        scenario.produce(history[-1000:], counts=False)
        scenario.produce(some_searches(scenario.random, 1000, start=JUNE_2024 + MONTH))
        assert "noted:before_cutoff=1000" in scenario.drain().output
        scenario.check("the same searches in a backfill and in Kafka")


@pytest.mark.slow
def test_a_backfill_after_the_stream_stops_where_it_began_and_leaves_the_erased_out(scenario, redis_server, run):
    recent = scenario.produce(some_searches(scenario.random, 1000, start=JUNE_2024 + MONTH))
    scenario.drain()
    assert run("forget", "hot", "--redis", scenario.redis_url, "--prefix", scenario.name).returncode == 0
    Redis(port=redis_server.port).delete(f"{scenario.name}:user:hot")  # As when the tombstone expires.
    history = some_searches(scenario.random, 2000)
    file = log_file(scenario, "all.csv", history + recent)
    expected = expected_profiles(scenario.model, [search for search in history + recent if search[0] != "hot"])
    for _ in range(2):
        assert "noted:after_cutoff=1000" in run(*backfill(scenario, file)).stdout
        scenario.check(expected=expected)

    refused = run(*backfill(scenario, log_file(scenario, "part.csv", history[:500])))
    assert (refused.returncode, "--accept-overlap" in refused.stderr) == (2, True)
    scenario.check(expected=expected)
