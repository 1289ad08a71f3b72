"""A learner's first lesson, in real JupyterLab."""

import json
import os
import shutil
import subprocess
import sys
import time

import nbformat
import pytest
from maintenance import select

from tests.course.support import exercises_in
from tests.diagnosis.test_magic import SET_UP

pytestmark = pytest.mark.browser
(LESSON,) = select(["01"])


@pytest.fixture
def lesson_url(tmp_path):
    """A server with no settings and no trusted notebooks of its own."""
    shutil.copy(LESSON, tmp_path)
    settings = tmp_path / "config/lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)
    # Otherwise cells out of view are not in the page.
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    folders = {
        f"JUPYTER_{name.upper()}_DIR": str(tmp_path / name)
        for name in ("config", "data", "runtime")
    }
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1",
         "--LabApp.news_url=", "--LabApp.extension_manager=readonly",
         "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"],
        cwd=tmp_path, env=os.environ | folders,
    )  # fmt: skip
    try:
        deadline = time.monotonic() + 90
        while not list(tmp_path.glob("runtime/jpserver-*-open.html")):
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.2)
        info = json.loads(next(tmp_path.glob("runtime/jpserver-*.json")).read_text())
        assert info["token"]
        yield f"{info['url']}lab/tree/{LESSON.name}?token={info['token']}"
    finally:
        server.terminate()
        server.wait(30)


def test_read_run_explore_and_solve(page, lesson_url):
    def run_all():
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()

    page.goto(lesson_url)
    picture = page.locator(".jp-CodeCell", has_text="report.graph()").locator(".jp-OutputArea img")
    picture.wait_for()
    page.wait_for_function("image => image.naturalWidth > 300", arg=picture.element_handle())
    assert page.locator(".jp-mod-trusted").count() == 0
    page.get_by_text("| Idle").wait_for()

    run_all()
    graph = page.locator("img.widget-image")
    graph.wait_for()
    page.locator(".widget-label", has_text="Done").wait_for()
    before = graph.screenshot()
    page.get_by_label("only the critic moved out", exact=True).check()
    page.locator(".widget-html", has_text="critic: gradient, moves").wait_for()
    page.wait_for_timeout(500)
    assert graph.screenshot() != before

    _, _, starter, solution = exercises_in(LESSON)[0]
    editor = page.locator(".jp-CodeCell .cm-content", has_text="def my_update")
    half_right = starter.replace("@torch.no_grad()\n", "")
    for code, verdict in ((half_right, "the softmax runs over the batch"), (solution, "Passed.")):
        editor.click()
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.insert_text(code)
        page.keyboard.press("Shift+Enter")
        page.keyboard.press("Shift+Enter")
        page.locator(".jp-OutputArea", has_text=verdict).wait_for()
    page.locator(".jp-CodeCell .cm-content", has_text="train_yours").click()
    page.keyboard.press("Shift+Enter")
    page.locator(".jp-CodeCell", has_text="train_yours").locator(".jp-RenderedImage img").wait_for()
    assert page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count() == 0


def test_an_endless_cell_shows_its_findings_and_an_interrupt_gives_the_report(
    page, lesson_url, tmp_path
):
    sources = ["%load_ext autograd_clinic\n" + SET_UP, "%%diagnose\nwhile True:\n    update()"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    page.goto(lesson_url.replace(LESSON.name, "mine.ipynb"))
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    output = page.locator(".jp-OutputArea", has_text="cell [1], line 5, in Net.forward()")
    output.get_by_text("Interrupt the kernel").wait_for()
    page.locator('[data-command="notebook:interrupt-kernel"]').first.click()
    output.locator("img").wait_for()
    output.get_by_text("KeyboardInterrupt").first.wait_for()
    page.screenshot(path=tmp_path / "report.png")
    assert "still running" not in output.inner_text() and output.get_by_role("link").count()
