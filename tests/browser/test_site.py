"""The site that `make site` built."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from maintenance import LESSONS, ROOT

from autograd_clinic.course.catalogue import CATALOGUE

pytestmark = pytest.mark.browser

MESSAGES = {
    error.example: {other.number for other in CATALOGUE if error in other.errors}
    for entry in CATALOGUE
    for error in entry.errors
    if error.example
}


@pytest.fixture(scope="module")
def site():
    assert (ROOT / "build/site/index.html").exists(), "Run `make site` first."
    handler = partial(SimpleHTTPRequestHandler, directory=ROOT / "build/site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("message", MESSAGES, ids=lambda message: message[12:40])
def test_a_pasted_message_finds_its_lesson(page, site, message):
    page.goto(site)
    page.get_by_role("heading", name="Find your bug").wait_for()
    page.get_by_placeholder("Search").click()
    page.get_by_text("Type to start searching").wait_for()
    page.get_by_placeholder("Search").fill(message)
    page.keyboard.press("End")
    results = page.locator(".md-search-result__item > a")
    results.first.wait_for(timeout=20_000)
    found = [link.get_attribute("href").split("/")[3][:2] for link in results.all()[:3]]
    assert MESSAGES[message].intersection(found)


def test_every_lesson_shows_its_pictures_and_formulas(page, site):
    for lesson in LESSONS:
        page.goto(f"{site}/{lesson.stem}.html")
        images = page.locator("article img[width]").evaluate_all(
            "all => all.map(i => i.naturalWidth && i.alt)"
        )
        assert len(images) >= 5 and all(images)
        assert page.locator('article math[display="block"]').count()
        assert "$" not in page.locator("article").inner_text()


def test_the_primers_slider_steps_through_backward(page, site):
    page.goto(site)
    page.get_by_label("Step", exact=True).fill("3")
    (picture,) = page.locator("article form img:visible").all()
    assert "12 to w" in picture.get_attribute("alt")


def test_a_lesson_links_to_its_script(page, site):
    page.goto(f"{site}/{LESSONS[0].stem}.html")
    link = page.get_by_role("link", name=f"examples/{LESSONS[0].stem}.py").get_attribute("href")
    assert "gym.make" in page.request.get(f"{site}/{link}").text()
