"""The slides that `make slides` builds."""

import pytest
from maintenance import LESSONS

from tests.course.support import cells

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def folder():
    import slides  # it needs the `dev` extra, which `make test` does without

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sys.argv", ["slides.py"])
        slides.main()
    return slides.ROOT / "build" / "slides"


def test_each_prediction_comes_on_the_slide_before_its_answer(page, folder):
    page.unroute_all()
    for lesson in LESSONS:
        page.goto((folder / f"{lesson.stem}.html").as_uri())
        texts = [text.strip() for text in page.locator("section").all_text_contents()]
        answers = [i for i, text in enumerate(texts) if text.startswith("The answer.")]
        assert len(answers) == len(cells(lesson, "reveal")) and "In short" not in "".join(texts)
        assert page.evaluate("[...document.images].every(one => one.naturalWidth)")
        assert all("Predict." in texts[i - 1] for i in answers), lesson.stem


def test_a_graph_is_shown_whole_and_then_enlarged(page, folder):
    page.unroute_all()
    page.set_viewport_size({"width": 1280, "height": 720})
    page.goto((folder / "09_ppo_freed_graph.html").as_uri())
    graph = page.get_by_alt_text("The graph as torchviz draws it")
    number = graph.evaluate("one => slides.indexOf(one.closest('section')) + 1")
    page.goto(f"{page.url}#{number}")
    assert (whole := graph.bounding_box())["height"] < 720
    page.keyboard.press("ArrowRight")
    assert graph.bounding_box()["width"] > 1.5 * whole["width"]
