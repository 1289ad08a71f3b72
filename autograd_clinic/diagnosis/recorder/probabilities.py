"""Copies the probability of each action twice: when it is sampled, and when a loss scores it."""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Beta, Distribution, MultivariateNormal, Normal

from ..facts.graph import Array, Value
from ..facts.numbers import Actions
from ..facts.operations import LAYERS, Op, named
from ..facts.walks import nearest_ancestors
from .arrays import copy_of, is_readable
from .copy_window import CopyWindow
from .network_inputs import MAX_ROWS
from .step_stats import LOW_PRECISION
from .tracker import Tracker

# Each with the parameter that a network gives it. Their `log_prob` caches nothing.
CONTINUOUS = {Normal: "loc", MultivariateNormal: "loc", Beta: "_dirichlet"}
MULTINOMIAL, BERNOULLI = named("multinomial"), named("bernoulli")
_GATHERS = (named("gather"), named("take_along_dim"))
_GETITEM, _BINARY = named("getitem"), named("binary_cross_entropy_with_logits")


class ProbabilityLog:
    def __init__(self, tracker: Tracker, window: CopyWindow) -> None:
        self.tracker, self.window, self.numbers = tracker, window, tracker.recording.numbers

    def note(self, value: Value, result: Tensor, inputs: list[Tensor], args: tuple) -> None:
        """Check whether an operation samples a discrete action, or picks its probability."""
        op = value.op
        if not (value.attached or op is MULTINOMIAL or op is BERNOULLI):
            return
        if not inputs or result.numel() > MAX_ROWS:
            return
        if op is MULTINOMIAL or op is BERNOULLI:
            self._discrete_sample(value, result, inputs[0].detach())
        elif op in _GATHERS or op is _GETITEM:
            self._pick(value, inputs[0].detach(), args)
        elif value.is_a(Op.CROSS_ENTROPY, Op.LIKELIHOOD) and len(inputs) == 2:
            self._cross_entropy(value, result, inputs[0].detach(), inputs[1])
        elif op is _BINARY and result.shape == inputs[1].shape and is_readable(result):
            taken, log_probs = copy_of(inputs[1]).reshape(-1, 1), -copy_of(result).ravel()
            self._score(value, result, taken, log_probs, 2).slope = -1.0
        elif value.is_a(Op.EXTREME) and len(inputs) == 1 and "max" in op.name:
            self._likeliest(value, result, inputs[0].detach())
        elif value.is_a(Op.MULTIPLY) and len(inputs) == 2 and value.numbers is not None:
            self._one_hot(value, inputs)

    def continuous(self, policy: Distribution, action: Tensor, score: Tensor | None) -> None:
        """Record a continuous sample or, if `score` is given, the result of its `log_prob`."""
        name = next(name for cls, name in CONTINUOUS.items() if isinstance(policy, cls))
        parameter = getattr(policy, name)
        source = self.tracker.known(getattr(parameter, "concentration", parameter))
        value = source if score is None else self.tracker.known(score)
        if value is None or source is None or source.batch is None or not is_readable(action):
            return
        value.batch, count = source.batch, len(source.batch.rows)
        if action.numel() % count or action.requires_grad or not (score is None or value.attached):
            return  # an attached sample is scored for its entropy, and not for its return
        with torch.no_grad():
            log_probs = policy.log_prob(action) if score is None else score
        if log_probs.numel() % count or action.shape != policy.batch_shape + policy.event_shape:
            return
        taken = copy_of(action).reshape(count, -1)
        summed = copy_of(log_probs).reshape(count, -1).sum(1)
        if score is None:
            self._add_sample(value, action, taken, summed, 0, -float(summed.mean()))
        else:
            self._score(value, action, taken, summed, 0)

    def _discrete_sample(self, value: Value, drawn: Tensor, weights: Tensor) -> None:
        source = value.parents[0]
        if source.layer is None or not is_readable(weights):
            return
        if value.op is BERNOULLI:
            weights = torch.stack([1 - weights, weights], -1)
        table = weights.reshape(-1, weights.shape[-1]).float()
        if drawn.numel() == len(table):
            table = table / table.sum(1, keepdim=True)
            index = drawn.detach().reshape(-1, 1).long()
            log_probs = copy_of(table.gather(1, index).log()).ravel()
            entropy = torch.special.entr(table).sum().item() / len(table)
            self._add_sample(source, weights, copy_of(index), log_probs, table.shape[1], entropy)

    def _pick(self, value: Value, table: Tensor, args: tuple) -> None:
        source = value.parents[0]
        if not _is_a_table(source, table) or len(args) < 2:
            return
        if self.numbers.saw_environment and source.is_a(*LAYERS):
            return  # Q-values. Only a language model's code picks its logits as they are.
        # The same operation, on each entry's own row and column, says which entries it took.
        shape, width = table.shape, table.shape[-1]
        rows = torch.arange(table.numel() // width, device=table.device).view(*shape[:-1], 1)
        grids = rows.expand(shape), torch.arange(width, device=table.device).expand(shape)
        if value.op is _GETITEM:
            picked = [grid[args[1]].flatten() for grid in grids]
        else:
            index = next(a for a in args[1:] if isinstance(a, Tensor))
            if index.shape[-1:] != (1,):
                return
            picked = [grid.gather(-1, index).flatten() for grid in grids]
        if 0 < len(picked[0].unique()) == len(picked[0]):
            self._entries(value, table, picked[0], picked[1])

    def _likeliest(self, value: Value, result: Tensor, table: Tensor) -> None:
        source = value.parents[0]
        if source.is_a(Op.SOFTMAX, Op.LOG_SOFTMAX) and _is_a_table(source, table):
            columns = table.argmax(-1).flatten()
            if len(columns) == result.numel():
                rows = torch.arange(len(columns), device=table.device)
                self._entries(value, table, rows, columns)

    def _one_hot(self, value: Value, inputs: list[Tensor]) -> None:
        table, mask = inputs if inputs[0].requires_grad else inputs[::-1]
        source = value.parents[1 if table is inputs[1] else 0]
        if mask.requires_grad or mask.shape != table.shape or not _is_a_table(source, table):
            return
        flat = mask.reshape(-1, mask.shape[-1])
        rows, columns = flat.nonzero(as_tuple=True)
        if len(rows) == len(flat) and bool((flat.sum(1) == 1).all()):
            self._entries(value, table.detach(), rows, columns, source)

    def _cross_entropy(self, value: Value, result: Tensor, table: Tensor, target: Tensor) -> None:
        if target.is_floating_point() or result.shape != target.shape or not is_readable(result):
            return
        if value.parents[0].layer is not None:
            width = table.shape[min(1, table.dim() - 1)]
            taken, log_probs = copy_of(target).reshape(-1, 1), -copy_of(result).ravel()
            self._score(value, table, taken, log_probs, width).slope = -1.0

    def _entries(
        self,
        value: Value,
        table: Tensor,
        rows: Tensor,
        columns: Tensor,
        source: Value | None = None,
    ) -> None:
        flat = table.reshape(-1, table.shape[-1]).float()
        entries, totals = copy_of(flat[rows, columns]), copy_of(flat.logsumexp(1)[rows])
        slack = 0.02 if table.dtype in LOW_PRECISION else 1e-4
        are_probs = bool(((flat.sum(1) - 1).abs().max() < slack) & (flat.min() >= 0))
        log_probs = np.log(np.maximum(entries, 1e-38)) if are_probs else entries - totals
        taken = copy_of(columns).reshape(-1, 1)
        batch = (source or value.parents[0]).batch
        score = self._score(value, table, taken, log_probs, flat.shape[1])
        if batch is not None and len(batch.rows) == len(flat):
            score.batch, score.rows = batch, copy_of(rows).astype(int)
        score.slope = entries if are_probs else 1.0
        score.is_normalised = are_probs or bool(abs(totals).max() < slack)

    def _add_sample(
        self,
        source: Value,
        tensor: Tensor,
        taken: Array,
        log_probs: Array,
        choices: int,
        entropy: float,
    ) -> None:
        sample = self._actions(source, tensor, taken, log_probs, choices)
        sample.entropy = entropy
        if len(self.numbers.samples) < 4:  # enough to say how sampling differs from scoring
            self.window.spend(0, self.tracker.keep(source))
        self.numbers.samples.append(sample)

    def _score(
        self, value: Value, tensor: Tensor, taken: Array, log_probs: Array, choices: int
    ) -> Actions:
        score = self.numbers.scores[value] = self._actions(value, tensor, taken, log_probs, choices)
        return score

    def _actions(
        self, value: Value, tensor: Tensor, taken: Array, log_probs: Array, choices: int
    ) -> Actions:
        batch = value.batch if value.batch and len(value.batch.rows) == len(taken) else None
        is_low_precision = any(v.dtype in LOW_PRECISION for v in nearest_ancestors(value, 24))
        self.window.spend(taken.nbytes + log_probs.nbytes, 3)
        return Actions(
            actions=taken,
            log_probs=log_probs,
            value=value,
            site=self.tracker.locator.here(),
            serial=self.tracker.serial,
            batch=batch,
            rows=np.arange(len(taken)) if batch else None,
            choices=choices,
            tolerance=0.25 if is_low_precision else 1e-3 if tensor.is_cpu else 2e-2,
        )


def _is_a_table(source: Value, table: Tensor) -> bool:
    is_wide = table.dim() > 0 and table.shape[-1] > 1
    return source.layer is not None and is_wide and is_readable(table)
