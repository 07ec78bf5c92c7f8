import numpy as np

from training.report.metrics import Outcomes
from training.report.page import render
from training.report.summary import Mistake, Summary

MARKUP = ["</script><script>window.ran = true</script>", '<a href="#x">萌宠</a> &amp; <b>co</b>', "007"]


def page_with_markup_everywhere():
    random = np.random.default_rng(1)
    probabilities = random.dirichlet([0.5] * 3, 300)
    outcomes = Outcomes(MARKUP, 0.6).add(random.integers(3, size=300), probabilities, probabilities.max(axis=1) < 0.6)
    summary = Summary(outcomes.metrics(), dict.fromkeys(MARKUP, MARKUP), [Mistake(*MARKUP, 0.9)])
    return render("v1", summary, dict.fromkeys(MARKUP, 100), {"Corpus": MARKUP[0]}, MARKUP[:1])


def test_the_charts_draw_with_no_network_and_users_text_stays_text(chromium, tmp_path):
    (tmp_path / "report.html").write_text(page_with_markup_everywhere(), "utf-8")
    page, errors, requests = chromium.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    for chart in ("#coverage .point", "#reliability .point", "#confusion .hm image"):
        page.wait_for_selector(chart)
    assert sorted(page.locator("#confusion .ytick").all_text_contents()) == sorted(MARKUP)
    assert page.locator("#mistakes td").all_text_contents() == [*MARKUP, "90.0%"]
    assert page.locator("main a, main b").count() == 0
    assert page.evaluate("window.ran") is None
    assert (errors, [url for url in requests if not url.startswith(("file:", "data:", "blob:"))]) == ([], [])


def test_markup_in_any_text_is_escaped():
    assert "<script>window.ran" not in page_with_markup_everywhere()


def test_a_model_of_keyword_lists_gets_its_words_and_no_figures():
    page = render("v1", Summary(None, {"萌宠": ["猫咪"]}, []), {"萌宠": 1200}, {}, [])
    assert "猫咪" in page and "1,200" in page
    assert "Accuracy" not in page and "<script" not in page
