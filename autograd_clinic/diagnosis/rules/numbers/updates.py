"""Gradient to weights: a step changes the network, and every copy that is in use follows it."""

import re
from collections.abc import Iterator

from ...facts.graph import NetworkInput, Weight
from ...facts.numbers import StepStats
from ...facts.sites import Site
from .. import lines
from ..findings import Advice, Problem
from ..kinds import Rank
from .analysis import MIN_EVENTS, MIN_ROWS, Analysis, NotChecked, Outcomes, Passed

# fmt: off
STALE_COPY = Problem(
    kind="stale-copy", level="suspicion", title="THE COPY NEVER FOLLOWS",
    message="{use} {does} {weights}, which stayed the same through {count} "
    "updates of {trained}.",
)
ACTS = "acts with", Advice("19_stale_sampler", "Act with the trained network, or load its weights "
    "into the copy after each update.")
GIVES_TARGETS = "takes the next state's value from", Advice("08_target_is_online", "Every so many "
    "updates, call `target.load_state_dict(online.state_dict())`.")
STATISTICS_LEFT_BEHIND = Problem(
    kind="stale-copy", level="suspicion", title="BATCH NORM IS NOT SYNCED",
    message="{site} syncs {weights}, but not the running statistics of that network's batch "
    "norm layer. The copy still normalizes with a mean of 0 and a variance of 1.",
    advice=Advice("25_batch_norm", "Copy `buffers()` as well as `parameters()`."),
)
STANDS_STILL = Problem(
    kind="no-update", level="suspicion", title="STEPS CHANGE NOTHING",
    message="{site} finds gradients, but no weight changes. The learning rate is {step.rate}.",
    advice=Advice("20_method", "Check the learning rate, and any scheduler that changes it."),
)
TOO_FAR = Problem(
    kind="step-size", level="suspicion", title="ONE STEP REWRITES THE NETWORK",
    message="The first step at {step.site} moves a weight by about {step.size}, which is more than "
    "the weights' own size of {step.weight_size}. The learning rate is {step.rate}.",
    advice=Advice("20_method", "Lower the learning rate. Adam usually needs 0.0001 to 0.003."),
    rank=Rank.BOOKKEEPING,
)
NEGATIVE_RATE = Problem(
    kind="step-size", level="fault", title="NEGATIVE LEARNING RATE",
    message="The step at {step.site} has a learning rate of {step.rate}, so it raises the loss.",
    advice=Advice("20_method", "Check the parentheses in the learning rate's schedule."),
)
OLD_CASTS = Problem(
    kind="precision", level="fault", title="OLD WEIGHTS IN THE CACHE",
    message="{site} keeps autocast on across an optimizer step. Autocast casts each weight once "
    "for the whole block, so later forward passes still use the first numbers of {weights}.",
    advice=Advice("20_method", "Put only the forward pass and the loss inside `autocast`, and "
    "enter it anew for each update."),
)
ROUNDED_AWAY = Problem(
    kind="precision", level="suspicion", title="UPDATES ROUND AWAY",
    message="The weights are in {step.low_precision_type}, which is too coarse for steps of this "
    "size. With a learning rate of {step.rate}, {fraction} of the numbers that had a gradient "
    "stayed as they were.",
    advice=Advice("20_method", "Keep the weights in `float32`, and use `torch.autocast` for "
    "speed."),
)
CLIPPED_WHILE_SCALED = Problem(
    kind="precision", level="fault", title="CLIPPED BEFORE UNSCALING",
    message="{site} clips gradients that are still scaled by {clip.scale}. Their true norm was "
    "{clip.norm}, and the optimizer got {clip.norm_left}.",
    advice=Advice("20_method", "Call `scaler.unscale_(optimizer)` before this line."),
)
# fmt: on

LINEAR_MODEL = 2  # a weight and a bias, which recover from a step of any size
CRUSHED = 1e-3  # no threshold that is meant for true gradients leaves less of them than this


def precision(run: Analysis) -> Outcomes:
    if run.numbers.stale_cast:
        block, backward, weights = run.numbers.stale_cast
        yield run.found(OLD_CASTS, block, backward, weights=weights)
    clips = run.numbers.early_clips
    if sum(clip.norm_left < CRUSHED * min(clip.norm, 1) for clip in clips) > len(clips) / 2:
        yield run.found(CLIPPED_WHILE_SCALED, clips[0].site, clip=clips[0])


def weights_move(run: Analysis) -> Outcomes:
    for optimizer in run.recording.optimizers:
        steps = [s for s in run.numbers.step_stats if s.optimizer is optimizer and s.gradient_norm]
        if not steps:
            continue
        last, weights = steps[-1], frozenset(optimizer.weights)
        is_settled = len(steps) >= MIN_EVENTS and last.rate <= steps[-2].rate  # past any warm-up
        if is_settled and last.rate and all(s.unmoved > s.coarse / 2 for s in steps[-MIN_EVENTS:]):
            site = run.numbers.lowered_at or last.site
            fraction = f"{last.unmoved / last.coarse:.0%}"
            yield run.found(ROUNDED_AWAY, site, weights=weights, step=last, fraction=fraction)
        elif len(weights) > LINEAR_MODEL and all(s.size > s.weight_size > 0 for s in steps[:1]):
            yield run.found(TOO_FAR, _rate_line(run, steps[0]), weights=weights, step=steps[0])
        elif last.rate < 0:
            yield run.found(NEGATIVE_RATE, _rate_line(run, last), weights=weights, step=last)
        elif any(step.size > 0 for step in steps):
            yield Passed("each optimizer's steps change its weights")
        elif is_settled and optimizer.steps > MIN_ROWS:
            yield run.found(STANDS_STILL, _rate_line(run, last), weights=weights, step=last)


def _rate_line(run: Analysis, step: StepStats) -> Site:
    setting = run.source.only(rf"(?i)(lr|rate|alpha)\w*(: \w+)? ?= ?{step.rate:g}\b")
    return setting or run.source.only(r"\['lr'\] .?=") or step.optimizer.built_at or step.site


def statistics_follow(run: Analysis) -> Outcomes:
    """A synced copy runs batch norm with its first statistics, while its original has learned."""
    is_new = run.numbers.new_statistics
    for sync in run.recording.syncs:
        has_learned = any(is_new.get(source) == 0 for source in sync.sources)
        stayed_new = is_new.get(sync.weight, 0) > sync.value.serial
        if has_learned and stayed_new and sync.value.passes_before:
            yield run.found(STATISTICS_LEFT_BEHIND, sync.value.site, weights=_whole(sync.weight))
            return


def copies_follow(run: Analysis) -> Outcomes:
    synced = {s.weight for s in run.recording.syncs if s.sources and s.value.passes_before}
    for batch, trained, (does, advice) in _copies_in_use(run):
        copy, original = _whole(batch.weight), _whole(trained)
        if copy == original or not any(w.applied for w in original):
            continue
        sums = {other.checksum for other in run.numbers.batches if other.weight is batch.weight}
        if len(sums) > 1 or any(weight.applied or weight in synced for weight in copy):
            yield Passed("each copy of the network follows it", is_main=False)
        elif run.recording.update < MIN_ROWS / 2 or _excused_as_synced_later(run, batch):
            yield NotChecked("a copy of the network, which has not been synced yet")
        else:
            details = {"does": does, "count": run.recording.update, "trained": original}
            # Inside a network's own method, only the caller tells which copy it is.
            name, site = re.split(r"[.\[]", batch.weight.name)[0], run.line_of(batch)
            if site.caller and name not in site.source and name in site.caller.source:
                site = site.caller
            line = lines.idle_sync(run.source) or site
            yield run.found(STALE_COPY, line, use=site, weights=copy, advice=advice, **details)


def _copies_in_use(run: Analysis) -> Iterator[tuple[NetworkInput, Weight, tuple[str, Advice]]]:
    for found in run.bellmans:
        if own := found.term[0].batch:
            yield found.bootstrap.batch, own.weight, GIVES_TARGETS
    firsts = {batch.weight: batch for batch in reversed(run.numbers.batches) if batch.attached}
    acting = {line.batch.weight for line in run.acting}
    for line in run.acting:
        is_in_use = run.history.serial[line.steps[-1]] > run.first_pass
        for trained in firsts.keys() - acting:
            # Equal weights at the start tell a copy from a fixed opponent or an expert.
            if is_in_use and firsts[trained].checksum == line.batch.checksum:
                yield line.batch, trained, ACTS
    for *_, last in run.pairs:
        if last.sample.batch and last.score.batch and last.differs.any():
            yield last.sample.batch, last.score.batch.weight, ACTS


def _whole(weight: Weight) -> frozenset[Weight]:
    return frozenset(weight.network.weights if weight.network else [weight])


def _excused_as_synced_later(run: Analysis, batch: NetworkInput) -> bool:
    """A recording is short, and a sync may come only every thousand steps."""
    for_others = {s.value.site.place for s in run.recording.syncs if s.value.passes_before}
    cannot_tell = batch.site.in_library or not batch.site.source
    return cannot_tell or bool(lines.later_syncs(run.source) - for_others)
