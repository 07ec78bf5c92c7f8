"""Profiles worked out one search at a time, sharing no code with the job but the scorer."""

import json
import re
from collections import Counter, defaultdict

import pytest

WEEK_MS = 7 * 86_400_000
ROUNDING = 5e-4
"""Each write rounds a share to 15 bits."""


def expected_profiles(model, searches, min_confidence=None, half_life_ms=WEEK_MS, into=None):
    """`searches` holds (user, query, time). Pass an earlier result as `into` to go on with another model."""
    profiles = defaultdict(lambda: {"searches": 0, "updated_at": 0, "mass": Counter()}) if into is None else into
    queries = sorted({query for _, query, _ in searches})
    scores = model.score(queries, min_confidence)
    answers = dict(zip(queries, zip(scores.probabilities.tolist(), scores.abstained, strict=True), strict=True))
    for user, query, time in searches:
        probabilities, abstained = answers[query]
        if abstained:
            continue
        profile = profiles[user]
        newest = max(time, profile["updated_at"])
        for category in profile["mass"]:
            profile["mass"][category] *= 0.5 ** ((newest - profile["updated_at"]) / half_life_ms)
        for category, probability in zip(model.categories, probabilities, strict=True):
            profile["mass"][category] += probability * 0.5 ** ((newest - time) / half_life_ms)
        profile["searches"] += 1
        profile["updated_at"] = newest
    return profiles


def without_repeats(model, searches, previous=None, window=300):
    """The searches of one source, in its order, less the repeats. `previous` carries on from an earlier call."""
    probabilities, abstained = model.score([query for _, query, _ in searches])
    previous, kept = {} if previous is None else previous, []
    for (user, query, time), best, silent in zip(searches, probabilities.argmax(axis=1), abstained, strict=True):
        text, category, then = previous.get(user, ("", None, 0))
        alike = query.startswith(text) and model.categories[best] == category
        if not silent:
            kept += [] if alike and abs(time // 1000 - then // 1000) <= window else [(user, query, time)]
            previous[user] = re.sub(r"(?<=[^\0-\x7f])[a-z']+$", "", query), model.categories[best], time
    return kept


def assert_profile(stored, expected, top=5, min_share=0.01, error=ROUNDING):
    """`stored` is the JSON in Redis."""
    stored = json.loads(stored)
    weight = sum(expected["mass"].values())
    shares = {category: mass / weight for category, mass in expected["mass"].items()}
    assert (stored["searches"], stored["updated_at"]) == (expected["searches"], expected["updated_at"])
    assert stored["weight"] == pytest.approx(weight, rel=1e-4, abs=5e-4)
    scores = [interest["score"] for interest in stored["top"]]
    assert scores == pytest.approx([shares[interest["category"]] for interest in stored["top"]], abs=error)
    assert scores == pytest.approx(sorted(shares.values(), reverse=True)[: len(scores)], abs=error)
    surely, perhaps = (sum(share >= min_share + margin for share in shares.values()) for margin in (error, -error))
    assert min(surely, top) <= len(scores) <= max(min(perhaps, top), 1)


def stored_profiles(redis, prefix):
    """Each user's JSON, less the erased."""
    keys = sorted(set(redis.scan_iter(f"{prefix}:user:*", count=5000)))
    pipeline = redis.pipeline(transaction=False)
    for key in keys:
        pipeline.get(key)
    values = zip(keys, pipeline.execute(), strict=True)
    return {key.decode().split(":user:", 1)[1]: value for key, value in values if json.loads(value)["searches"]}


def lost_and_doubled(stored, expected):
    """Summed user by user, so that one user's loss cannot cancel another's double."""
    counts = {user: json.loads(value)["searches"] for user, value in stored.items()}
    gaps = [
        counts.get(user, 0) - (expected[user]["searches"] if user in expected else 0) for user in {*counts, *expected}
    ]
    return -sum(gap for gap in gaps if gap < 0), sum(gap for gap in gaps if gap > 0)


def assert_profiles(stored, expected, **options):
    assert lost_and_doubled(stored, expected) == (0, 0)
    for user, value in stored.items():
        assert_profile(value, expected[user], **options)
