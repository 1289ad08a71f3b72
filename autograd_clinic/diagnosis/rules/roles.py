"""Reads a backward pass into the roles of reinforcement learning. Rules ask here, and never guess.

prediction - (reward + discount * bootstrap)      a Regression
log_probability * advantage                       a PolicyGradient
exp(new - old)                                    a Ratio
an action that a policy sampled                   a Sample
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ..facts.graph import Backward, Optimizer, Value, Weight
from ..facts.operations import ADDING, CUTTING, LAYERS, REARRANGING, REDUCING, SELECTING, Op
from ..facts.recording import Recording
from ..facts.sites import Site
from ..facts.walks import ancestors, children_within, graph_of, nearest_ancestors, walk, weights_in
from .expressions import (
    Term,
    changes_rows,
    examples,
    loss_terms,
    operands,
    pattern,
    source,
    terms_of,
    through,
    weights_behind,
)
from .source import Source

LOG_PROB = "Distribution.log_prob"
_PICKING_OUT = (*REARRANGING, *SELECTING, *REDUCING, Op.DETACH)
_PROBABILITIES = (Op.SOFTMAX, Op.LOG_SOFTMAX, Op.EXP, Op.LOG, Op.SIGMOID)
_KEEPING_A_SCORE = (
    *REARRANGING, *REDUCING, *CUTTING, *ADDING, Op.NEGATE, Op.DIVIDE, Op.EXP, Op.LOG, Op.CLAMP,
)  # fmt: skip


def is_network_output(value: Value) -> bool:
    """Return True for a network's plain output, such as a value or a chosen Q-value."""
    return any(map(_ends_a_network, through([value], *_PICKING_OUT)))


def _ends_a_network(value: Value) -> bool:
    is_later = value.is_a(*_PICKING_OUT, *_PROBABILITIES) or value.via.startswith("Distribution.")
    return value.is_a(*LAYERS) or (value.output_of is not None and not is_later)


def is_log_probability(value: Value) -> bool:
    """Return True for the log-probability of the actions taken, or PPO's ratio."""
    parts = through([value], *_KEEPING_A_SCORE)
    if any(v.via == LOG_PROB or v.is_a(Op.CROSS_ENTROPY, Op.LIKELIHOOD) for v in parts):
        return True
    tables = (table for v in parts if _picks_an_action(v) for table in operands(v))
    return any(v.is_a(Op.SOFTMAX, Op.LOG_SOFTMAX) for v in through(tables, *_KEEPING_A_SCORE))


def _picks_an_action(value: Value) -> bool:
    by_one_hot = value.is_a(Op.MULTIPLY) and len(value.gradient_parents) == 1
    return by_one_hot or (value.is_a(Op.PICK, Op.SLICE) and value.op.indexed)


def is_sample(value: Value) -> bool:
    """Return True for an action that was sampled from a policy, and has no graph."""
    return value.via == "Distribution.sample" or (value.is_a(Op.RANDOM, Op.NOISE) and value.learned)


def is_regression_loss(value: Value) -> bool:
    """Return True for `mse_loss` and its relatives, and for a square or an absolute value."""
    if not value.parents or value.via == LOG_PROB:  # a Gaussian's `log_prob` has a square in it
        return False
    is_a_product = value.is_a(Op.MULTIPLY) and len(value.parents) == 2
    is_a_square = is_a_product and len(set(map(_unscaled, value.parents))) == 1
    return is_a_square or value.is_a(Op.REGRESSION, Op.MAGNITUDE)


def regression_errors(graph: list[Value]) -> list[Value]:
    """Return each operation where a prediction meets its target, in the order that they ran."""
    losses = list(filter(is_regression_loss, graph))
    squared = [_unscaled(loss.parents[0]) for loss in losses if not loss.is_a(Op.REGRESSION)]
    parts = walk(squared, lambda value: value.gradient_parents if value.is_a(*REARRANGING) else ())
    errors = [value for value in parts if value.is_a(Op.SUBTRACT, Op.SUBTRACT_FROM)]
    errors += [loss for loss in losses if loss.is_a(Op.REGRESSION)]
    return sorted(errors, key=lambda value: value.serial)


def _unscaled(value: Value) -> Value:
    return value.parents[0] if value.is_a(Op.MULTIPLY) and len(value.parents) == 1 else value


@dataclass(frozen=True)
class Regression:
    """A squared, absolute or Huber error, split into its prediction and its target."""

    error: Value
    predictions: list[Value]
    bootstraps: list[Term]  # the next state's value, where it is still attached
    rewards: list[Term]  # what is added to those
    targets: list[Term]  # what the predictions are pulled towards, where it is detached


@dataclass(frozen=True)
class PolicyGradient:
    product: Value
    log_probability: Value
    advantage: Value | None  # None for a plain number

    @cached_property
    def baselines(self) -> list[Term]:
        """The critic's estimates that are still attached to the advantage."""
        terms = terms_of(Term(self.advantage))
        return [t for t in terms if t.value and t.attached and is_network_output(t.value)]


@dataclass(frozen=True)
class Ratio:
    value: Value
    quotient: Value  # the operation that has the two sides as its parents
    new: Value
    old: Value


@dataclass(frozen=True)
class Sample:
    value: Value
    policy: list[Value]  # the attached values that it was sampled from

    @property
    def carries_gradient(self) -> bool:
        """False also for `torch.normal(mean, std)`, whose derivative is defined as zero."""
        return self.value.attached and not self.value.is_a(Op.RANDOM)


class Pass:
    """One backward pass. Each role is worked out when a rule first asks for it."""

    def __init__(self, backward: Backward) -> None:
        self.backward = backward
        self.graph = graph_of(*backward.losses)
        self.in_graph = set(self.graph)
        self.values = ancestors(*backward.losses, *backward.seeds)

    @cached_property
    def children(self) -> dict[Value, list[Value]]:
        return children_within(self.values)

    @cached_property
    def examples(self) -> list[Value]:
        return list(examples(self.values))

    @cached_property
    def terms(self) -> list[Value]:
        return loss_terms(self.backward.loss)

    @cached_property
    def regressions(self) -> list[Regression]:
        return [found for v in self.examples if v in self.in_graph and (found := _regression(v))]

    @cached_property
    def policy_gradients(self) -> list[PolicyGradient]:
        return [
            PolicyGradient(product, score, factor)
            for product in self.examples
            if product.is_a(Op.MULTIPLY)
            for score, factor in zip(product.parents, [*product.parents, None][1::-1])
            if score.learned and is_log_probability(score)
        ]

    @cached_property
    def ratios(self) -> list[Ratio]:
        return [found for v in self.examples if v in self.in_graph and (found := _ratio(v))]

    @cached_property
    def samples(self) -> list[Sample]:
        """The continuous actions that were sampled for this loss, with or without a graph."""
        return [
            Sample(v, [p for p in nearest_ancestors(v, 8) if p.attached and not p.weight])
            for v in self.examples
            if v.is_float
            and (self._is_reparameterised(v) or v.is_a(Op.RANDOM) if v.attached else is_sample(v))
        ]

    @cached_property
    def meant_to_train(self) -> set[Value]:
        """The graph without targets, advantages and old log-probabilities, even attached ones."""

        def onward(child: Value) -> list[Value]:
            return [p for p in child.gradient_parents if not self.is_meant_as_constant(p, child)]

        return set(walk(self.backward.losses, onward))

    def attached_uses(self, starts: Iterable[Value]) -> list[Value]:
        """Return the starts, and what the graph computes from them."""
        return walk(starts, lambda v: [c for c in self.children[v] if c in self.in_graph])

    def is_meant_as_constant(self, parent: Value, child: Value) -> bool:
        """Return True if `child` reads `parent` as a target, advantage or old policy."""
        if len(child.parents) > 3 or child.op.family not in self._constant_readers:
            return False
        return (pattern(child), child.parents.index(parent)) in self._constants

    @cached_property
    def _constants(self) -> set[tuple[Hashable, int]]:
        return {(pattern(child), child.parents.index(parent)) for parent, child in self._uses}

    @cached_property
    def _constant_readers(self) -> set[Op]:
        return {child.op.family for _, child in self._uses}

    @cached_property
    def _uses(self) -> list[tuple[Value, Value]]:
        terms = [t for found in self.regressions for t in (*found.targets, *found.bootstraps)]
        weighed = filter(_weighs, self.policy_gradients)
        return [
            *((term.value, term.user) for term in terms if term.value and term.user),
            *((found.advantage, found.product) for found in weighed if found.advantage),
            *((ratio.old, ratio.quotient) for ratio in self.ratios),
        ]

    def _is_reparameterised(self, value: Value) -> bool:
        if value.via == "Distribution.rsample":
            return not any(child.via == value.via for child in self.children[value])
        return value.is_a(Op.ADD) and any(
            source(v).is_a(Op.NOISE)
            for parent in value.parents
            for v in (parent, *(parent.parents if parent.is_a(Op.MULTIPLY) else ()))
        )


class RecordedRun:
    """What a graph rule is given: the recording, and a `Pass` for each backward pass."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self.passes = [Pass(backward) for backward in recording.passes]
        self.by_index = {pass_.backward.index: pass_ for pass_ in self.passes}
        # Those from `backward()`, and not from `torch.autograd.grad`.
        self.training_passes = [pass_ for pass_ in self.passes if pass_.backward.fills_grad]

    def examples(self, *families: Op) -> list[tuple[Pass, Value]]:
        """Return a few values of these operations from each line, in each training pass."""
        return [(p, v) for p in self.training_passes for v in p.examples if v.is_a(*families)]

    @cached_property
    def source(self) -> Source:
        return Source(self.recording.files)

    @cached_property
    def set_up(self) -> Source:
        """The source together with the notebook's earlier cells."""
        return Source(self.recording.earlier_cells | self.recording.files)

    @cached_property
    def sites(self) -> set[Site]:
        return {value.outer_site for pass_ in self.passes for value in pass_.graph}

    @cached_property
    def without_gradient(self) -> set[Weight]:
        """The weights that an optimizer holds, and that no loss of their own has reached."""
        if self.recording.passes_in_threads:
            return set()
        held = [(w, one) for one in self.recording.optimizers for w in one.weights]
        return {w for w, one in held if w.is_idle or self._is_only_passed_through(w, one)}

    def _is_only_passed_through(self, weight: Weight, optimizer: Optimizer) -> bool:
        """Return True if only other optimizers' losses reach this unused weight."""
        if weight.applied or weight.written_by_hand or optimizer.steps < 2:
            return False
        passes = [p.backward for p in self.training_passes if weight in p.backward.reached]
        for_others = all(b.applied_by and optimizer not in b.applied_by for b in passes)
        return bool(passes) and for_others and any(other.applied for other in optimizer.weights)

    @cached_property
    def copies(self) -> dict[Weight, frozenset[Weight]]:
        """Maps each synced weight, such as a target network's, to the weights that it copies."""
        return {sync.weight: sync.sources for sync in self.recording.syncs if sync.sources}

    def orphans(self, pass_: Pass) -> frozenset[Weight]:
        """Return the weights that get a gradient from this pass, and that no optimizer holds."""
        return frozenset(
            w
            for w in pass_.backward.reached - self.bootstrap_weights
            if (w.is_parameter or (w.gradients > 1 and not w.fed_to_network))
            and not (w.optimizers or w.applied)
        )

    @cached_property
    def prediction_weights(self) -> set[Weight]:
        found = (v for p in self.training_passes for r in p.regressions for v in r.predictions)
        return weights_in(walk(found, operands))

    @cached_property
    def bootstrap_weights(self) -> frozenset[Weight]:
        """The weights that are attached to a loss as a bootstrap, and never as a prediction."""
        found = [r for pass_ in self.training_passes for r in pass_.regressions]
        bootstraps = weights_behind(*(t.value for r in found for t in r.bootstraps if t.value))
        return bootstraps - weights_behind(*(value for r in found for value in r.predictions))

    @cached_property
    def target_weights(self) -> set[Weight]:
        """The weights that the numbers of a target came from."""
        terms = (t for p in self.training_passes for r in p.regressions for t in r.targets)
        return weights_in(walk((t.value for t in terms if t.value), operands))


def _weighs(found: PolicyGradient) -> bool:
    """Return True if the product weighs a log-probability, and does not multiply two of them."""
    other = found.advantage
    is_a_second_score = other and other.attached and is_log_probability(other)
    return found.log_probability.attached and not is_a_second_score


def _regression(error: Value) -> Regression | None:
    """Split a regression loss into predictions and targets. Return None for any other value."""
    if not is_regression_loss(error):
        return None
    if error.is_a(Op.REGRESSION):
        wholes = [Term(side, sign, 0, error, error) for side, sign in zip(error.parents, (1, -1))]
    else:
        wholes = [Term(error.parents[0], user=error)]
    sides = [list(terms_of(whole)) for whole in wholes]
    terms = [term for side in sides for term in side]
    if len(terms) < 2:
        return None
    estimates = [t for t in _few_per_pattern(terms) if t.value and is_network_output(t.value)]
    constants = [term for term in terms if not term.attached]

    for bootstrap in (term for term in estimates if term.attached):
        (its_side,) = [side for side in sides if any(term is bootstrap for term in side)]
        rewards = [term for term in constants if term.sign == bootstrap.sign]
        predictions = [
            term.value
            for term in estimates
            if term.value and rewards and _bootstraps(bootstrap, term, its_side)
        ]
        if predictions:
            targets = [term for term in constants if term.value not in predictions]
            return Regression(error, predictions, [bootstrap], rewards, targets)

    predictions = [term.value for term in terms if term.value and term.attached]
    learns = any(weight.optimizers for weight in weights_behind(*predictions))
    targets = [t for t in constants if t.value and (learns or _is_a_sum(t.value))]
    # With nothing learned on the other side, a constant beside the prediction is part of it.
    signs = {term.sign for term in terms if term.attached}
    if not any(t.value and t.value.learned and -t.sign in signs for t in targets):
        targets = []
    return Regression(error, predictions, [], [], targets)


def _few_per_pattern(terms: list[Term]) -> Iterator[Term]:
    for sign in (1, -1):
        chosen = set(examples(t.value for t in terms if t.value and t.sign == sign))
        yield from (term for term in terms if term.sign == sign and term.value in chosen)


def _bootstraps(candidate: Term, prediction: Term, its_side: list[Term]) -> bool:
    """Return True if `candidate` is the next state's value in the target of `prediction`."""
    if candidate.sign == prediction.sign or candidate.factors < prediction.factors:
        return False
    if candidate.factors > prediction.factors:
        return True
    # With no discount, only the reward beside it tells it from the prediction.
    has_reward = any(
        term.sign == candidate.sign and not (term.value and term.value.learned) for term in its_side
    )
    return has_reward and not _excused_as_the_same_state(candidate, prediction)


def _excused_as_the_same_state(first: Term, second: Term) -> bool:
    """A duelling network subtracts the mean of its own output for the same state."""

    def states(term: Term) -> set[object]:
        near = through([term.value] if term.value else [], *_PICKING_OUT)
        inputs = [p for v in graph_of(*near) for p in operands(v) if not (p.attached or p.weight)]
        data = (v if v.fingerprint is None else v.fingerprint for v in inputs)
        return {term.rows, *filter(changes_rows, near), *data}

    return states(first) == states(second)


def _is_a_sum(value: Value) -> bool:
    """Return True for a sum such as `reward + next_value`, and False for a plain output."""
    return any(v.is_a(Op.ADD) for v in through([value], *REARRANGING, Op.DETACH))


def _ratio(value: Value) -> Ratio | None:
    quotient = value
    if value.is_a(Op.EXP) and value.parents:
        quotient = value.parents[0]
        while quotient.is_a(*REARRANGING, *REDUCING, Op.CLAMP) and quotient.parents:
            quotient = quotient.parents[0]
    if not quotient.is_a(Op.SUBTRACT if value.is_a(Op.EXP) else Op.DIVIDE):
        return None
    if len(quotient.parents) != 2 or quotient.via.startswith("Distribution."):
        return None
    new, old = quotient.parents
    if new.attached and (value.is_a(Op.EXP) or is_log_probability(new)):
        return Ratio(value, quotient, new, old)
    return None
