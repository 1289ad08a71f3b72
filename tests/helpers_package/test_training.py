from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import training
from helpers.envs import Batch, CartPole

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
endings = st.lists(st.sampled_from(["", "", "terminated", "truncated"]), min_size=1, max_size=8)


def rollout_with(ends):
    step = torch.arange(1.0, len(ends) + 1).view(-1, 1)
    flags = {
        name: torch.tensor([[end == name] for end in ends]) for name in ("terminated", "truncated")
    }
    return Batch(
        obs=step[..., None], action=step, reward=step, next_obs=10 * step[..., None], **flags
    )


@quick
@given(endings, st.sampled_from([0.0, 0.5, 1.0]))
def test_lambda_returns_follow_their_definition(ends, lam):
    def expected(t):
        reward, value = t + 1, 10 * (t + 1)
        if ends[t] == "terminated":
            return reward
        if ends[t] == "truncated" or t == len(ends) - 1:
            return reward + 0.9 * value
        return reward + 0.9 * ((1 - lam) * value + lam * expected(t + 1))

    returns = training.lambda_returns(rollout_with(ends), lambda obs: obs, 0.9, lam)
    assert returns[:, 0].tolist() == pytest.approx(
        [expected(t) for t in range(len(ends))], rel=1e-5
    )


@quick
@given(endings)
def test_multi_step_targets_equal_full_returns(ends):
    rollout = rollout_with(ends)
    stretched = training.multi_step(rollout, 0.9)
    target = stretched.reward + stretched.discount * stretched.next_obs[..., 0]
    torch.testing.assert_close(target, training.lambda_returns(rollout, lambda obs: obs, 0.9, 1.0))
    rows = training.multi_step(rollout, 0.9, flags=True)
    torch.testing.assert_close(0.9**rows.steps * ~rows.terminated, stretched.discount)
    last = (torch.arange(len(ends)) + rows.steps[:, 0] - 1).long()
    assert torch.equal(rows.truncated, rollout.truncated[last])


@quick
@given(st.integers(1, 6), st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_replay_holds_the_latest_rows_without_graphs(capacity, sizes):
    torch.manual_seed(0)
    replay, rows = training.Replay(capacity), torch.arange(float(sum(sizes)), requires_grad=True)
    for chunk in rows.split(sizes):
        replay.add(Batch(x=chunk))
    sample = replay.sample(300).x
    assert set(sample.tolist()) == set(rows[-capacity:].tolist()) and not sample.requires_grad


def test_an_empty_replay_says_so():
    with pytest.raises(ValueError, match="empty"):
        training.Replay(3).sample(1)


def test_sampling_follows_the_softmax():
    torch.manual_seed(0)
    p = torch.tensor([0.1, 0.2, 0.7])
    actions = training.sampling(lambda obs: p.log().expand(50_000, 3))(None)
    torch.testing.assert_close(actions.bincount() / 50_000, p, atol=0.01, rtol=0)


def test_exploring_takes_a_random_action_with_probability_epsilon():
    torch.manual_seed(0)
    actions = training.explore(torch.tensor([0.0, 1.0, 0.0, 0.0]).expand(50_000, 4), epsilon=0.4)
    expected = torch.tensor([0.1, 0.7, 0.1, 0.1])
    torch.testing.assert_close(actions.bincount() / 50_000, expected, atol=0.01, rtol=0)


def test_a_soft_update_moves_the_target_by_that_fraction():
    target, online = torch.nn.Linear(1, 1, bias=False), torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.constant_(target.weight, 2), torch.nn.init.constant_(online.weight, 12)
    training.soft_update(target, online, 0.1)
    assert (target.weight.item(), online.weight.item()) == (pytest.approx(3), 12)


def test_clinic_seed_shifts_every_seed(monkeypatch):
    monkeypatch.setenv("CLINIC_SEED", " 7 ")
    monkeypatch.delenv("CLINIC_MAX_SEEDS")
    assert training.seeds() == [7, 8, 9]
    monkeypatch.setenv("CLINIC_MAX_SEEDS", "2")
    assert (training.seeds(), training.seeds(1)) == ([7, 8], [7])
    monkeypatch.setenv("CLINIC_MAX_SEEDS", "0")
    with pytest.raises(ValueError, match="CLINIC_MAX_SEEDS must be at least 1"):
        training.seeds()
    monkeypatch.setenv("CLINIC_SEED", "seven")
    with pytest.raises(ValueError, match="CLINIC_SEED must be an integer"):
        training.seeds()


@pytest.mark.parametrize("name", ["cuda", "mps", "gpu"])
def test_an_unavailable_device_is_named(name, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setenv("CLINIC_DEVICE", name)
    with pytest.raises(RuntimeError, match=f"'{name}', but this PyTorch can only use: cpu"):
        training.prepare()


def test_cuda_is_the_default_and_can_be_overridden(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    for name, expected in {"": "cuda", "CPU": "cpu", "mps": "mps"}.items():
        monkeypatch.setenv("CLINIC_DEVICE", name)
        assert training.prepare().type == expected


def test_threads_are_capped(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    torch.set_num_threads(2)
    training.prepare()
    assert torch.get_num_threads() == 1


def test_a_cuda_graph_needs_cuda():
    with pytest.raises(ValueError, match="needs an environment on CUDA"):
        training.collector(CartPole(1), print, 1, cuda_graph=True)


@pytest.mark.parametrize(
    ("device", "fused"), [("cpu", True), ("cuda", True), ("mps", True), ("meta", False)]
)
def test_adam_is_fused_wherever_pytorch_can(device, fused, monkeypatch):
    monkeypatch.setattr(torch.optim, "Adam", lambda groups, **options: options)
    weight = SimpleNamespace(device=torch.device(device))
    assert training.adam(([weight], 0.1))["fused"] is fused
