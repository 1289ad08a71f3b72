"""The exercises of lessons 23 to 26, on the code around an update. Each uses its lesson's case."""

from types import SimpleNamespace

import torch
from torch import Tensor
from torch.distributions import Normal

from autograd_clinic.course.exercises.checking import Failures, LearnerFunction
from helpers.envs import Batch
from helpers.training.runs import Case

LIMIT = 2.0  # of Pendulum's torque


def _try_act(act: LearnerFunction, case: Case) -> Failures:
    agent, env = case()
    given, take_step = list[Tensor](), env.step
    policy = Normal(agent.actor(env.obs), agent.log_std.exp())

    def step(torque: Tensor) -> Batch:
        given.append(torque.clone())
        return take_step(torque)

    env.step = step
    stored = act(agent, env)
    if len(given) != 1 or not (hasattr(stored, "action") and hasattr(stored, "log_prob")):
        yield "It should call `env.step` once, and return that step with `action` and `log_prob`."
    if (stored.action.abs() == LIMIT).float().mean() > 0.01:
        yield "Many stored actions are exactly at a limit. Print `action.max()` after each line."
    noise = (stored.action - policy.mean) / policy.stddev
    if abs(noise.mean()) > 0.05 or abs(noise.std() - 1) > 0.05:
        yield "The stored actions are not samples of the policy. Run `plot_actions` on your code."
    if given[0].abs().max() > LIMIT:
        yield "The environment gets torques beyond its limits. Clip the copy that it gets."
    if not torch.allclose(given[0], stored.action.clamp(-LIMIT, LIMIT)):
        yield "The environment does not get the stored action, clipped to the limits."
    if not torch.allclose(stored.log_prob, policy.log_prob(stored.action).sum(-1), atol=1e-4):
        yield "`log_prob` is not that of the stored action, so PPO's first ratio would not be 1."


def _try_reload(reload: LearnerFunction, case: Case) -> Failures:
    agent, episode = case()
    inputs = agent.normalizer(episode)
    agent.normalizer.is_updating = True  # as it is in training
    loaded = reload(agent)
    if not hasattr(loaded, "normalizer") or loaded.normalizer is agent.normalizer:
        yield "It should return a new agent, with a normalizer of its own."
    if not torch.allclose(loaded.actor(inputs), agent.actor(inputs)):
        yield "The loaded actor has other weights. Call `load_state_dict`."
    if not torch.allclose(loaded.normalizer.scale(episode), inputs, atol=1e-4):
        yield "The loaded actor's inputs have another scale. Compare the means and the variances."
    if not torch.allclose(loaded.normalizer(episode), inputs, atol=1e-4):
        yield "The loaded statistics are right, but they change while the agent plays."


def _try_sync(sync: LearnerFunction, case: Case) -> Failures:
    agent, _ = case()
    online = {name: tensor.clone() for name, tensor in agent.online.state_dict().items()}
    sync(agent)
    if all(torch.equal(w, online[name]) for name, w in agent.target.named_parameters()):
        yield "One call copies all the weights. Keep the update soft."
    for _ in range(200):
        sync(agent)
    if agent.target.training:
        yield "The target network is left in `train()` mode, so it ignores its running statistics."
    for name, tensor in agent.target.state_dict().items():
        if not torch.equal((own := agent.online.state_dict()[name]), online[name]):
            yield f"The online network's `{name}` changes. Write only into the target network."
        if own.data_ptr() == tensor.data_ptr():
            yield f"Both networks now share one `{name}`. Copy its numbers with `copy_`."
        if tensor.is_floating_point() and not torch.allclose(tensor, own, atol=1e-3):
            yield f"After 200 calls, the target network's `{name}` still differs."


def _try_step(step: LearnerFunction, case: Case) -> Failures:
    _, env = case()
    obs, next_obs = env.reset(seed=0)[0], env.reset(seed=1)[0]
    flags = {"goes on": (False, False), "terminates": (True, False), "is truncated": (False, True)}
    for ending, (terminated, truncated) in flags.items():
        results = [(next_obs, -1.0, terminated, truncated, dict[str, object]())]
        memory = list[tuple]()
        reached, done = step(SimpleNamespace(step=lambda _, r=results: r.pop()), obs, 0, memory)
        if bool(done) != (terminated or truncated):
            yield f"When the episode {ending}, the returned flag is {bool(done)}."
        if len(memory) != 1 or not (reached == next_obs).all() or memory[0][2] != -1.0:
            yield "It should store one row with the step's reward, and return the next observation."
        if bool(memory[0][-1]) != terminated:
            yield f"When the episode {ending}, the stored flag is {bool(memory[0][-1])}."


# For each: the check, what it says of a right answer, and the lesson's function that is no answer.
CHECKS = {
    "23": (_try_act, "The loss gets the sample, and the environment its clipped copy.", "act"),
    "24": (_try_reload, "The loaded agent acts as the trained agent does.", "reload"),
    "25": (_try_sync, "The whole target network follows the online network.", "sync"),
    "26": (_try_step, "Both endings end the episode, and only `terminated` is stored.", "step"),
}
