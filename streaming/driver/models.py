"""Following the model folder's current version."""

import logging

from interests.errors import UserError
from interests.model.versions import ModelFolder

log = logging.getLogger(__name__)


class CurrentModel:
    def __init__(self, url: str) -> None:
        self.folder = ModelFolder(url)
        self.model = self.folder.load()
        self._last_refusal = ""

    def refresh(self) -> bool:
        """Whether there is a new model. A damaged version is logged once, and the old one stays."""
        try:
            if (version := self.folder.current_version()) == self.model.version:
                return False
            self.model, self._last_refusal = self.folder.load(version), ""
        except UserError as refusal:
            if str(refusal) != self._last_refusal:
                log.error("Keeping model %s. %s", self.model.version, refusal)
            self._last_refusal = str(refusal)
            return False
        log.info("Taking up model %s", version)
        return True
