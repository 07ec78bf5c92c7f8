import pytest

from tests.models import publish

KEYWORDS = [("萌宠", word) for word in ("猫粮", "猫砂", "狗粮")] + [
    ("汽车", word) for word in ("轮胎", "油耗", "二手车")
]


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    publish(folder, keywords=KEYWORDS)
    return str(folder)


@pytest.fixture
def log(tmp_path):
    """1,830 searches by users whose ids begin with `user-`. Query n is searched 60 - n times."""
    queries = [f"{('猫粮', '轮胎', '仓鼠', '天气')[n % 4]} {n}" for n in range(60)]
    lines = [f"user-{n}-{k},{query},1706702700\n" for n, query in enumerate(queries) for k in range(60 - n)]
    (tmp_path / "log.csv").write_text("user_id,query,ts\n" + "".join(lines), "utf-8")
    return str(tmp_path / "log.csv")
