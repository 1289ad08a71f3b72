"""The links from batch to gradient for a language model, which has no environment to compare with.

Its reward is the tensor that the code itself calls `reward`, with one number for each completion.
"""

import re
from collections.abc import Iterator

import numpy as np

from ...facts.graph import Array, Value
from ...facts.numbers import ENOUGH_REWARDS
from ...facts.operations import ADDING, REARRANGING, REDUCING, Op
from ...facts.walks import ancestors, children_within, graph_of, nearest_ancestors, walk
from ..expressions import examples
from ..findings import Advice, Problem
from .analysis import MIN_EVENTS, Analysis, NotChecked, Outcomes, Passed
from .fitting import correlation, mostly
from .gradients import WRONG_SIGN, sign_line
from .history import distinct
from .rows import LossRows
from .series import products_with

# fmt: off
MIXED_GROUPS = Problem(
    kind="returns", level="suspicion", title="GROUPS MIX PROMPTS",
    message="{site} gives different advantages to completions that have the same prompt and the "
    "same reward. So the groups that it compares are not the completions of one prompt.",
    advice=Advice("18_grpo_loss_and_kl", "Reshape the rewards in the order of the prompts. After "
    "`repeat_interleave`, that is `view(prompts, group)`, with the mean over `dim=1`."),
)
CONSTANT_REWARD = Problem(
    kind="no-update", level="suspicion", title="THE REWARD NEVER VARIES",
    message="The function at {site} returned {number} for all {count} completions, so it has "
    "taught the model nothing.",
    advice=Advice("18_grpo_loss_and_kl", "Call it on a completion that should earn its reward. If "
    "that works, the task is too hard so far: reward something easier first."),
)
NO_PULL = Problem(
    kind="sampling", level="suspicion", title="PENALTY WITH NO PULL",
    message="{site} puts a plain log-ratio of sampled actions into the loss. Its value estimates "
    "the KL divergence, but the reference drops out of its gradient, which is zero on average.",
    advice=Advice("18_grpo_loss_and_kl", "With `d = ref_logp - logp`, use `ratio * (d.exp() - d - "
    "1)`, or `d.square() / 2`. Or detach the log-ratio, and subtract it from the reward."),
)
REFERENCE_LEARNS = Problem(
    kind="sampling", level="suspicion", title="THE REFERENCE IS THE POLICY",
    message="{site} computes `{reference.name}`, which still equals the policy's own "
    "log-probabilities after {count} updates. So the penalty is always zero.",
    advice=Advice("18_grpo_loss_and_kl", "Compute it with a frozen copy of the model from before "
    "the training, or under `disable_adapter()`."),
)
# fmt: on


def _rewarded(run: Analysis, term: LossRows) -> Iterator[tuple[LossRows, Value, list[Value]]]:
    """Yield the first pass on each rollout, its rewards, and the values that are made from them."""
    name = None
    for rollout in term.by_rollout() if not len(run.history) else ():
        rows = rollout.by_pass()[0]
        factors = [factor for _, factor in products_with(rows[0].value, rows[0].loss) if factor]
        behind = walk(factors, lambda v: () if v.attached or v.call else v.parents)
        each = [v for v in behind if v.numbers is not None and v.numbers.size == _count(rows)]
        each.sort(key=lambda value: value.serial)
        rewards = [v for v in each if re.search("reward|score", v.name) or (v.site, v.op) == name]
        if rewards and rows[0].value is rows[-1].value:
            name = rewards[0].site, rewards[0].op  # only the first updates' values have names
            yield rows, rewards[0], [value for value in each if rewards[0] in ancestors(value)]


def _count(rows: LossRows) -> int:
    return rows[0].value.shape[0] if rows[0].value.shape else 0


def _flat(value: Value) -> Array:
    assert value.numbers is not None
    return value.numbers.ravel()


def better_is_likelier(run: Analysis) -> Outcomes:
    for term in run.scored:
        votes = []
        for rows, reward, derived in _rewarded(run, term):
            width = len(run.numbers.scores[rows[0].value].actions) // _count(rows)
            outcomes = _flat(reward)[[row.place // width for row in rows]]
            if likeness := correlation(outcomes, rows.column("number")):
                votes.append((likeness, rows, reward, derived))
        signs = np.array([vote[0] for vote in votes])
        if mostly(signs > 0):
            yield Passed("a completion with a higher reward is made more likely")
        elif mostly(signs < -0.5):
            _, rows, reward, derived = votes[0]
            differences = (value for value in derived if value.is_a(Op.SUBTRACT))
            against = (v.site for v in differences if correlation(_flat(v), _flat(reward)) < 0)
            site = next(against, sign_line(rows[0].value, rows[0].loss))
            effect = "makes a completion less likely the higher its reward was"
            yield run.found(WRONG_SIGN, site, rows, effect=effect, count=len(votes))


def rewards_vary(run: Analysis) -> Outcomes:
    for site, rewards in run.numbers.rewards.items() if not len(run.history) else ():
        if len(set(rewards)) > 1:
            yield Passed("the rewards vary", is_main=False)
        elif len(rewards) >= ENOUGH_REWARDS:
            yield run.found(CONSTANT_REWARD, site, number=rewards[0], count=len(rewards))


def baseline_of_the_prompt(run: Analysis) -> Outcomes:
    if run.writes_text and not any(True for term in run.scored for _ in _rewarded(run, term)):
        yield NotChecked("the rewards, because no tensor in the loss is called `reward`")
    for term in run.scored:
        for rows, reward, derived in _rewarded(run, term):
            score, count = run.numbers.scores[rows[0].value], _count(rows)
            texts = [
                b for b in run.matcher.between(0, score.serial) if b.update == score.value.update
            ]
            texts = [b for b in texts if b.is_index and len(b.rows) > len(score.actions)]
            texts = [batch for batch in texts if len(batch.rows) % count == 0]
            centred = [value for value in derived if value.is_a(Op.SUBTRACT) and not value.attached]
            if not (texts and centred and np.ptp(_flat(reward))):
                continue
            tokens = texts[-1].rows.reshape(count, -1)
            prompts = tokens[:, : tokens.shape[1] + 1 - len(score.actions) // count]
            is_alike = np.diff(distinct(np.column_stack([prompts, _flat(reward)]))[1]) == 0
            differs = abs(np.diff(_flat(centred[0])))[is_alike] > 1e-4
            # Two groups side by side can have one prompt by chance.
            if differs.sum() >= 2 and differs.mean() > 0.5:
                yield run.found(MIXED_GROUPS, centred[0].site, rows)
            elif is_alike.any() and not differs.any():
                yield Passed("each advantage compares completions of one prompt")


def _log_ratios(run: Analysis, term: LossRows) -> Iterator[tuple[Value, Value, Array]]:
    """Yield each log-ratio of the policy to a frozen model, that model's side, and the gradient."""
    captured = term[0].captured
    for gap in examples(graph_of(term[0].loss)) if term.learns_from_rewards else ():
        quotient = gap.parents[0] if gap.is_a(Op.LOG) else gap
        is_a_ratio = quotient.is_a(Op.DIVIDE if gap.is_a(Op.LOG) else Op.SUBTRACT)
        if is_a_ratio and gap in captured.gradients:
            sign = 1 if quotient.parents[0].attached else -1
            own, other = (quotient.parents[0], quotient.parents[-1])[::sign]
            is_a_score = run.numbers.scores.keys() & nearest_ancestors(own, 8)
            if is_a_score and other.layer and not other.attached:
                yield gap, other, sign * captured.gradients[gap]


def reference_pulls(run: Analysis) -> Outcomes:
    """A frozen model's log-probabilities in the loss must be able to change the gradient."""
    for term in run.scored:
        children = children_within(ancestors(term[0].loss))
        for gap, other, gradient in _log_ratios(run, term):
            later = [value for captured in run.passes[1:] for value in captured.gradients]
            later = [value for value in later if (value.site, value.op) == (gap.site, gap.op)]
            is_zero = np.array([np.allclose(_flat(value), 0, atol=1e-6) for value in later])
            if other.name.startswith("ref") and mostly(is_zero, MIN_EVENTS) and later[-1].update:
                site, count = other.site.caller or other.site, later[-1].update
                yield run.found(REFERENCE_LEARNS, site, term, reference=other, count=count)
            uses = walk([other], lambda value: [c for c in children[value] if c.attached])  # noqa: B023
            is_linear = all(_is_linear(use) or use in (gap, *gap.parents) for use in uses[1:])
            if is_linear and gradient.any() and (gradient >= 0).all() and not other.is_a(Op.DETACH):
                yield run.found(NO_PULL, gap.site, term)


def _is_linear(value: Value) -> bool:
    is_scaling = value.is_a(Op.MULTIPLY, Op.DIVIDE) and len(value.gradient_parents) == 1
    return is_scaling or value.is_a(*ADDING, *REDUCING, *REARRANGING, Op.NEGATE, Op.MASK, Op.PICK)
