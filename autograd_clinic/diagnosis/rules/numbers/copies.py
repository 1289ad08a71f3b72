"""stale-copy: a network that acts, or that gives targets, never follows the one that is trained."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from ...facts.graph import NetworkInput, Weight
from ...facts.sites import Site
from .. import words
from ..findings import Advice, Detection, Problem
from .analysis import Analysis

# fmt: off
COPY_ACTS = Problem(
    kind="stale-copy", level="suspicion", title="ACTS, AND NEVER LEARNS",
    message="{site} acts with {weights}, which stayed the same through {count} updates of "
    "{trained}. So nothing that is learned is ever played.",
    advice=Advice("19_stale_sampler", "Act with the trained network, or load its weights into the "
    "copy after each update."),
)
COPY_GIVES_TARGETS = Problem(
    kind="stale-copy", level="suspicion", title="TARGET NEVER SYNCED",
    message="{site} takes the next state's value from {weights}, which stayed the same through "
    "{count} updates of {trained}. So values never reach further than one step.",
    advice=Advice("08_target_is_online", "Every so many updates, call "
    "`target.load_state_dict(online.state_dict())`."),
)
# fmt: on


MIN_UPDATES = 8


def _whole(weight: Weight) -> frozenset[Weight]:
    return frozenset(weight.network.weights if weight.network else [weight])


def _never_follows(run: Analysis, copy: Weight, trained: Weight, used_at: Site) -> bool:
    synced = {s.weight for s in run.recording.syncs if s.sources and s.value.passes_before}
    sums = {batch.checksum for batch in run.numbers.batches if batch.weight is copy}
    has_changed = len(sums) > 1 or any(w.applied or w in synced for w in _whole(copy))
    is_twin = copy is not trained and len(_whole(copy)) == len(_whole(trained))
    has_learned = any(weight.applied for weight in _whole(trained))
    is_behind = has_learned and run.recording.update >= MIN_UPDATES and not has_changed
    return is_twin and is_behind and not _excused_as_synced_later(run, used_at)


def _excused_as_synced_later(run: Analysis, used_at: Site) -> bool:
    """A recording is short, and a sync may come only every thousand steps."""
    for_others = {s.value.site.place for s in run.recording.syncs if s.value.passes_before}
    cannot_tell = used_at.in_library or not used_at.source
    return cannot_tell or bool(run.source.repeated_writes() - for_others)


def copy_gives_targets(run: Analysis) -> Iterator[Detection]:
    for found in run.bellmans:
        batch, own = found.bootstrap.batch, found.term[0].batch
        if own and _never_follows(run, batch.weight, own.weight, batch.site):
            yield _found(run, COPY_GIVES_TARGETS, run.line_of(batch), batch.weight, own.weight)


def copy_acts(run: Analysis) -> Iterator[Detection]:
    acting: dict[Weight, list[NetworkInput]] = defaultdict(list)
    for batches in run.matcher.acting.values() if run.numbers.env_steps else ():
        for batch in batches:
            acting[batch.weight].append(batch)
    firsts = {batch.weight: batch for batch in reversed(run.numbers.batches) if batch.attached}
    for copy, batches in acting.items():
        for trained, first in firsts.items():
            # Equal weights at the start tell a copy from a fixed opponent or an expert.
            was_copied = first.checksum == batches[0].checksum and trained not in acting
            is_in_use = batches[-1].update > batches[0].update
            if was_copied and is_in_use and _never_follows(run, copy, trained, batches[0].site):
                yield _found(run, COPY_ACTS, run.line_of(batches[0]), copy, trained)


def copy_samples(run: Analysis) -> Iterator[Detection]:
    for *_, last in run.pairs:
        sample = last.sample
        copy, trained = sample.value.layer, last.score.value.layer
        if (
            copy
            and trained
            and last.differs.any()
            and _never_follows(run, copy, trained, sample.site)
        ):
            table = {
                "drawn with": list(np.exp(last.drawn)),
                "trained gives": list(np.exp(last.scored)),
            }
            site = run.line_of(sample.batch) if sample.batch else sample.site
            yield _found(run, COPY_ACTS, site, copy, trained, table)


def _found(
    run: Analysis,
    problem: Problem,
    site: Site,
    copy: Weight,
    trained: Weight,
    table: dict | None = None,
) -> Detection:
    name, count = words.name_weights(_whole(trained)), run.recording.update
    return run.found(problem, site, None, table, _whole(copy), count=count, trained=name)
