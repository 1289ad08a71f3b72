"""target-network: a sync reads and writes the same memory."""

from collections.abc import Iterator

from autograd_clinic.facts.operations import Op
from autograd_clinic.facts.recording import Sync
from autograd_clinic.rules import advice, kinds
from autograd_clinic.rules.findings import Observation, observe
from autograd_clinic.rules.roles import Run


def synced_with_itself(run: Run) -> Iterator[Observation]:
    during = run.training[0].backward if run.training else None
    for sync in run.recording.syncs:
        is_trained = any(weight.applied for weight in sync.same_memory)
        if sync.with_itself and is_trained and not _excused_as_weight_decay(sync):
            yield observe(
                kinds.SYNCED_WITH_ITSELF,
                advice.DEEPCOPY_THE_TARGET,
                sync.value.site,
                during=during,
                weights=frozenset([sync.weight]),
            )


def _excused_as_weight_decay(sync: Sync) -> bool:
    """Written by hand, it also reads a weight twice, but it subtracts."""
    return not sync.value.is_a(Op.OVERWRITE, Op.BLEND, Op.ADD) or sync.value.scale < 0
