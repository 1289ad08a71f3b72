"""target-network: a sync does not take the target towards the network that is trained."""

from collections.abc import Iterator

from autograd_clinic.diagnosis.facts.graph import Sync, Weight
from autograd_clinic.diagnosis.facts.operations import Op, named
from autograd_clinic.diagnosis.rules import advice, kinds, words
from autograd_clinic.diagnosis.rules.findings import Observation, observe
from autograd_clinic.diagnosis.rules.roles import Run


def synced_with_itself(run: Run) -> Iterator[Observation]:
    during = run.training[0].backward if run.training else None
    follows = {s.weight for s in run.recording.syncs if s.sources and s.value.passes_before}
    targets = run.target_weights | run.bootstrap_weights
    left_behind = {w for w in targets - follows if _is_only_a_target(run, w) and not w.optimizers}
    first_sync: dict[Weight, Sync] = {}
    for sync in run.recording.syncs:
        if not sync.with_itself or _excused_as_weight_decay(sync):
            continue
        # One alias is one fault, however many lines sync through it.
        first = next((first_sync[w] for w in sync.same_memory if w in first_sync), sync)
        first_sync.update(dict.fromkeys(sync.same_memory, first))
        site, weights = first.value.site, frozenset([first.weight])
        is_trained = any(weight.applied for weight in sync.same_memory)
        is_a_bystander = left_behind and sync.same_memory.isdisjoint(targets)
        if is_a_bystander if is_trained else sync.weight in left_behind:
            yield observe(
                kinds.COPY_LOADS_ITSELF,
                advice.SYNC_FROM_THE_TRAINED_NETWORK,
                site,
                during=during,
                weights=weights,
                target=words.name_weights(left_behind),
            )
        elif not is_trained:
            continue
        elif first.value.op is named("assign") and len(first.same_memory) > 1:
            yield observe(
                kinds.SHARED_MEMORY, advice.COPY_THE_NUMBERS, site, during=during, weights=weights
            )
        else:
            yield observe(
                kinds.ALIASED_TARGET if first.aliased_at else kinds.SYNCED_WITH_ITSELF,
                advice.DEEPCOPY_THE_TARGET,
                first.aliased_at or site,
                during=during,
                weights=weights,
                sync=site,
            ).with_names(first.names)


def synced_backwards(run: Run) -> Iterator[Observation]:
    """The trained network is pulled towards a target that nothing ever moves."""
    wrong = [
        sync
        for sync in run.recording.syncs
        if sync.weight.applied
        and sync.value.passes_before
        and sync.sources
        and all(_is_only_a_target(run, w) and not w.written_by_hand for w in sync.sources)
    ]
    for site in dict.fromkeys(sync.value.site for sync in wrong):
        here = [sync for sync in wrong if sync.value.site is site]
        yield observe(
            kinds.SYNCED_BACKWARDS,
            advice.SYNC_FROM_THE_TRAINED_NETWORK,
            site,
            during=run.training[0].backward,
            weights=frozenset(sync.weight for sync in here),
            target=words.name_weights(weight for sync in here for weight in sync.sources),
        )


def _is_only_a_target(run: Run, weight: Weight) -> bool:
    is_a_target = weight in run.target_weights or weight in run.bootstrap_weights
    return is_a_target and not weight.applied and not _excused_as_a_frozen_trunk(run, weight)


def _excused_as_a_frozen_trunk(run: Run, weight: Weight) -> bool:
    """Both networks may share a part that never learns."""
    return weight in run.prediction_weights


def _excused_as_weight_decay(sync: Sync) -> bool:
    """Written by hand, it also reads a weight twice, but it subtracts."""
    return not sync.value.is_a(Op.OVERWRITE, Op.BLEND, Op.ADD) or sync.value.scale < 0
