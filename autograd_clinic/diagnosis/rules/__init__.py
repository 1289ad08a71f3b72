"""Judges a recording. Each rule is a function that yields a `Detection` for each fault.

A file holds one kind of finding: its problems, its advice and its rules. `roles` reads the losses
for them, and `numbers` has the rules for faults that leave the graph healthy.

A predicate named `_excused_...` recognises correct code that looks like the fault. The tests switch
each one off, and need a correct program that then gets a finding.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..facts.recording import Recording
from . import (
    broadcast,
    crash,
    cut_graph,
    grad_buffer,
    no_backward,
    non_finite,
    not_optimized,
    overwritten,
    ppo_ratio,
    sampling,
    softmax,
    stale_graph,
    stop_gradient,
    swapped,
    target_network,
)
from .findings import Detection, root_causes
from .kinds import Rank
from .links import LinkResult, check_links, why_not_judged
from .numbers.analysis import Analysis
from .numbers.vitals import vital_signs
from .roles import RecordedRun

RULES = (
    swapped.swapped_arguments,
    stale_graph.reused_graph,
    overwritten.overwritten,
    cut_graph.inference_tensor,
    sampling.rsample_in_reinforce_term,
    sampling.sample_fed_to_critic,
    softmax.over_the_batch,
    softmax.applied_twice,
    broadcast.crossed_shapes,
    broadcast.crossed_index,
    broadcast.joint_log_probability,
    broadcast.unsummed_log_probability,
    stop_gradient.attached_target,
    stop_gradient.attached_advantage,
    stop_gradient.gradient_in_synced_copy,
    non_finite.non_finite,
    cut_graph.weights_cut_off,
    cut_graph.detached_prediction,
    cut_graph.constant_term,
    cut_graph.action_cut_off,
    cut_graph.all_frozen,
    cut_graph.flat_operation,
    target_network.synced_with_itself,
    target_network.synced_backwards,
    no_backward.loss_is_no_scalar,
    no_backward.steps_without_gradients,
    grad_buffer.never_cleared,
    grad_buffer.cleared_too_early,
    grad_buffer.left_over,
    not_optimized.stale_copy,
    not_optimized.loss_runs_the_copy,
    not_optimized.held_by_the_wrong_optimizer,
    not_optimized.never_stepped,
    stale_graph.growing_graph,
    ppo_ratio.always_one,
)


@dataclass
class RuleResults:
    found: list[Detection]
    links: list[LinkResult]
    crashed: list[str]  # the rules that raised
    not_judged: str
    vital_signs: dict[str, str]


@np.errstate(all="ignore")  # a broken run is full of NaN, and the user must not get our warnings
def apply_rules(recording: Recording) -> RuleResults:
    """Run every rule. One that raises is listed, and never stops the others."""
    found: list[Detection] = []
    run, crashed = RecordedRun(recording), list[str]()

    def attempt(rule: Callable[[Any], Any], argument: object, otherwise: Any) -> Any:
        try:
            result = rule(argument)
            return list(result) if isinstance(result, Iterator) else result
        except Exception as error:
            crashed.append(f"{rule.__name__} ({type(error).__name__})")
            return otherwise

    for rule in RULES:
        found += attempt(rule, run, [])
    has_autograd_error = recording.failures or any(one.error for one in recording.passes)
    if not (has_autograd_error and any(one.problem.rank < Rank.MINOR for one in found)):
        found += attempt(crash.crash, run, [])
    analysis = Analysis(run)
    links, in_numbers = check_links(analysis, found, crashed)
    reason, signs = attempt(why_not_judged, analysis, ""), attempt(vital_signs, analysis, {})
    return RuleResults(root_causes(found + in_numbers), links, crashed, reason, signs)
