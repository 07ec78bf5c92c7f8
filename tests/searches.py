"""A small model, and seeded searches for it."""

import json
import time

from tests.models import publish

WORDS = {
    "萌宠": ["猫粮", "狗粮", "布偶猫", "柯基", "仓鼠", "猫砂"],
    "旅游": ["机票", "民宿", "签证", "自驾游", "景点", "攻略"],
    "美食": ["火锅", "红烧肉", "菜谱", "烘焙", "小吃", "饺子"],
    "汽车": ["油耗", "二手车", "轮胎", "发动机", "越野车", "变速箱"],
    "体育": ["足球", "篮球", "马拉松", "世界杯", "羽毛球", "游泳"],
    "财经": ["股票", "基金", "汇率", "利率", "期货", "理财"],
}
UNKNOWN = "zzqqxx"
JUNE_2024 = 1_717_200_000_000
DAY = 86_400_000


def days_ago(days):
    return int(time.time() * 1000 - days * DAY)


def small_model(folder, words=WORDS, **options):
    rows = [(category, f"{a} {b}") for category, terms in words.items() for a in terms for b in terms if a <= b]
    return publish(folder, rows, **options)


def some_searches(random, count, users=1500, start=JUNE_2024, days=30):
    """(user, query, time), out of time order. A fifth are one user's, and some have no known term."""
    terms = [term for terms in WORDS.values() for term in terms]
    return [
        (
            "hot" if random.random() < 0.2 else f"{random.randrange(users):05}",
            UNKNOWN if random.random() < 0.05 else " ".join(random.sample(terms, random.choice([1, 1, 2, 3]))),
            start + random.randrange(days * 86_400_000),
        )
        for _ in range(count)
    ]


def as_json(search):
    return json.dumps(dict(zip(("user_id", "query", "ts"), search, strict=True)), ensure_ascii=False).encode()
