"""Publish a fit as a version, with its report."""

import logging

from interests.model_folder import ModelFolder
from interests.tables.problems import Problems
from training.fitting import Fit
from training.summary import summarise
from training.tally import Tally

log = logging.getLogger(__name__)


def publish(folder: ModelFolder, fit: Fit, tally: Tally, problems: Problems) -> None:
    model = fit.model
    summary = summarise(fit, sorted(word for _, word in tally.keywords))
    parts = [f"{len(model.categories)} categories"]
    parts += [f"{tally.sizes.total():,} documents"] * bool(tally.sizes)
    parts += [f"{len(tally.keywords):,} keywords"] * bool(tally.keywords)
    parts += [f"held-out accuracy {summary.metrics.accuracy:.3f}"] if summary.metrics else []
    line = ", ".join([*parts, f"abstains under {model.min_confidence:g}"])
    folder.publish(model, line)
    log.info("Published %s: %s", model.version, line)
