"""The rebuild's own stream: it catches up under another prefix, and keeps up while the profiles are replaced."""

import logging
import time
from dataclasses import replace

from interests.profiles.keys import Keys
from streaming.driver.run import Run
from streaming.driver.supervisor import CHECK_SECONDS, STEP_SECONDS, Supervisor
from streaming.engines.interface import Engine
from streaming.rebuild.swap import Swap
from streaming.settings import StreamSettings

log = logging.getLogger(__name__)


class RebuildSupervisor(Supervisor):
    """It keeps to one model, and sends no dead letters, offsets or metrics: those are the live stream's."""

    swap: Swap

    def __init__(self, settings: StreamSettings, rebuild: str) -> None:
        self._live, self._rebuild = Keys(settings.redis_settings.prefix), rebuild
        self.origins: dict[str, int] = {}
        redis = replace(settings.redis_settings, prefix=self._live.of_rebuild(rebuild).prefix)
        own = replace(settings, redis_settings=redis, checkpoint=None, dead_letter_topic=None, metrics="off")
        super().__init__(own, until_caught_up=True, erasure_keys=self._live)

    def _watch(self, run: Run, engine: Engine) -> bool:
        run.start(engine)
        self.swap, next_check = Swap(run, self._live, self._rebuild, self.origins), 0.0
        steps = self.swap.steps()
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
