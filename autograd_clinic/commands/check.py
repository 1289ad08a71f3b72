"""Say whether this machine is ready for the course, and what to do if it is not.

Exit status: 0 if it is ready, and 1 if not.
"""

import argparse
import importlib.util
import re
import subprocess
import sys
from functools import partial
from importlib import metadata
from pathlib import Path

from autograd_clinic.course.catalogue import LESSONS
from autograd_clinic.course.copies import file_shadowing_helpers, installed_notebooks
from autograd_clinic.diagnosis.drawing.picture import run_dot

MAX_TEST_SECONDS = 180
MACHINE_TEST = (sys.executable, "-m", "autograd_clinic.course.machine_test")
REINSTALL = "Install the course again, as the README says."


class NotReady(Exception):
    """A check failed. The message says what is wrong, and what to do about it."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--download", action="store_true", help="fetch the lessons' language models ahead of time"
    )


def run(options: argparse.Namespace) -> int:
    failures = 0
    models = partial(language_models, options.download)
    for name, check in (CHECKS | {"Language models": models}).items():
        try:
            print(f"ok    {name}: {check()}", flush=True)
        except Exception as error:
            failures += 1
            print(f"FAIL  {name}: {error}", flush=True)
    print("Not ready. Start with the first FAIL." if failures else "This machine is ready.")
    return int(failures > 0)


def versions() -> str:
    found, problems = [f"Python {sys.version.split()[0]}"], []
    for line in metadata.requires("autograd-clinic") or ():
        requirement, _, extra = line.partition(";")
        if extra and "course" not in extra:
            continue
        name, _, oldest = requirement.partition(">=")
        try:
            version = metadata.version(name)
        except metadata.PackageNotFoundError:
            version = None
        if version is None or _numbers(version) < _numbers(oldest):
            state = "missing" if version is None else f"only {version}"
            problems.append(f'{name} is {state}. Run: python -m pip install "{requirement}"')
        elif oldest and name in ("torch", "gymnasium"):
            found.append(f"{name} {version}")
    if problems:
        raise NotReady("\n      ".join(problems))
    return ", ".join(found)


def graphviz() -> str:
    run_dot("digraph { weight -> loss }")
    return "it draws"


def widgets() -> str:
    if importlib.util.find_spec("ipywidgets") is None:
        raise NotReady("ipywidgets is missing. Run: python -m pip install ipywidgets")
    version = f"ipywidgets {metadata.version('ipywidgets')}"
    if importlib.util.find_spec("jupyterlab") is None:
        return f"{version}. No JupyterLab here: Colab, a hub or an editor has to show them"
    from jupyter_core.paths import jupyter_path

    extension = "@jupyter-widgets/jupyterlab-manager"
    if not any(Path(folder, extension).is_dir() for folder in jupyter_path("labextensions")):
        raise NotReady(
            "JupyterLab cannot show widgets. Run: python -m pip install --force-reinstall "
            "jupyterlab_widgets, and restart JupyterLab."
        )
    return f"{version}, and JupyterLab's extension for it"


def device() -> str:
    return _machine_test()


def training() -> str:
    return _machine_test(str(next(p for p in installed_notebooks() if p.stem == LESSONS[0].name)))


def language_models(may_download: bool) -> str:
    """Unlike the other checks, this shows its output, which is the progress of a download."""
    command = [*MACHINE_TEST, "--download" if may_download else "--models"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        raise NotReady(done.stdout.strip() or REINSTALL)
    return done.stdout.strip()


CHECKS = {
    "Versions": versions,
    "Graphviz": graphviz,
    "Widgets": widgets,
    "Device": device,
    "Training": training,
}


def _machine_test(*arguments: str) -> str:
    """Run `course.machine_test` in a new process, so that a driver's crash is reported too."""
    if own := file_shadowing_helpers(Path()):
        raise NotReady(
            f"your {own} hides the course's `helpers` package. Keep the notebooks in another "
            "folder, and run this there."
        )
    command = [*MACHINE_TEST, *arguments]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=MAX_TEST_SECONDS)
    except subprocess.TimeoutExpired:
        raise NotReady(
            f"it took over {MAX_TEST_SECONDS} s. Close other programs, or use Colab."
        ) from None
    if done.returncode:
        last_line = (done.stderr.strip().splitlines() or ["Python crashed."])[-1]
        advice = REINSTALL if "Import" in last_line or "module" in last_line else ""
        if not advice and "CLINIC_" not in last_line:
            advice = "If you have a GPU, set CLINIC_DEVICE=cpu and try again."
        raise NotReady(f"{last_line} {advice}".strip())
    return done.stdout.strip()


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version.split("+")[0])[:3]]
