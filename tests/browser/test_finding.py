"""From an error or a symptom to a lesson: the front page's box, and the ordinary search."""

import json
import re
import textwrap
from pathlib import Path

import pytest
import torch

from autograd_clinic.course import catalogue
from tests.browser.messages import PASTED, each_message, each_symptom, printed_by

pytestmark = pytest.mark.browser


@pytest.fixture
def ask(page, site):
    page.goto(site)

    def ask(text):
        page.get_by_label("Paste a whole traceback").fill(text)
        return [title[:2] for title in page.locator(".finder li a").all_inner_texts()]

    return ask


@pytest.fixture
def search(page, site):
    from playwright.sync_api import expect

    page.goto(site)
    page.locator(".md-search__button").click()
    field, results = page.get_by_role("combobox"), page.get_by_role("option")

    def search(text, lessons, typed=False):
        field.fill("")
        expect(results).to_have_count(0)
        field.press_sequentially(text) if typed else page.keyboard.insert_text(text)
        first = re.compile(rf"/({'|'.join(lessons)})_\w+\.html")
        expect(results.first, text).to_have_attribute("href", first, timeout=20_000)

    return search


def test_every_indexed_error_is_pasted():
    indexed = {error for entry in catalogue.CATALOGUE for error in entry.errors}
    assert set(PASTED) <= indexed == set(catalogue.ERRORS.values())


def test_the_box_answers_each_error_however_it_was_copied(ask):
    for text, lesson in each_message():
        wrapped, coloured = textwrap.fill(text, 37), text.replace(": ", "\x1b[0m: \x1b[0;31m")
        for form in (text, wrapped, coloured, text.replace("'", "\u2019").upper()):
            assert ask(form)[:1] == [lesson], form


def test_the_box_answers_each_symptom_in_the_order_of_the_index(ask):
    for text, lessons in each_symptom():
        assert ask(text)[: len(lessons)] == lessons, text


@pytest.mark.parametrize("opened", ["served", "from disk"])
def test_the_box_takes_other_words_and_leads_to_the_page(page, ask, opened, built):
    if opened == "from disk":
        page.unroute_all()
        page.goto((built / "index.html").as_uri())
    assert ask("my parameters don't update")[0] in ("01", "02", "12", "17")
    assert ask("Q values keep exploding")[0] in ("08", "14")
    assert ask("memory grows every episode") == ask("GPU memory leak") == ["04"]
    assert ask("nan")[0] == "10"
    page.locator(".finder li a").first.click()
    assert page.locator("h1").inner_text().startswith("10.")


def test_the_rest_of_a_traceback_chooses_among_an_errors_lessons(ask):
    def printed(error):
        return printed_by(PASTED[error][1])

    cut, twice = printed(catalogue.ERRORS["no_grad_fn"]), printed(catalogue.ERRORS["second_time"])
    assert ask(cut) == ask("self.dataset = coloration\n" + cut) == ["01", "02", "17"]
    assert ask("loss = Variable(td.data)\n" + cut)[0] == "02"
    assert ask("UserWarning: None of the inputs have requires_grad=True\n" + cut)[0] == "17"
    assert ask('File "train_lstm.py", line 9\n' + twice)[0] == "04"
    assert ask(printed(catalogue.ERRORS["target_size"]) + twice) == ["09", "04", "06"]


def test_only_that_very_error_is_said_to_be_in_a_lesson(page, ask):
    negative_std = printed_by(lambda: torch.distributions.Normal(0.0, -torch.ones(2), True))
    lora = 'File "peft/tuners/lora/layer.py"\ntorch.OutOfMemoryError: CUDA out of memory.'
    for text in (negative_std, lora, "ValueError: too many values to unpack (expected 3)"):
        assert ask(text) == []
    warning = printed_by(PASTED[catalogue.ERRORS["target_size"]][1])
    for text in (f"{warning}RuntimeError: Found dtype Double but expected Float", "out of memory"):
        assert len(ask(text)) == 1
        assert "This error is in" not in page.locator(".finder").inner_text()


@pytest.mark.parametrize(("part", "least"), [("tuning", 59), ("held_back", 15)])
def test_real_titles_find_a_fitting_lesson_or_the_method(ask, part, least):
    """The labels are model-labelled. Tune only on the first part."""
    threads = json.loads(Path(__file__).with_name("titles.json").read_bytes())[part]
    # The method is offered under every list of answers.
    found = [{*[*ask(thread["title"]), "20"][:3]} for thread in threads]
    fits = [{*thread["lessons"], *["20"] * thread["general"]} for thread in threads]
    assert sum(map(bool, map(set.intersection, found, fits))) >= least


def test_a_language_model_lesson_needs_words_that_point_there(page, ask):
    for text in ("loss explodes", "my ppo does not converge", "reward is flat"):
        assert ask(text) and {*ask(text)}.isdisjoint({"17", "18", "19", "22"})
        assert all("Check: " in row for row in page.locator(".finder li").all_inner_texts())
    assert ask("my LLM's reward is flat")[0] in ("17", "19")


def test_from_disk_the_search_works_and_back_keeps_the_text(page, ask, built):
    from playwright.sync_api import expect

    page.unroute_all()
    page.goto((built / "index.html").as_uri())
    answers = ask("reward is flat")
    page.locator(".finder li a").first.click()
    page.go_back()
    page.locator(".finder li a").first.wait_for()
    assert [title[:2] for title in page.locator(".finder li a").all_inner_texts()] == answers
    page.locator(".md-search__button").click()
    page.get_by_role("combobox").press_sequentially("retain_graph")
    # The results for a half-typed word can still be showing.
    expect(page.get_by_role("option").first).to_contain_text("retain_graph", use_inner_text=True)


def test_with_no_match_it_says_so_and_points_on(page, ask):
    other = printed_by(lambda: torch.ones(2, 3) @ torch.ones(2, 3))
    for text in (other, "how do I bake bread", "???", "日本語"):
        assert ask(text) == []
        assert "No lesson" in page.locator(".finder").inner_text()
    for name in ("the method", "autograd-clinic diagnose", "autograd-clinic probe"):
        link = page.locator(".finder").get_by_role("link", name=name)
        assert page.request.get(link.evaluate("link => link.href")).ok
    assert ask("  ") == [] and "No lesson" not in page.locator(".finder").inner_text()


def test_pasted_text_stays_text_and_goes_nowhere(page, ask):
    page.wait_for_load_state("networkidle")
    requests, address = [], page.url
    page.on("request", lambda request: requests.append(request.url))
    assert ask('<img src="x.png"><b>only for scalar outputs</b> in <module>') == ["03"]
    page.keyboard.press("Enter")
    page.context.grant_permissions(["clipboard-write"])
    log = "a long log line 123\n" * 20_000 + "found invalid values"
    page.evaluate("text => navigator.clipboard.writeText(text)", log)
    page.keyboard.press("ControlOrMeta+V")
    assert page.locator(".finder li a").last.inner_text().startswith("03")
    assert page.locator(".finder li a").first.inner_text().startswith("10")
    assert not page.locator(".finder :is(img, b)").count()
    assert requests == [] and page.url == address


def test_the_search_puts_the_lesson_of_a_pasted_error_first(search):
    for text, lesson in each_message():
        search(text, [lesson])


@pytest.mark.further
def test_the_search_puts_the_lesson_of_a_typed_message_or_symptom_first(search):
    for error, (lesson, *_) in PASTED.items():
        search(error.fragment, [lesson], typed=True)
    search("Probability tensor contains either `inf`, `nan`", ["10"], typed=True)
    search("The weights never change", ["01", "02", "12", "17"], typed=True)
    for text, lessons in each_symptom():
        search(text, lessons)
