"""stale-copy: a network that acts, or that gives targets, never follows the one that is trained."""

from collections import defaultdict
from collections.abc import Iterator

from autograd_clinic.facts.numbers import Look
from autograd_clinic.facts.recording import Weight
from autograd_clinic.rules import words
from autograd_clinic.rules.findings import Observation
from autograd_clinic.rules.numbers import kinds
from autograd_clinic.rules.numbers.study import Study

FEWEST_UPDATES = 8


def _whole(weight: Weight) -> frozenset[Weight]:
    return frozenset(weight.network.weights if weight.network else [weight])


def _never_follows(study: Study, copy: Weight, trained: Weight) -> bool:
    synced = {s.weight for s in study.recording.syncs if s.sources and s.value.passes_before}
    has_changed = any(weight.applied or weight in synced for weight in _whole(copy))
    is_twin = copy is not trained and len(_whole(copy)) == len(_whole(trained))
    has_had_time = trained.applied and study.recording.update >= FEWEST_UPDATES
    sums = {look.checksum for look in study.numbers.looks if look.weight is copy}
    return (
        is_twin
        and has_had_time
        and not has_changed
        and len(sums) <= 1
        and not _excused_as_synced_later(study)
    )


def _excused_as_synced_later(study: Study) -> bool:
    """A recording is short, and a sync may come only every thousand steps."""
    for_others = {
        sync.value.site.place for sync in study.recording.syncs if sync.value.passes_before
    }
    return bool(study.source.repeated_writes() - for_others)


def copy_gives_targets(study: Study) -> Iterator[Observation]:
    for found in study.bellmans:
        look, own = found.bootstrap.look, found.term[0].look
        if own and not look.site.in_library and _never_follows(study, look.weight, own.weight):
            yield _found(study, kinds.COPY_GIVES_TARGETS, look, own.weight)


def copy_acts(study: Study) -> Iterator[Observation]:
    acting: dict[Weight, list[Look]] = defaultdict(list)
    for looks in study.matcher.acting.values() if study.numbers.env_steps else ():
        for look in looks:
            acting[look.weight].append(look)
    firsts = {look.weight: look for look in reversed(study.numbers.looks) if look.attached}
    for copy, looks in acting.items():
        for trained, first in firsts.items():
            # Equal weights at the start tell a copy from a fixed opponent or an expert.
            was_copied = first.checksum == looks[0].checksum and trained not in acting
            is_in_use = looks[-1].update > looks[0].update and not looks[0].site.in_library
            if was_copied and is_in_use and _never_follows(study, copy, trained):
                yield _found(study, kinds.COPY_ACTS, looks[0], trained)


def copy_draws(study: Study) -> Iterator[Observation]:
    for passes in study.pairs:
        last = passes[-1]
        copy, trained = last.draw.value.layer, last.score.value.layer
        if copy and trained and last.differs.any() and not last.draw.site.in_library:
            learns = next(
                (w for w in last.rows[0].during.backward.applied if w.network is trained.network),
                trained,
            )
            if copy is not trained and _never_follows(study, copy, learns):
                calls = (
                    value.call
                    for value in [last.draw.value, *last.draw.value.parents]
                    if value.call
                )
                site = (
                    study.line_of(last.draw.look)
                    if last.draw.look
                    else next((c.outermost.site for c in calls), last.draw.site)
                )
                table = {
                    "drawn with": list(2.718281828**last.drawn),
                    "trained network gives": list(2.718281828**last.scored),
                }
                yield study.found(
                    kinds.COPY_ACTS,
                    site,
                    last.rows[0],
                    table,
                    _whole(copy),
                    count=study.recording.update,
                    trained=words.name_weights(_whole(trained)),
                )


def _found(study: Study, kind: tuple, look: Look, trained: Weight) -> Observation:
    name = words.name_weights(_whole(trained))
    return study.found(
        kind,
        study.line_of(look),
        None,
        None,
        _whole(look.weight),
        count=study.recording.update,
        trained=name,
    )
