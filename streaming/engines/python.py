"""The engine with no JVM: a process for each core, each of which reads its share of the partitions."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import Any

from interests.errors import EngineError, RetryableError, UserError
from streaming.engines.interface import Poll
from streaming.kafka.consumer import Consumer, open_consumer
from streaming.pipeline.worker import Plan, Records, Report, Worker, transient_errors_retried
from streaming.pipeline.writer import CHUNK_ROWS

IDLE_SECONDS = 0.2


class PythonEngine:
    """Its processes are forks of the server that `streaming.engines.launch` starts."""

    def __init__(self, options: Mapping[str, str], processes: int) -> None:
        self._options, self._processes, self._batch = options, processes, 0
        self._workers: list[tuple[Any, Connection]] = []

    def start(self, plan: Plan, offsets: Mapping[str, int]) -> None:
        context, count = multiprocessing.get_context("forkserver"), min(self._processes, len(plan.partitions))
        for number in range(count):
            places, (ours, theirs) = range(number, len(plan.partitions), count), context.Pipe(duplex=False)
            process = context.Process(target=_work, args=(plan, places, offsets, self._options, theirs), daemon=True)
            process.start()
            theirs.close()
            self._workers.append((process, ours))

    def poll(self, thorough: bool) -> Poll:
        """What arrives between two thorough polls is one batch."""
        reports, ends = [], dict[str, int]()
        for process, pipe in self._workers:
            while pipe.poll():
                try:
                    message = pipe.recv()
                except (EOFError, OSError):
                    process.join()
                    raise EngineError(f"a worker process ended with status {process.exitcode}") from None
                if isinstance(message, Exception):
                    raise message
                report, positions = message
                report.batch, ends = self._batch, ends | positions
                reports += [report] if report.reached else []
        self._batch += thorough
        return Poll(reports, self._batch - 1, ends)

    def stop(self) -> None:
        while self._workers:
            process, pipe = self._workers.pop()
            process.kill()
            process.join()
            pipe.close()


def _work(plan: Plan, places: range, offsets: Mapping[str, int], options: Mapping[str, str], pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group, and the driver stops us.
    threading.Thread(target=_exit_with_the_driver, daemon=True).start()
    try:
        with transient_errors_retried():
            starts = {plan.partitions[place]: offsets[plan.partitions[place].source] for place in places}
            consumer, worker = open_consumer(plan.brokers, starts, options), Worker(plan, offsets)
            plan.brokers.close()
            gc.freeze()
            while True:
                first = consumer.poll(IDLE_SECONDS)
                report = worker.process(_waiting(consumer, first, places)) if first else Report()
                pipe.send((report, {partition.source: end for partition, end in consumer.positions().items()}))
    except (RetryableError, UserError) as error:
        pipe.send(error)
    except Exception as error:
        pipe.send(EngineError(f"{type(error).__name__}: {error}"))


def _waiting(consumer: Consumer, batches: Records, places: range) -> Records:
    """These records and, from a backlog, as many more as fill a chunk."""
    rows = 0
    while batches:
        for place, records in batches:
            rows += len(records)
            yield places[place], records
        batches = consumer.poll(IDLE_SECONDS) if rows < CHUNK_ROWS and consumer.backlog() else []


def _exit_with_the_driver() -> None:
    if driver := multiprocessing.parent_process():
        driver.join()
        os._exit(1)
