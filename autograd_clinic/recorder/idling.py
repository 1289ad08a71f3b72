"""Notes which lines run while an agent plays and no update comes, to find the one in the way."""

import sys
from types import FrameType
from typing import Any

from autograd_clinic.facts.recording import Recording

# Tracing is slow, so it is on for only a few steps after each of these.
FIRST_STEPS, STEPS_TRACED = {64 * 2**power for power in range(20)}, 32


class LineSampler:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.numbers = recording, recording.numbers
        self._steps_left = 0

    def after_env_step(self) -> None:
        if self._steps_left:
            self._steps_left -= 1
            if not self._steps_left or self.recording.pass_count:
                self.stop()
        elif self.numbers.env_step_count in FIRST_STEPS and not self.recording.pass_count:
            self._start()

    def stop(self) -> None:
        self._steps_left = 0
        if sys.gettrace() == self._trace:
            sys.settrace(None)
            for frame in self._stack():
                if frame.f_trace == self._trace:
                    frame.f_trace = None

    def _start(self) -> None:
        """Not under a debugger, nor before there is an optimizer to wait for."""
        if sys.gettrace() is None and self.recording.optimizers:
            self._steps_left = STEPS_TRACED
            for frame in self._stack():
                if self._may_trace(frame):
                    frame.f_trace = self._trace
            sys.settrace(self._trace)

    def _trace(self, frame: FrameType, event: str, _: object) -> Any:
        if not self._may_trace(frame):
            return None
        self.numbers.lines_run.add((frame.f_code.co_filename, frame.f_lineno))
        return self._trace

    def _may_trace(self, frame: FrameType) -> bool:
        """Before Python 3.13, tracing a function writes into what its `locals()` returned."""
        code = frame.f_code
        return code.co_filename in self.numbers.files and "locals" not in code.co_names

    @staticmethod
    def _stack() -> list[FrameType]:
        frames = [sys._getframe(1)]
        while frames[-1].f_back is not None:
            frames.append(frames[-1].f_back)
        return frames
