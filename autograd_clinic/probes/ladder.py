"""Chooses the trials, and decides each rung. A rung fails only on evidence, in two trials."""

from dataclasses import dataclass, field
from typing import Literal

from .tasks import ACTION, DELAY, ENDING, RUNGS, Rung, TaskVariant
from .trial import SIGMAS, LogEntry, Trial, TrialVerdict

# A harder rung gets this many times the updates that the slowest of the easier ones took.
PATIENCE, MIN_PATIENCE = 12, 150
# A delayed reward reaches a Q-value only through a sync of the target network, and
# Stable-Baselines3 syncs every 10,000 steps. Each new lap is a sync too.
CHOICES_FOR_A_SYNC, SYNCS = 12_000, 2

FINE = ("passed", "not needed")
RungStatus = Literal["passed", "failed", "undecided", "not needed", "not run"]


@dataclass
class Ladder:
    trials: list[Trial] = field(default_factory=list)

    def of(self, rung: Rung) -> list[Trial]:
        return [trial for trial in self.trials if trial.rung is rung]

    def status(self, rung: Rung) -> RungStatus:
        trials = self.of(rung)
        verdicts = [trial.verdict for trial in trials]
        if "not needed" in verdicts:
            return "not needed"
        if rung is ACTION and self.ignores_the_reward:
            return "undecided"
        if verdicts[:2] == ["flat", "flat"]:  # the reward changes the loss, and never an action
            return "failed"
        failed = [trial for trial in trials if trial.verdict == "failed"]
        # A correct actor can saturate on the wrong side for good, but not in the mirror image too.
        is_continuous = any(trial.count(LogEntry.CONTINUOUS) for trial in failed)
        if len({trial.variant.is_mirrored if is_continuous else trial for trial in failed}) >= 2:
            return "failed"
        # An untrained agent may prefer the right action by luck, but not in the mirror image too.
        learned = {trial.variant.is_mirrored for trial in trials if trial.verdict == "learned"}
        if len(learned) >= (2 if rung is ACTION else 1):
            return "passed"
        has_run = {"failed", "flat"} & {*verdicts} or any(
            trial.ending not in ("", "decided") for trial in trials
        )
        is_above_a_failure = any(self.status(r) == "failed" for r in RUNGS[: RUNGS.index(rung)])
        return "undecided" if has_run and not is_above_a_failure else "not run"

    @property
    def ignores_the_reward(self) -> bool:
        """True if opposite rewards gave the same losses, as when code makes its own reward."""
        pair = [one for one in self.of(ACTION)[:2] if one.ending and one.count(LogEntry.LOSS)]
        are_learned = all(trial.verdict == "learned" for trial in pair)
        return len(pair) == 2 and not are_learned and pair[0].has_the_losses_of(pair[1])

    @property
    def first_failed(self) -> Rung | None:
        return next((rung for rung in RUNGS if self.status(rung) == "failed"), None)

    @property
    def has_passed(self) -> bool:
        return all(self.status(rung) in FINE for rung in RUNGS)

    def next_trial(self) -> Trial | None:
        """Add a trial that is worth running now, and return it."""
        for rung in RUNGS:
            trials, status = self.of(rung), self.status(rung)
            missing = [v for v in self._variants(rung) if v not in {t.variant for t in trials}]
            if missing and status not in ("passed", "failed") and not self.ignores_the_reward:
                self.trials.append(Trial(rung, missing[0]))
                return self.trials[-1]
            is_running = any(not trial.ending for trial in trials)
            if status not in FINE and (rung is ACTION or not is_running):
                break
        return None

    def _variants(self, rung: Rung) -> list[TaskVariant]:
        """Return the variants that the rung needs, given its verdicts so far."""
        first, trials = TaskVariant(), self.of(rung)
        wanted = [first, first.mirror_image] if rung is ACTION else [first]
        # A failure is confirmed with other random numbers and, past the first rung, mirrored.
        for again in [trial.variant.reseeded for trial in trials if trial.verdict == "failed"][:1]:
            wanted.append(again if rung is ACTION else again.mirror_image)
        if [trial.verdict for trial in trials[:2]] == ["flat", "learned"]:
            wanted.append(first.reseeded)
        return wanted

    def judge(self, trial: Trial) -> bool:
        """Give the trial its verdict if its log shows one. Return True if it need not go on."""
        easier = RUNGS[: RUNGS.index(trial.rung)]
        learned = [t for rung in easier for t in self.of(rung) if t.verdict == "learned"]
        needed = max((one.updates for one in learned), default=0)
        has_waited = trial.updates >= max(MIN_PATIENCE, PATIENCE * needed)
        has_waited &= all(self.status(rung) in FINE for rung in easier)
        is_long = trial.count(LogEntry.LAP) > SYNCS or trial.choices >= CHOICES_FOR_A_SYNC
        if trial.count(LogEntry.NOT_NEEDED):
            trial.verdict = "not needed"
        elif trial.has_learned():
            trial.verdict = "learned"
        elif has_waited and trial.makes_no_progress():
            trial.verdict = self._verdict_with_no_progress(trial, is_long)
        return bool(trial.verdict) or self.first_failed in easier

    def _verdict_with_no_progress(self, trial: Trial, is_long: bool) -> TrialVerdict:
        if trial.rung is not ACTION:
            return "failed" if is_long or trial.rung not in (DELAY, ENDING) else ""
        # With no easier rung to compare with, it must be clearly wrong, or not act on its rewards.
        if trial.lead() < -SIGMAS:
            return "failed"
        mirrors = [one for one in self.of(ACTION) if one.variant == trial.variant.mirror_image]
        is_flat = is_long and not trial.variant.seed and all(map(trial.acts_like, mirrors))
        return "flat" if is_flat else ""
