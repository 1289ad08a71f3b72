"""The widget behind "Try it": drop-down lists, and the result of the run that they choose.

It works on ipywidgets 7.7 and 8. Its output also holds a plain PNG, which is what a saved notebook
shows: `course/saving.py` takes the widget out when the notebook is saved.
"""

import asyncio
import html
import io
import sys
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import redirect_stderr, redirect_stdout, suppress
from typing import Any, ClassVar

import ipywidgets
from IPython import get_ipython
from IPython.display import display

from autograd_clinic.course.messages import describe_error
from autograd_clinic.course.saving import MARK, WIDGET_VIEW
from autograd_clinic.diagnosis import Picture

# A run yields pictures, and the fraction of it that is done. What it prints is shown too.
Steps = Generator[Picture | float, None, None]
SLICE_SECONDS = 0.1  # between two slices of a run, the kernel reads clicks
# JupyterLab takes the arrow keys and Enter for itself, unless the control has this attribute. No
# widget can set one, so a picture that fails to load does.
_KEEP_THE_KEYS = (
    """<img alt="" hidden src="data:," onerror="this.closest('.widget-vbox').addEventListener("""
    """'focusin', event => event.target.setAttribute('data-lm-suppress-shortcuts', ''))">"""
)


class Panel:
    """It is no `Widget`, because in ipywidgets 7 a widget's output can hold nothing else."""

    # Runs share PyTorch's random numbers, so only one runs at a time, and none beside a cell.
    _running: ClassVar["Panel | None"] = None

    def __init__(self, run: Callable[..., Steps], options: Mapping[str, Mapping[str, Any]]) -> None:
        """`options` maps each of `run`'s arguments to its choices, by label."""
        for name, choices in options.items():
            if not choices:
                raise ValueError(f"there is nothing to choose from for {name!r}")
        self._run, self._options = run, options
        self._steps: Steps | None = None
        self._printed, self._status = io.StringIO(), ""
        self.picture: Picture | None = None
        self._loop = _loop_that_shows_updates()
        self._pausing_on: asyncio.AbstractEventLoop | None = None  # if None, a run never pauses
        self.controls = {
            name: ipywidgets.Dropdown(
                options=list(choices),
                description=name,
                style={"description_width": "initial"},
                layout={"width": "auto", "margin": "2px 16px 2px 0"},
            )
            for name, choices in options.items()
        }
        self.again = ipywidgets.Button(description="Run again")
        self.stop = ipywidgets.Button(description="Stop")
        self.bar = ipywidgets.FloatProgress(max=1)
        self._note = ipywidgets.HTML()
        self._image = ipywidgets.Image(layout={"max_width": "100%", "align_self": "flex-start"})
        row = [*self.controls.values(), self.again, self.stop, self.bar]
        row.append(ipywidgets.HTML(_KEEP_THE_KEYS))
        top = ipywidgets.HBox(row, layout={"flex_flow": "row wrap"})
        self._box = ipywidgets.VBox([top, self._note, self._image])
        for control in self.controls.values():
            control.observe(lambda _: self._soon(self._start), "value")
        self.again.on_click(lambda _: self._soon(self._start))
        self.stop.on_click(lambda _: self._soon(self._halt))
        if shell := get_ipython():
            shell.events.register("pre_run_cell", _halt_any_run)
        self._run_in_the_cell()

    @property
    def text(self) -> str:
        """What the run printed, and then its error or its state."""
        return "\n".join(filter(None, [self._printed.getvalue().rstrip(), self._status]))

    def _run_in_the_cell(self) -> None:
        """Make the first run at once, so that it is saved. A passing output shows its progress."""
        bundle = self._view() | {"text/plain": ""}
        passing = get_ipython() and display(bundle, raw=True, display_id=True, metadata={MARK: {}})
        try:
            self._start()
        finally:
            self._pausing_on = self._loop
            if passing:
                passing.update({"text/plain": ""}, raw=True)

    def _soon(self, action: Callable[[], None]) -> None:
        # JupyterLab delivers a widget's events on a thread of their own, beside a running cell.
        if self._loop:
            self._loop.call_soon_threadsafe(action)
        else:
            action()

    def _start(self) -> None:
        _halt_any_run()
        chosen = {name: self._options[name][c.value] for name, c in self.controls.items()}
        Panel._running, self._steps = self, self._run(**chosen)
        self._printed, self.picture, self.bar.value = io.StringIO(), None, 0
        self._show(
            "Running..." if self._pausing_on else "Running... To stop, interrupt the kernel."
        )
        self._advance(self._steps)

    def _advance(self, steps: Steps) -> None:
        if steps is not self._steps:  # it was stopped, or replaced by another
            return
        deadline = time.monotonic() + SLICE_SECONDS
        try:
            with redirect_stdout(self._printed), redirect_stderr(self._printed):
                for step in steps:
                    if isinstance(step, Picture):
                        self.picture = step
                        self._image.value, self._image.width = step.png, step.width
                        self._show(self._status)
                    else:
                        self.bar.value = step
                    if self._pausing_on and time.monotonic() > deadline:
                        self._pausing_on.call_later(0.005, self._advance, steps)
                        return
            self._end("")
        except Exception as error:  # Jupyter would hide it in its log
            self.picture = None
            self._end(describe_error(error))
        except KeyboardInterrupt:
            self._halt()
            if not self._pausing_on:
                raise

    def _halt(self) -> None:
        if self._steps:
            self._end(f"Stopped at {self.bar.value:.0%}.")

    def _end(self, status: str) -> None:
        if self._steps:
            self._steps.close()  # which puts back the global settings that training changes
        Panel._running = self._steps = None
        self._show(status)

    def _show(self, status: str) -> None:
        self._status = status
        self.stop.disabled = not (self._steps and self._pausing_on)
        self.bar.layout.visibility = "visible" if self._steps else "hidden"
        self._image.layout.display = None if self.picture else "none"
        style = "white-space:pre-wrap;line-height:1.4;margin:0"
        self._note.value = (
            f'<pre role="status" class="tex2jax_ignore mathjax_ignore" style="{style}">'
            f"{html.escape(self.text)}</pre>"
        )

    def _view(self) -> dict[str, Any]:
        view = {"model_id": self._box.model_id, "version_major": 2, "version_minor": 0}
        return {WIDGET_VIEW: view}

    def __repr__(self) -> str:
        chosen = ", ".join(f"{name}: {c.value}" for name, c in self.controls.items())
        parts = [f"With {chosen}.", self.text, self.picture.description if self.picture else ""]
        return "\n".join(filter(None, parts))

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = self.picture._repr_mimebundle_() if self.picture else ({}, {})
        return data | self._view() | {"text/plain": repr(self)}, metadata | {MARK: {}}


def _halt_any_run(*_: object) -> None:
    if Panel._running:
        Panel._running._halt()


def _loop_that_shows_updates() -> asyncio.AbstractEventLoop | None:
    """Return the kernel's event loop. Without one, a run goes on to its end in one piece."""
    # Colab shows no update that is made between two messages (colabtools, issue 3373).
    if "google.colab" not in sys.modules:
        with suppress(RuntimeError):
            return asyncio.get_running_loop()
    return None
