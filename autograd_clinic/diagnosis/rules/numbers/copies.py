"""stale-copy: a network that acts, or that gives targets, never follows the one that is trained."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from autograd_clinic.diagnosis.facts.graph import Look, Weight
from autograd_clinic.diagnosis.facts.sites import Site
from autograd_clinic.diagnosis.rules import words
from autograd_clinic.diagnosis.rules.findings import Advice, Detection, Problem
from autograd_clinic.diagnosis.rules.numbers.study import Study

# fmt: off
COPY_ACTS = Problem(
    "stale-copy", "suspicion", "ACTS, AND NEVER LEARNS",
    "{site} acts with {weights}, which stayed the same through {count} updates of {trained}. So "
    "nothing that is learned is ever played.",
    Advice("19_stale_sampler", "Act with the trained network, or load its weights into the copy "
           "after each update."),
)
COPY_GIVES_TARGETS = Problem(
    "stale-copy", "suspicion", "TARGET NEVER SYNCED",
    "{site} takes the next state's value from {weights}, which stayed the same through {count} "
    "updates of {trained}. So values never reach further than one step.",
    Advice("08_target_is_online", "Every so many updates, call "
           "`target.load_state_dict(online.state_dict())`."),
)
# fmt: on


FEWEST_UPDATES = 8


def _whole(weight: Weight) -> frozenset[Weight]:
    return frozenset(weight.network.weights if weight.network else [weight])


def _never_follows(study: Study, copy: Weight, trained: Weight, used_at: Site) -> bool:
    synced = {s.weight for s in study.recording.syncs if s.sources and s.value.passes_before}
    sums = {look.checksum for look in study.numbers.looks if look.weight is copy}
    has_changed = len(sums) > 1 or any(w.applied or w in synced for w in _whole(copy))
    is_twin = copy is not trained and len(_whole(copy)) == len(_whole(trained))
    has_learned = any(weight.applied for weight in _whole(trained))
    is_behind = has_learned and study.recording.update >= FEWEST_UPDATES and not has_changed
    return is_twin and is_behind and not _excused_as_synced_later(study, used_at)


def _excused_as_synced_later(study: Study, used_at: Site) -> bool:
    """A recording is short, and a sync may come only every thousand steps."""
    for_others = {s.value.site.place for s in study.recording.syncs if s.value.passes_before}
    cannot_tell = used_at.in_library or not used_at.source
    return cannot_tell or bool(study.source.repeated_writes() - for_others)


def copy_gives_targets(study: Study) -> Iterator[Detection]:
    for found in study.bellmans:
        look, own = found.bootstrap.look, found.term[0].look
        if own and _never_follows(study, look.weight, own.weight, look.site):
            yield _found(study, COPY_GIVES_TARGETS, study.line_of(look), look.weight, own.weight)


def copy_acts(study: Study) -> Iterator[Detection]:
    acting: dict[Weight, list[Look]] = defaultdict(list)
    for looks in study.matcher.acting.values() if study.numbers.env_steps else ():
        for look in looks:
            acting[look.weight].append(look)
    firsts = {look.weight: look for look in reversed(study.numbers.looks) if look.attached}
    for copy, looks in acting.items():
        for trained, first in firsts.items():
            # Equal weights at the start tell a copy from a fixed opponent or an expert.
            was_copied = first.checksum == looks[0].checksum and trained not in acting
            is_in_use = looks[-1].update > looks[0].update
            if was_copied and is_in_use and _never_follows(study, copy, trained, looks[0].site):
                yield _found(study, COPY_ACTS, study.line_of(looks[0]), copy, trained)


def copy_draws(study: Study) -> Iterator[Detection]:
    for *_, last in study.pairs:
        draw = last.draw
        copy, trained = draw.value.layer, last.score.value.layer
        if (
            copy
            and trained
            and last.differs.any()
            and _never_follows(study, copy, trained, draw.site)
        ):
            table = {
                "drawn with": list(np.exp(last.drawn)),
                "trained gives": list(np.exp(last.scored)),
            }
            site = study.line_of(draw.look) if draw.look else draw.site
            yield _found(study, COPY_ACTS, site, copy, trained, table)


def _found(
    study: Study,
    problem: Problem,
    site: Site,
    copy: Weight,
    trained: Weight,
    table: dict | None = None,
) -> Detection:
    name, count = words.name_weights(_whole(trained)), study.recording.update
    return study.found(problem, site, None, table, _whole(copy), count=count, trained=name)
