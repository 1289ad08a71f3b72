"""target-network: a sync does not take the target towards the network that is trained."""

from collections.abc import Iterator

from ..facts.graph import Sync, Weight
from ..facts.operations import Op, named
from ..facts.sites import Site
from . import lines
from .findings import Advice, Detection, Problem
from .kinds import Rank
from .roles import RecordedRun

# fmt: off
DEEPCOPY_THE_TARGET = Advice("08_target_is_online", "Make the target with `copy.deepcopy`. "
    "Assignment and `.to()` give the same object.")
SYNC_FROM_THE_TRAINED_NETWORK = Advice("08_target_is_online", "Read from the network that is "
    "trained, and write into the target.")
SYNCED_WITH_ITSELF = Problem(
    kind="target-network", level="fault", title="SYNCED WITH ITSELF",
    message="{site} copies {weights} onto themselves: the source and the destination are the same "
    "memory. The target therefore moves with every step.",
    advice=DEEPCOPY_THE_TARGET, rank=Rank.MISSING_GRADIENT, style="alias",
)
ALIASED_TARGET = Problem(
    kind="target-network", level="fault", title="NO COPY IS MADE",
    message="{site} gives {weights} a second name, and makes no copy. So {sync} copies them onto "
    "themselves, and the target moves with every step.",
    advice=DEEPCOPY_THE_TARGET, rank=Rank.MISSING_GRADIENT, style="alias",
)
SHARED_MEMORY = Problem(
    kind="target-network", level="fault", title="SHARES MEMORY",
    message="{site} points {weights} at the memory of weights that are trained, so they move with "
    "every step.",
    advice=Advice("08_target_is_online", "Copy the numbers with `.data.copy_(...)`. Assigning to "
    "`.data` shares the memory."),
    rank=Rank.MISSING_GRADIENT,
)
COPY_LOADS_ITSELF = Problem(
    kind="target-network", level="fault", title="SYNCED WITH ITSELF",
    message="{site} copies {weights} onto themselves. The targets come from {target}, which never "
    "follow the network that is trained.",
    advice=SYNC_FROM_THE_TRAINED_NETWORK, rank=Rank.MISSING_GRADIENT,
)
SYNCED_BACKWARDS = Problem(
    kind="target-network", level="suspicion", title="SYNCED THE WRONG WAY",
    message="{site} writes into {weights}, which are trained, from {target}, which give the "
    "targets. That undoes what was learned, and the target never moves.",
    advice=SYNC_FROM_THE_TRAINED_NETWORK, rank=Rank.MISSING_GRADIENT,
)
# fmt: on


def synced_with_itself(run: RecordedRun) -> Iterator[Detection]:
    """Find a sync that copies weights onto themselves, and choose the line to blame."""
    backward = run.training_passes[0].backward if run.training_passes else None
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
            yield COPY_LOADS_ITSELF.at(site, backward, weights=weights, target=left_behind)
        elif not is_trained:
            continue
        elif first.value.op is named("assign") and len(first.same_memory) > 1:
            yield SHARED_MEMORY.at(site, backward, weights=weights)
        else:
            held_as = [name for names in first.holders for name in names]
            # The code that ran comes first, as an earlier cell may use the same names.
            alias = lines.alias(run.source, held_as) or lines.alias(run.set_up, held_as)
            problem, names = ALIASED_TARGET if alias else SYNCED_WITH_ITSELF, _several_names(first)
            yield problem.at(alias or site, backward, weights=weights, sync=site, names=names)


def _several_names(sync: Sync) -> tuple[str, ...]:
    """Return the names of the first module with several. `a.net` and `b.net` count once."""
    for names in sync.holders:
        by_ending = {name.rpartition(".")[2]: name for name in reversed(names)}
        if len(by_ending) > 1:
            return tuple(sorted(by_ending.values(), key=names.index))
    return ()


def synced_backwards(run: RecordedRun) -> Iterator[Detection]:
    """Find a sync that copies the target network into the trained one."""
    wrong: dict[Site, list[Sync]] = {}
    for sync in run.recording.syncs:
        is_late = sync.weight.applied and sync.value.passes_before and sync.sources
        from_targets = (_is_only_a_target(run, w) and not w.written_by_hand for w in sync.sources)
        if is_late and all(from_targets):
            wrong.setdefault(sync.value.site, []).append(sync)
    for site, syncs in wrong.items():
        weights, target = {s.weight for s in syncs}, {w for s in syncs for w in s.sources}
        backward = run.training_passes[0].backward
        yield SYNCED_BACKWARDS.at(site, backward, weights=weights, target=target)


def _is_only_a_target(run: RecordedRun, weight: Weight) -> bool:
    is_a_target = weight in run.target_weights or weight in run.bootstrap_weights
    return is_a_target and not weight.applied and not _excused_as_a_frozen_trunk(run, weight)


def _excused_as_a_frozen_trunk(run: RecordedRun, weight: Weight) -> bool:
    """True if both networks may share a part that never learns."""
    return weight in run.prediction_weights


def _excused_as_weight_decay(sync: Sync) -> bool:
    """Hand-written weight decay also reads and writes a weight, but subtracts."""
    return not sync.value.is_a(Op.OVERWRITE, Op.BLEND, Op.ADD) or sync.value.scale < 0
