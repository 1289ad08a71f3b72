"""Accounts for the whole run: each of the six links passed, failed, or was not checked, and why."""

from dataclasses import dataclass, field
from typing import Literal

from ..facts.graph import NetworkInput
from . import lines
from .findings import Detection
from .kinds import Rank
from .numbers import LINKS, Link
from .numbers.analysis import MIN_ROWS, Analysis, Passed

NO_ENVIRONMENT = (
    "no environment was seen. If there is one, call `autograd_clinic.note_step(obs, action, "
    "reward, next_obs, done)` after each of its steps"
)
NO_ROWS = (
    "the network's inputs could not be matched with the environment's observations. If you change "
    "them first, pass the changed ones to `autograd_clinic.note_step(obs, action, reward, "
    "next_obs, done)`"
)
# A fault in the graph fails "Target to gradient", unless its kind is here.
LINK_OF_KIND = dict.fromkeys(("not-optimized", "no-backward", "grad-buffer", "target-network"), 5)
LINK_OF_KIND |= {"crash": -1, "swapped": -1}
DATA_LINKS = 5  # all but the last compare the run with its environment


@dataclass
class LinkResult:
    name: str
    status: Literal["passed", "failed", "not checked"] = "not checked"
    reason: str = ""
    passed: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)


def check_links(
    run: Analysis, in_the_graph: list[Detection], crashed: list[str]
) -> tuple[list[LinkResult], list[Detection]]:
    results, found = [], list[Detection]()
    for number, link in enumerate(LINKS):
        # Wrong data makes every later number wrong, so one fault would be found again and again.
        is_spoiled = any(_is_major(one) and one.problem.kind != "exploration" for one in found)
        result, own = _check(run, link, crashed)
        if is_spoiled and number < DATA_LINKS:
            result = LinkResult(link.name, reason="an earlier link failed. Repair that first")
            own = [one for one in own if one.problem.rank < Rank.WRONG_NUMBERS]
        results.append(result)
        own = [one for one in own if not any(_is_its_cause(other, one) for other in in_the_graph)]
        found = [one for one in found if not any(_is_its_cause(other, one) for other in own)] + own
        own += [one for one in in_the_graph if LINK_OF_KIND.get(one.problem.kind, 4) == number]
        if own:
            result.status = "failed"
            result.reason = ", ".join(dict.fromkeys(one.problem.kind for one in own))
        elif result.status == "not checked" and not result.reason:
            result.reason = (number < DATA_LINKS and why_not_followed(run, number)) or link.reason
    return results, found


def _is_major(found: Detection) -> bool:
    return found.problem.rank < Rank.MINOR


def _is_its_cause(cause: Detection, result: Detection) -> bool:
    """Return True if `result` is only another way of seeing `cause`."""
    is_a_symptom = (
        result.problem.kind == "no-update" or cause.problem.kind in result.problem.follows_from
    )
    return _is_major(cause) and (is_a_symptom or cause.site.place == result.site.place)


def _check(run: Analysis, link: Link, crashed: list[str]) -> tuple[LinkResult, list[Detection]]:
    """Run a link's checks, up to the first fault. A minor one does not hide the others."""
    result, found, has_passed = LinkResult(link.name), [], False
    for check in link.checks:
        try:
            for outcome in check(run):
                if isinstance(outcome, Detection):
                    found.append(outcome)
                    if _is_major(outcome):
                        return result, found
                elif isinstance(outcome, Passed):
                    result.passed += {outcome.text} - {*result.passed}
                    has_passed |= outcome.is_main
                elif outcome.is_main:
                    result.reason = outcome.text
                else:
                    result.unchecked += {outcome.text} - {*result.unchecked}
        except Exception as error:
            crashed.append(f"{check.__name__} ({type(error).__name__})")
    if has_passed and not result.reason:
        result.status = "passed"
    return result, found


def why_not_followed(run: Analysis, link: int) -> str:
    """Say why the run's data could not be followed to this link, or return "" if it could."""
    if not run.passes and link > 1 and not run.numbers.limits_met:
        return "no backward pass ran to its end. Give the run more steps, past any warm-up"
    if run.writes_text:
        return "a language model has no environment" if link < 2 else ""
    if len(run.history) and run.trains_on_steps:
        return ""
    if run.numbers.limits_met:
        return f"the run has {' and '.join(sorted(run.numbers.limits_met))}. Try a smaller batch"
    return NO_ROWS if len(run.history) else NO_ENVIRONMENT


def _looks_like_acting(batch: NetworkInput) -> bool:
    chooses = any(output.op.name == "argmax" for output in batch.outputs)
    return len(batch.rows) == 1 and (chooses or not batch.attached)


def why_not_judged(run: Analysis) -> str:
    """A run that acts must be followed to its batch. One that only makes updates need not be."""
    recording = run.recording
    never_trains = recording.ran_to_its_end and not recording.total_passes
    if never_trains and (site := lines.condition_of_backward(run.source)):
        return (
            f"no backward pass ran. The way to `backward()` leads through the condition at {site}. "
            "Check any flag that switches the training on, and that a warm-up can end."
        )
    choices = len(run.numbers.flips) + sum(map(_looks_like_acting, run.numbers.batches))
    acts = len(run.history) or choices > MIN_ROWS
    is_cut = run.numbers.limits_met and not (run.pairs or run.critics or run.policies)
    if run.recording.passes and (is_cut or (acts and not (run.pairs or run.trains_on_steps))):
        return f"{why_not_followed(run, 2)}."
    return ""
