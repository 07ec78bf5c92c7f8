"""The executors' work, fed from a real broker into a real Cluster, with a fault placed between two chunks."""

import polars as pl
import pytest

from interests.errors import RetryableError
from interests.profiles.connection import connect
from interests.profiles.keys import Keys
from streaming.events.parser import EventSettings
from streaming.pipeline.worker import Plan, Report, Worker
from streaming.pipeline.writer import ProfileSettings, WriterConfig
from streaming.store.metadata import Metadata
from streaming.store.progress import Progress
from tests.reference import WEEK_MS
from tests.streaming.scenario import Scenario
from tests.streaming.topologies import Cluster


def worker_and_batches(scenario):
    """As a new run would make them: from where Redis stands. Each Arrow batch fills a chunk."""
    redis, keys, model = connect(scenario.redis_url), Keys(scenario.name), scenario.model
    partitions = scenario.brokers.partitions([scenario.name])
    metadata, progress_keys = Metadata(redis, keys), Progress(redis, keys)
    metadata.open(WEEK_MS, {})
    start = {partition.source: progress_keys.applied(partition.source) or 0 for partition in partitions}
    lists = metadata.category_lists(model.categories, model.excluded)
    config = WriterConfig(
        model, lists, ProfileSettings(), scenario.redis_url, None, keys, progress_keys.settle(start, {})
    )
    worker = Worker(Plan(config, EventSettings(), scenario.brokers, partitions, None))
    worker._writer.chunk_rows = 100
    latest = scenario.brokers.latest(partitions)
    rows = [
        (place, record.offset, record.timestamp, record.key, record.value)
        for place, partition in enumerate(partitions)
        for record in scenario.brokers.read(partition, start[partition.source], latest[partition.source])
    ]
    schema = {"source": pl.Int32, "offset": pl.Int64, "record_time": pl.Int64, "key": pl.Binary, "value": pl.Binary}
    return worker, pl.DataFrame(rows, schema, orient="row").to_arrow().to_batches(150)


def test_one_shard_rolled_back_between_two_chunks_is_noticed_before_anything_newer_is_written(tmp_path, kafka):
    with Cluster(tmp_path) as cluster, Scenario(tmp_path, kafka, cluster.url) as scenario:
        scenario.produce()
        worker, batches = worker_and_batches(scenario)
        at_the_fault = {}

        def with_a_rollback():
            for number, batch in enumerate(batches):
                if number == 2:
                    cluster.nodes[1].save()
                if number == 4:
                    cluster.nodes[1].execute_command("DEBUG", "RELOAD", "NOSAVE")
                    at_the_fault.update(scenario.stored())
                yield batch

        with pytest.raises(RetryableError, match="Redis has lost searches"):
            worker.process(with_a_rollback(), Report(0))
        assert scenario.stored() == at_the_fault != {}
        worker, batches = worker_and_batches(scenario)
        worker.process(batches, Report(0))
        scenario.check("Cluster: one shard rolled back between two chunks")
