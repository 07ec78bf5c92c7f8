"""Publish a fit as a version, with its report."""

import logging

from interests.files.problems import Problems
from interests.model.versions import ModelFolder
from training.counting.tally import Tally
from training.fitting.fit import Fit
from training.report.page import render
from training.report.summary import summarise

log = logging.getLogger(__name__)


def publish(folder: ModelFolder, fit: Fit, tally: Tally, problems: Problems, activate: bool = True) -> None:
    model = fit.model
    summary = summarise(fit, tally.keywords, tally.rows)
    parts = [f"{len(model.categories) - len(model.excluded)} categories"]
    parts += [f"{tally.sizes.total():,} documents"] * bool(tally.sizes)
    parts += [f"{len(tally.keywords):,} keywords"] * bool(tally.keywords)
    parts += [f"{len(tally.examples):,} example searches"] * bool(tally.examples)
    parts += [f"held-out accuracy {summary.metrics.accuracy:.3f}"] if summary.metrics else []
    line = ", ".join([*parts, f"abstains under {model.min_confidence:g}"])
    report = render(model.version, summary, tally.rows, _facts(fit), problems.describe())
    folder.publish(model, line, report, activate)
    log.info("Published %s: %s", model.version, line)
    log.info("Its report is %s", folder.report_url(model.version))


def _facts(fit: Fit) -> dict[str, str]:
    model = fit.model
    return {
        "Terms": "words" if model.features.plain else "words and character n-grams",
        "Segmenter": f"{model.features.segmenter} {model.header.segmenter_version}",
        "Buckets in use": f"{len(model.buckets):,} of {model.features.size:,}",
        "Mix": "; ".join(f"{weight:.2f} × {name}" for name, weight in fit.mix.items() if weight >= 0.005),
        "Abstains under": f"{model.min_confidence:g}",
        "Excluded": ", ".join(sorted(model.excluded)) or "none",
        "Texts looked up": f"{len(model.exact_keys):,} keywords and labelled searches",
        "Pinned queries": f"{len(model.header.pins):,}",
    }
