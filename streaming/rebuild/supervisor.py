"""The rebuild's own stream: it catches up under another prefix, and keeps up while the profiles are replaced."""

import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from interests.errors import UserError
from interests.profiles.keys import Keys
from streaming.driver.run import Run
from streaming.driver.supervisor import CHECK_SECONDS, STEP_SECONDS, Supervisor
from streaming.engines.interface import Engine
from streaming.rebuild.swap import Swap
from streaming.settings import StreamSettings

FEW_SEARCHES = 100
"""With fewer, a model may well abstain on them all."""
log = logging.getLogger(__name__)


class RebuildSupervisor(Supervisor):
    """It keeps to one model, and sends no dead letters, offsets or metrics: those are the live stream's."""

    swap: Swap

    def __init__(self, settings: StreamSettings, rebuild: str, checkpointed: Mapping[str, str]) -> None:
        """`checkpointed` is the live checkpoint's metadata, by which lost erasures are noticed."""
        self._live, self._rebuild = Keys(settings.redis_settings.prefix), rebuild
        self.origins: dict[str, int] = {}
        self.counted_in_logs, self._may_lose = 0, settings.accept_loss
        redis = replace(settings.redis_settings, prefix=self._live.of_rebuild(rebuild).prefix)
        own = replace(settings, redis_settings=redis, checkpoint=None, dead_letter_topic=None, metrics="off")
        super().__init__(own, until_caught_up=True, erasure_keys=self._live)
        self._checkpoint.entries.metadata |= {
            name: value for name, value in checkpointed.items() if name.startswith("erasures")
        }

    def _watch(self, run: Run, engine: Engine) -> bool:
        run.start(engine)
        self.swap, next_check = Swap(run, self._live, self._rebuild, self.origins), 0.0
        steps = self._replace()
        while True:
            run.step()
            if time.monotonic() >= next_check:
                run.check()
                if self.caught_up:
                    log.info("Replacing profiles: %s so far", f"{self.swap.replaced:,}")
                else:
                    log.info("Reading Kafka: %s records to go", f"{self._meter.status.lag:,}")
                next_check = time.monotonic() + CHECK_SECONDS
            if not self.caught_up:
                time.sleep(STEP_SECONDS)
            elif next(steps, True):
                return True

    def _replace(self) -> Iterator[None]:
        """Unless the totals point to a wrong setting, which would delete most profiles."""
        self._meter.close_batches()  # Spark reports a batch's tasks before it ends the batch.
        status = self._meter.status
        rejected, counted = sum(status.rejected.values()), status.counted + self.counted_in_logs
        by_chance = 0 < status.abstained + status.noted.get("replayed_or_erased", 0) < FEW_SEARCHES
        if not self._may_lose and (rejected > status.records / 2 or (status.records and not counted and not by_chance)):
            raise UserError(
                f"Of {status.records:,} records, these settings count {status.counted:,} and reject {rejected:,}. "
                "Nothing was changed. Try them with `interests peek`, or pass --accept-loss."
            )
        yield from self.swap.steps()

    def _announce(self, state: str, fault: str) -> None:
        if "maxmemory" in fault:  # Waiting would keep Redis full, and hold up the live stream too.
            raise UserError("Redis is full. A rebuild needs room for a second copy of the profiles.")
