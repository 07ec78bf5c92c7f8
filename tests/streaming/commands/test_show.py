import json

from interests.client import Client
from interests.profiles.profile import epoch_ms
from tests.searches import WORDS


def test_all_gives_every_stored_category_an_erasure_and_says_when_nothing_is_stored(prefix, six_categories, run):
    searches = [(user, terms[0], epoch_ms()) for user in ("u1", "gone") for terms in WORDS.values()]
    prefix.apply(prefix.writer(six_categories), searches)
    with Client(prefix.url, prefix.keys.prefix) as client:
        client.forget(["gone"])
    done = run("show", "u1", "gone", "nobody", "--all", "--redis", prefix.url, "--prefix", prefix.keys.prefix)
    assert done.returncode == 0, done.stderr
    user, gone, nobody = map(json.loads, done.stdout.splitlines())
    assert user["searches"] == 6 and all(name in json.dumps(user, ensure_ascii=False) for name in WORDS)
    assert gone["stored"] and gone["searches"] == 0 and gone["erased_at"] > 0
    assert nobody == {"user_id": "nobody", "stored": False}
