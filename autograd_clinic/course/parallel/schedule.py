"""The kernel takes runs from the front of a queue, and its workers from the back."""

import os
import signal
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread

import loky
import psutil
import torch

from autograd_clinic.course.parallel.parcel import Job, Parcel, train_in_worker, warm_up
from helpers.training.runs import Run, weights_by_part

IDLE_SECONDS = 60  # a worker waits this long for the next cell, and then gives its memory back
BYTES_PER_WORKER = 2**30
_idle_workers: list[loky.ProcessPoolExecutor] = []


def runs_at_once() -> int:
    """`CLINIC_WORKERS`, or else as many as the idle cores and the free memory allow."""
    if text := os.environ.get("CLINIC_WORKERS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise ValueError(f"CLINIC_WORKERS must be a whole number from 1 up, not {text!r}")
        return int(text)
    idle = round((os.cpu_count() or 1) * (1 - psutil.cpu_percent(interval=0.1) / 100))
    cores = min(idle, loky.cpu_count()) // torch.get_num_threads()
    return max(1, min(cores, 1 + psutil.virtual_memory().available // BYTES_PER_WORKER))


def run_all(jobs: Sequence[Job], on_progress: Callable[[dict[int, Run]], None]) -> list[Run]:
    """`on_progress` gets the runs that have a curve so far, by their place in `jobs`."""
    team = _Team(jobs, min(runs_at_once(), len(jobs)) - 1 if len(jobs) > 1 else 0)
    runs: dict[int, Run] = {}

    def receive() -> None:
        while team.answers.empty():
            time.sleep(0.02)  # on Windows, an interrupt cannot end a wait on the queue
        place, answer = team.answers.get()
        if answer is None:
            team.left_over.append(place)
        else:
            runs[place] = team.parcels[place].unpack(answer)

    def train_here(place: int) -> None:
        def report(run: Run) -> None:
            runs[place] = run
            team.start(run)
            while not team.answers.empty():
                receive()
            on_progress(runs)

        jobs[place].run(report)

    try:
        while (place := team.next_for_the_kernel()) is not None or len(runs) < len(jobs):
            if place is None:
                receive()
                on_progress(runs)
            else:
                train_here(place)
    except BaseException:
        team.dismiss()
        raise
    return [runs[place] for place in range(len(jobs))]


class _Team:
    """One cell's workers. A thread feeds each, so that none is given a run before it is ready."""

    def __init__(self, jobs: Sequence[Job], size: int) -> None:
        self.waiting = deque(range(len(jobs)))
        self.left_over: list[int] = []
        self.answers: SimpleQueue[tuple[int, bytes | None]] = SimpleQueue()
        self.workers: list[loky.ProcessPoolExecutor] = []
        self.parcels: list[Parcel] = []
        with suppress(Exception):  # such as an open file among the notebook's variables
            self.parcels = [Parcel(job) for job in jobs] if size else []
        self.to_start = size if self.parcels else 0

    def start(self, first: Run) -> None:
        """Only a run that has begun shows its device, and a GPU is not shared out."""
        count, self.to_start = self.to_start, 0
        if count and all(w.is_cpu for part in weights_by_part(first.agent).values() for w in part):
            for _ in range(count):
                self.workers.append(worker := _idle_workers.pop() if _idle_workers else _hire())
                Thread(
                    target=self._feed, args=(worker, torch.get_num_threads()), daemon=True
                ).start()

    def next_for_the_kernel(self) -> int | None:
        try:
            return self.waiting.popleft()
        except IndexError:
            self.left_over.sort()
            return self.left_over.pop(0) if self.left_over else None

    def dismiss(self) -> None:
        self.waiting.clear()
        for worker in self.workers:
            worker.shutdown(kill_workers=True)
        _idle_workers[:] = [worker for worker in _idle_workers if worker not in self.workers]

    def _feed(self, worker: loky.ProcessPoolExecutor, threads: int) -> None:
        place = None
        try:
            worker.submit(warm_up, threads).result()
            while (place := self._next_for_a_worker()) is not None:
                answer = worker.submit(train_in_worker, self.parcels[place].content).result()
                self.answers.put((place, answer))
            _idle_workers.append(worker)
        except BaseException:
            # The kernel repeats the run, so a learner's error comes with its real traceback.
            if place is not None:
                self.answers.put((place, None))
            worker.shutdown(wait=False)

    def _next_for_a_worker(self) -> int | None:
        try:
            return self.waiting.pop()
        except IndexError:
            return None


def _hire() -> loky.ProcessPoolExecutor:
    # An interrupt reaches every process of the kernel, and only the kernel should answer it.
    return loky.ProcessPoolExecutor(
        1, timeout=IDLE_SECONDS, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_IGN)
    )
