import csv
import uuid
from datetime import UTC, datetime

import fastexcel
import msgspec
import polars as pl
import pytest
import redis

from interests.client import Client
from interests.errors import UserError
from interests.profiles.profile import DEFAULT_HALF_LIFE_MS, Interest, Profile, epoch_ms
from interests.settings import RedisSettings
from streaming.export.command import export, once_each

NOW = epoch_ms()
CHANGED_BY_A_SPREADSHEET = [
    "007",
    "42",
    "12345678901234567890",
    "1e5",
    "3-4",
    "MAR1",
    "true",
    "=1+1",
    "@x",
    "-a",
    "\tb",
]
KEPT = ["u42", "5f3a9c", "用户", 'a,"b";=1\nc']


def profile(weight=4.0, half_lives_ago=0, **scores):
    top = [Interest(category, score) for category, score in (scores or {"萌宠": 1.0}).items()]
    return Profile(1, top, 5, weight, NOW - half_lives_ago * DEFAULT_HALF_LIFE_MS, DEFAULT_HALF_LIFE_MS, "m")


@pytest.fixture
def stored(redis_server):
    def stored(profiles):
        store = RedisSettings(redis=redis_server.url, prefix=uuid.uuid4().hex)
        with redis.from_url(redis_server.url) as client:
            client.mset({f"{store.prefix}:user:{user}": msgspec.json.encode(one) for user, one in profiles.items()})
        return store

    return stored


def test_every_profile_but_the_erased_is_one_typed_row(stored, run, tmp_path):
    store = stored({f"{n:05}": profile(萌宠=0.7, 旅游=0.3) for n in range(1500)})
    with Client(store.redis, store.prefix) as client:
        client.forget(["00000"])
    done = run("export", tmp_path / "all.parquet", "--redis", store.redis, "--prefix", store.prefix)
    assert done.returncode == 0, done.stderr
    rows = pl.read_parquet(tmp_path / "all.parquet").sort("user_id")
    assert rows["user_id"].to_list() == [f"{n:05}" for n in range(1, 1500)]
    assert rows.row(0, named=True) == {
        "user_id": "00001",
        "category": "萌宠",
        "score": 0.7,
        "weight": pytest.approx(4, rel=0.01),
        "searches": 5,
        "updated_at": datetime.fromtimestamp(NOW / 1000, UTC),
        "model": "m",
        "top": [{"category": "萌宠", "score": 0.7}, {"category": "旅游", "score": 0.3}],
    }


def test_an_audience_is_chosen_by_its_category_s_score_and_the_weight_decayed_to_now(stored, tmp_path):
    store = stored(
        {
            "second interest": profile(旅游=0.6, 萌宠=0.4),
            "low score": profile(旅游=0.8, 萌宠=0.2),
            "other interest": profile(旅游=1.0),
            "faded": profile(weight=6, half_lives_ago=2),
            "still strong": profile(weight=12, half_lives_ago=2),
        }
    )
    export(str(tmp_path / "pets.parquet"), category=("萌宠",), min_score=0.3, min_weight=2, store=store)
    rows = (
        pl.read_parquet(tmp_path / "pets.parquet").sort("user_id").select("user_id", "score", pl.col("weight").round(1))
    )
    assert rows.rows() == [("second interest", 0.4, 4.0), ("still strong", 1.0, 3.0)]


def test_a_misspelt_category_gives_an_empty_file_and_the_real_names(stored, tmp_path, caplog):
    export(str(tmp_path / "none.parquet"), category=("宠物",), store=stored({"u": profile()}))
    assert pl.read_parquet(tmp_path / "none.parquet").is_empty()
    assert "No profile has 宠物. They have: 萌宠" in caplog.text


@pytest.mark.parametrize("exact", [False, True])
def test_a_csv_guards_the_ids_that_a_spreadsheet_would_change_or_run(stored, tmp_path, exact):
    store = stored(dict.fromkeys(CHANGED_BY_A_SPREADSHEET + KEPT, profile()))
    export(str(tmp_path / "all.csv"), exact_ids=exact, store=store)
    with open(tmp_path / "all.csv", encoding="utf-8" if exact else "utf-8-sig", newline="") as file:
        users = {row["user_id"] for row in csv.DictReader(file)}
    assert users == {*KEPT, *(user if exact else f"'{user}" for user in CHANGED_BY_A_SPREADSHEET)}


def test_a_workbook_holds_each_id_as_it_is(stored, tmp_path):
    export(str(tmp_path / "all.xlsx"), store=stored(dict.fromkeys(CHANGED_BY_A_SPREADSHEET + KEPT, profile())))
    users = fastexcel.read_excel(tmp_path / "all.xlsx").load_sheet(0).to_polars()["user_id"]
    assert set(users) == {*CHANGED_BY_A_SPREADSHEET, *KEPT}


def test_a_user_that_the_scan_repeats_is_exported_once():
    assert list(once_each([[("a", 1), ("07", 2), ("a", 3)], [("7", 4), ("07", 5)]])) == [("a", 1), ("07", 2), ("7", 4)]


def test_a_failed_export_leaves_the_last_one_as_it_was(redis_server, tmp_path):
    (tmp_path / "all.csv").write_text("last week's")
    with pytest.raises(UserError):
        export(str(tmp_path / "all.csv"), store=RedisSettings(redis=redis_server.url.replace("//", "//nobody:wrong@")))
    assert (tmp_path / "all.csv").read_text() == "last week's"
