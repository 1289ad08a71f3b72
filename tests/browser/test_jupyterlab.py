"""A learner's first lesson, in real JupyterLab."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from maintenance import ROOT, select

from tests.course.support import exercises_in
from tests.diagnosis.test_magic import SET_UP

pytestmark = pytest.mark.browser
(LESSON,) = select(["01"])
OFFLINE = [
    "--no-browser",
    "--LabApp.news_url=",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


@contextmanager
def serving(command, folder, **variables):
    """Start JupyterLab with its settings in `folder`, and give its address and token."""
    for name in ("config", "data", "runtime"):
        variables[f"JUPYTER_{name.upper()}_DIR"] = str(folder / name)
    server = subprocess.Popen(
        command, cwd=folder, env=os.environ | variables, start_new_session=True
    )
    try:
        deadline = time.monotonic() + 90
        while not list(folder.glob("runtime/jpserver-*-open.html")):
            assert server.poll() is None and time.monotonic() < deadline, "JupyterLab did not start"
            time.sleep(0.2)
        info = json.loads(next(folder.glob("runtime/jpserver-*.json")).read_text())
        assert info["token"]
        yield info
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait(30)


@pytest.fixture
def lesson_url(tmp_path):
    """A server with no settings and no trusted notebooks of its own."""
    shutil.copy(LESSON, tmp_path)
    settings = tmp_path / "config/lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)
    # Otherwise cells out of view are not in the page.
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    command = [sys.executable, "-m", "jupyterlab", "--allow-root", "--ip=127.0.0.1", *OFFLINE]
    # On a fast machine, one seed ends before its chart is drawn a second time.
    with serving(command, tmp_path, CLINIC_MAX_SEEDS="3") as info:
        yield f"{info['url']}lab/tree/{LESSON.name}?token={info['token']}"


def test_read_run_try_solve_and_reopen(page, lesson_url, tmp_path):
    def menu(name, item):
        page.get_by_role("menuitem", name=name, exact=True).click()
        page.locator(".lm-Menu").get_by_text(item, exact=True).click()

    def output_of(code):
        return page.locator(".jp-CodeCell", has_text=code).first.locator(".jp-OutputArea")

    def assert_try_it_is_a_picture():
        try_it.locator("img").scroll_into_view_if_needed()
        assert try_it.locator("img:visible").count() == 1 and not try_it.locator("select").count()
        assert try_it.inner_text().strip(" \n[]:0123456789") == ""

    page.goto(lesson_url)
    picture = output_of("diagnosis.graph()").locator("img")
    picture.wait_for()
    page.wait_for_function("image => image.naturalWidth > 300", arg=picture.element_handle())
    assert page.locator(".jp-mod-trusted").count() == 0
    # Untrusted, "Try it" is a picture, and the animation already moves.
    try_it, animation = output_of("try_it("), output_of("display.animate(").locator("img")
    assert_try_it_is_a_picture()
    first, deadline = animation.screenshot(), time.monotonic() + 10
    while animation.screenshot() == first:
        assert time.monotonic() < deadline, "the animation stands still"

    page.get_by_text("| Idle").wait_for()
    menu("Run", "Run All Cells")
    curves, seen = output_of("train_and_plot("), set()
    curves.get_by_text("passes: the median").wait_for(state="detached")
    while not curves.get_by_text("passes: the median").count():
        seen.add(curves.locator("img").get_attribute("src"))
        page.wait_for_timeout(200)
    assert len(seen) > 1, "the curve should grow"
    output_of('exercises.check("01"').get_by_text("No gradient reaches").wait_for()

    status, variant = try_it.get_by_role("status"), try_it.get_by_label("variant")
    variant.press("ArrowDown")
    variant.press("ArrowDown")
    status.get_by_text("does not require grad").wait_for()
    assert "line 8: loss.backward()" in status.inner_text()
    variant.select_option("half_fixed_update")
    try_it.locator("img:visible").wait_for()

    _, _, starter, solution = exercises_in(LESSON)[0]
    editor = page.locator(".jp-CodeCell .cm-content", has_text="def my_update")
    half_right = starter.replace("@torch.no_grad()\n", "")
    for code, verdict in ((half_right, "softmax over the actions"), (solution, "Passed.")):
        editor.click()
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.insert_text(code)
        page.keyboard.press("Shift+Enter")
        page.keyboard.press("Shift+Enter")
        page.locator(".jp-OutputArea", has_text=verdict).wait_for()
    page.locator(".jp-CodeCell .cm-content", has_text="yours").click()
    page.keyboard.press("Shift+Enter")
    output_of("yours").get_by_text("passes: the median").wait_for()
    assert page.locator('[data-mime-type="application/vnd.jupyter.stderr"]').count() == 0

    page.keyboard.press("ControlOrMeta+s")
    deadline = time.monotonic() + 60
    while "curves of yours" not in (tmp_path / LESSON.name).read_text("utf-8"):
        assert time.monotonic() < deadline, "the notebook was not saved"
        page.wait_for_timeout(200)
    assert "widget-view" not in (tmp_path / LESSON.name).read_text("utf-8")
    menu("Kernel", "Shut Down Kernel")
    page.reload()
    assert_try_it_is_a_picture()
    assert output_of("yours").locator("img").count() == 1


def run_all(page, lesson_url, tmp_path, sources):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    page.goto(lesson_url.replace(LESSON.name, "mine.ipynb"))
    page.get_by_text("| Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()


LONG_RUN = """
import torch
from helpers import display

def train(length):
    for i in range(length):
        yield torch.nn.Linear(1, 1), (i + 1) / length, {"step": i}

display.try_it(lambda length: {"run": train(length)}, length=[5, 500_000])
"""


def test_a_long_run_starts_and_stops_by_keyboard(page, lesson_url, tmp_path):
    run_all(page, lesson_url, tmp_path, [LONG_RUN])
    output = page.locator(".jp-OutputArea")
    output.locator(".jp-OutputArea-executeResult select").press("ArrowDown")
    output.get_by_text("Running...").wait_for()
    output.locator("img:visible").wait_for()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    output.get_by_text("Stopped at").wait_for()


def test_an_endless_cell_shows_its_findings_and_an_interrupt_gives_the_report(
    page, lesson_url, tmp_path
):
    sources = ["%load_ext autograd_clinic\n" + SET_UP, "%%diagnose\nwhile True:\n    update()"]
    run_all(page, lesson_url, tmp_path, sources)
    output = page.locator(".jp-OutputArea", has_text="cell [1], line 5, in Net.forward()")
    output.get_by_text("Interrupt the kernel").wait_for()
    page.locator('[data-command="notebook:interrupt-kernel"]').first.click()
    output.locator("img").wait_for()
    output.get_by_text("KeyboardInterrupt").first.wait_for()
    page.screenshot(path=tmp_path / "report.png")
    assert "still running" not in output.inner_text() and "Traceback" not in output.inner_text()
    assert "file:" not in output.inner_html()


@pytest.mark.further
def test_the_terminal_of_make_lab_has_the_courses_python(page, tmp_path):
    """Start-up files put another `python` first, and JupyterLab starts in `notebooks`."""
    (tmp_path / "python").write_text("#!/bin/sh\necho wrong")
    (tmp_path / "python").chmod(0o755)
    for name in (".bashrc", ".bash_profile"):
        (tmp_path / name).write_text(f"export PATH={tmp_path}:$PATH")
    # `-o` keeps `make` from building the environment again under the running tests.
    environment = Path(sys.prefix).name
    make = ["make", "-C", ROOT, "-o", f"{environment}/.ready", f"ENV={environment}", "lab"]
    with serving(
        [*make, f"ARGS={' '.join(OFFLINE)}"], tmp_path, HOME=str(tmp_path), SHELL="/bin/bash"
    ) as info:
        page.goto(
            f"http://127.0.0.1:{info['port']}/lab/tree/notebooks/{LESSON.name}?token={info['token']}"
        )
        page.get_by_text("| Idle").wait_for()
        page.locator('.jp-FileBrowser [data-command="launcher:create"]').click()
        page.locator(".jp-LauncherCard", has_text="Terminal").click()
        page.locator(".xterm-screen").wait_for()
        page.wait_for_timeout(1000)
        log = tmp_path / "log"
        page.keyboard.type(
            f"python examples/05_ppo_shared_encoder.py &> {log}; echo ended >> {log}\n"
        )
        deadline = time.monotonic() + 90
        while not (log.exists() and "ended" in log.read_text("utf-8")):
            assert time.monotonic() < deadline, "the command did not end"
            page.wait_for_timeout(200)
    assert "modified by an inplace operation" in log.read_text("utf-8")
