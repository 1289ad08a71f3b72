"""The record of `make test-gpu`: every outcome and figure, on disk as soon as it is known."""

import time

import pytest
from maintenance import save


class Results:
    """A pytest plugin. A run that is cut short keeps what it had, and names what it lacks."""

    def __init__(self, config):
        self.file, minutes = config.option.timings, config.option.minutes
        self.deadline = time.monotonic() + 60 * minutes if minutes else None
        self.outcomes = {}
        self.figures = {"device": config.option.gpu_device, "tests": self.outcomes}

    def add(self, subject, **figures):
        self.figures.setdefault(subject, {}).update({k: round(v, 2) for k, v in figures.items()})
        save(self.figures, self.file)

    def seconds_left(self):
        """None without a limit. Past the limit, this skips the test that asks."""
        if self.deadline is None:
            return None
        if (left := self.deadline - time.monotonic()) <= 0:
            pytest.skip("out of time")
        return left

    def pytest_collection_finish(self, session):
        for item in session.items:
            self.outcomes[item.nodeid] = "not run"
        save(self.figures, self.file)

    def pytest_runtest_logreport(self, report):
        if report.skipped:
            self.outcomes[report.nodeid] = report.longrepr[2]
        elif report.failed:
            self.outcomes[report.nodeid] = f"Failed: {report.longreprtext[-2000:]}"
        elif report.when == "call":
            self.outcomes[report.nodeid] = "passed"
        save(self.figures, self.file)
