from playwright.sync_api import expect


def test_the_page_draws_everything_as_text_and_asks_no_other_host(chromium, address, markup):
    page = chromium.new_page()
    asked, complaints = [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.goto(address)

    expect(page.locator("#lag")).to_have_text("3,400", timeout=30_000)
    expect(page.locator("#mix-chart .ytick")).to_have_text([markup, "萌宠"])  # Plotly lists labels from the bottom.
    page.fill("#user", markup)
    expect(page.locator("#profile-chart .ytick")).to_have_text(["2024", markup])
    expect(page.locator("#profile-chart .bartext")).to_have_text(["75%", "25%"])
    page.fill("#user", f"{markup}?")
    expect(page.locator("#summary")).to_have_text(f"{markup}? has no profile.")

    page.fill("#query", "猫粮 <script>")
    page.click("#submit")
    expect(page.locator("#answer-chart .ytick").last).to_have_text("萌宠")
    expect(page.locator("#words")).to_contain_text("猫")
    assert page.locator("img, b").count() == 0 and page.title() == "query-interests"
    assert complaints == [] and all(url.startswith(address) for url in asked)
    page.close()
