"""Acting in a batched environment, and turning rewards into targets."""

from collections.abc import Callable

import torch
from torch import Tensor

from helpers.envs.base import Batch, BatchedEnv

Policy = Callable[[Tensor], Tensor]


def sampling(logits_of: Policy) -> Policy:
    """Sample actions from the softmax of a network's output."""

    def act(obs: Tensor) -> Tensor:
        # The Gumbel-max trick: it samples as Categorical does, without its checks on the host.
        logits = logits_of(obs)
        return (logits - torch.rand_like(logits).log_().neg_().log_()).argmax(dim=-1)

    return act


def explore(q_values: Tensor, epsilon: float) -> Tensor:
    """A random action with probability `epsilon`, and the best one otherwise."""
    best = q_values.argmax(dim=-1)
    is_random = torch.rand_like(q_values[:, 0]) < epsilon
    return torch.where(is_random, torch.randint_like(best, q_values.shape[-1]), best)


def epsilon_greedy(q_values_of: Policy, epsilon: float) -> Policy:
    return lambda obs: explore(q_values_of(obs), epsilon)


@torch.no_grad()
def collect(env: BatchedEnv, policy: Policy, steps: int) -> Batch:
    """Take `steps` steps in each environment. Tensors are `[steps, num_envs, ...]`, detached."""
    return Batch.stack([env.step(policy(env.obs)) for _ in range(steps)])


@torch.no_grad()
def lambda_returns(rollout: Batch, critic: Policy, gamma: float, lam: float) -> Tensor:
    """Value targets: one-step at `lam=0`, and the rest of the rollout's rewards at `lam=1`.

    Nothing follows a termination. After a truncation, or at the rollout's end, the episode could
    have gone on, so the critic's estimate stands in for the rest.
    """
    next_value = critic(rollout.next_obs).reshape_as(rollout.reward)
    next_weight = lam * ~(rollout.terminated | rollout.truncated)
    next_weight[-1] = 0.0
    discount = gamma * ~rollout.terminated
    returns = rollout.reward + discount * (1 - next_weight) * next_value
    rows, discounts = returns.unbind(), (discount * next_weight).unbind()
    for t in reversed(range(len(rows) - 1)):
        rows[t].addcmul_(discounts[t], rows[t + 1])
    return returns


@torch.no_grad()
def multi_step(rollout: Batch, gamma: float, *, flags: bool = False) -> Batch:
    """Make n-step transitions that run to the end of the episode or of the rollout.

    A Q-learning target is then `reward + discount * value(next_obs)`, however many steps it spans.
    `discount` is 0 where the transition ends in a termination. With `flags`, the rows have their
    number of `steps` in its place, and the `terminated` and `truncated` of their last step.
    """
    reward, discount = rollout.reward.clone(), gamma * ~rollout.terminated
    goes_on = ~(rollout.terminated | rollout.truncated)
    times = torch.arange(len(reward), device=reward.device).unsqueeze(1).expand_as(reward)
    last = times.clone()
    for t in reversed(range(len(reward) - 1)):
        reward[t] += gamma * goes_on[t] * reward[t + 1]
        discount[t] = torch.where(goes_on[t], gamma * discount[t + 1], discount[t])
        last[t] = torch.where(goes_on[t], last[t + 1], last[t])
    ends = last, torch.arange(reward.shape[1], device=reward.device)
    rows = Batch(obs=rollout.obs, action=rollout.action, reward=reward)
    rows.next_obs = rollout.next_obs[ends]
    if flags:
        rows.steps = (last - times + 1).float()
        rows.terminated, rows.truncated = rollout.terminated[ends], rollout.truncated[ends]
    else:
        rows.discount = discount
    return rows
