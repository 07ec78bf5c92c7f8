"""`interests stream`."""

import logging
import signal
from contextlib import closing

from interests.errors import EngineError
from interests.flags import Flags
from interests.runtime.cache import DownloadSettings
from streaming.driver.supervisor import Supervisor
from streaming.engines.spark import spark_engine
from streaming.settings import StreamSettings

log = logging.getLogger(__name__)


def stream(settings: Flags[StreamSettings], *, downloads: Flags[DownloadSettings] = DownloadSettings()) -> int:
    """Turn searches in Kafka into profiles in Redis."""
    downloads.export()
    supervisor, options = Supervisor(settings), settings.source_options
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        supervisor.prepare()
        if supervisor.caught_up:
            supervisor.close()
            return 0
        with spark_engine(options) as engine, closing(supervisor):
            supervisor.supervise(engine)
    except KeyboardInterrupt:
        return 130 if settings.until_caught_up else 0
    except EngineError as error:
        log.error("Spark cannot go on: %s", error)
        return 1
    return 0
