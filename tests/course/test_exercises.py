import re

import pytest
import torch
from maintenance import NOTEBOOKS, select

from helpers import exercises
from tests.course.support import define, exercises_in, lesson_at

EXERCISES = {row[0]: (path, *row[1:]) for path in NOTEBOOKS for row in exercises_in(path)}
STEP = "    agent.optimizer.step()"
NEXT_STATE = "        loss += F"
MASK = " * (1.0 - batch.terminated.float())"
OLD = "batch.log_prob"
RECOMPUTED = "Categorical(logits=agent.actor(batch.obs)).log_prob(batch.action)"
SUMMED = "    agent.optimizer.zero_grad()\n    (actor_loss + critic_loss).backward()\n" + STEP
STANDARDISED = "(advantage - advantage.mean()) / advantage.std(correction=0)"

# Wrong fixes that learners try: in which text to make which changes, and what the check must say.
WRONG_FIXES = [
    ("01", "starter", {"@torch.no_grad()\n": ""}, ["softmax runs over the batch"]),
    ("01", "starter", {"    value =": "    log_prob.requires_grad_()\n    value ="}, ["No gradient reaches `agent.actor`"]),
    ("01", "solution", {"    agent.optimizer.zero_grad()\n": ""}, ["zero_grad"]),
    ("01", "solution", {STEP: ""}, ["does not move"]),
    ("01", "solution", {"    loss.backward()": "    (-loss).backward()"}, ["`agent.actor` and `agent.critic`"]),
    ("02", "solution", {MASK: ""}, ["past the end"]),
    ("02", "solution", {"(1.0 - batch.terminated.float())": "batch.terminated"}, ["wrong way round"]),
    ("02", "solution", {"batch.terminated": "(batch.terminated | batch.truncated)"}, ["time limit"]),
    ("02", "solution", {MASK: "", ".detach()": ""}, ["target is attached", "past the end"]),
    ("02", "solution", {".detach()": "", "batch.obs).squeeze(-1)": "batch.obs).squeeze(-1).detach()"}, ["Swap them"]),
    ("02", "solution", {".squeeze(-1)": ""}, ["broadcasts"]),
    ("02", "solution", {"batch.obs).squeeze(-1)": "batch.obs)", MASK: ""}, ["broadcasts", "past the end"]),
    ("02", "starter", {".detach()": ""}, ["line 2", "Stay in PyTorch"]),
    ("03", "starter", {}, ["target is attached", "was taken"]),
    ("03", "solution", {"torch.no_grad()": "torch.enable_grad()"}, ["target is attached"]),
    ("03", "solution", {"obs).gather(1, batch.action.unsqueeze(1)).squeeze(1)": "obs).amax(1)"}, ["was taken"]),
    ("04", "starter", {"backward()": "backward(retain_graph=True)"}, ["retain_graph"]),
    ("04", "solution", {NEXT_STATE: "        state = [s.detach() for s in state]\n" + NEXT_STATE}, ["what to remember"]),
    ("05", "starter", {"backward()": "backward(retain_graph=True)"}, ["retain_graph"]),
    ("05", "solution", {" * Assignment.action_mask(batch.obs)": ""}, ["without the mask"]),
    ("05", "solution", {SUMMED: "    critic_loss.backward()\n    agent.optimizer.zero_grad()\n    actor_loss.backward()\n" + STEP}, ["cleared too early"]),
    ("06", "starter", {}, ["The policy loss broadcasts", "The value loss broadcasts"]),
    ("06", "solution", {".squeeze(1)": ""}, ["The policy loss broadcasts"]),
    ("06", "starter", {"unsqueeze(1))": "unsqueeze(1))[:, 0]"}, ["The value loss broadcasts"]),
    ("06", "solution", {"value.detach()": "value"}, ["advantage is attached"]),
    ("06", "solution", {"value.detach()": "value[:5]"}, ["line 4", "`advantage = batch.returns - value[:5]`"]),
    ("07B", "starter", {}, ["changes `.grad`"]),
    ("07B", "solution", {"any(": "all("}, ["only the critic's last layer"]),
    ("07B", "solution", {", retain_graph=True": ""}, ["frees the graph"]),
    ("07B", "solution", {"allow_unused=True, ": ""}, ["raised", "line 5"]),
    ("08", "starter", {"0.95)": "0.95).clone()"}, ["pulled back"]),
    ("08", "solution", {"0.05": "0.95"}, ["moves 95%"]),
    ("08", "solution", {"slow.lerp_(fast, 0.05)": "slow.data = fast.data"}, ["share memory"]),
    ("08", "solution", {"no_grad": "enable_grad"}, ["no_grad"]),
    ("09", "starter", {}, ["first epoch frees"]),
    ("09", "starter", {"backward()": "backward(retain_graph=True)"}, ["a step has changed"]),
    ("09", "starter", {"mse_loss(value": "mse_loss(value.detach()"}, ["No gradient reaches `agent.critic`"]),
    ("09", "solution", {OLD: "log_prob.detach()"}, ["always 1"]),
    ("09", "solution", {OLD: RECOMPUTED}, ["always 1"]),
    ("09", "solution", {"range(EPOCHS)": "range(1)"}, ["single step"]),
    ("10", "starter", {"p * p.log()": "p * p.log().nan_to_num(neginf=0)"}, ["NaN"]),
    ("10", "starter", {"* entropy": "* entropy.detach()"}, ["Keep the bonus"]),
    ("10", "solution", {"- 0.01": "+ 0.01"}, ["wrong sign"]),
    ("11", "starter", {}, ["action is detached", "value is detached"]),
    ("11", "starter", {"no_grad": "enable_grad"}, ["value is detached"]),
    ("11", "starter", {".detach()": ""}, ["action is detached"]),
    ("12", "solution", {"clamp_": "clamp"}, ["nothing keeps it"]),
    ("12", "solution", {"no_grad": "enable_grad"}, ["no_grad"]),
    ("12B", "starter", {}, ["every weight learns"]),
    ("12B", "solution", {"torch.equal(weight, before[name])": "weight.grad is None"}, ["lacks the first layer"]),
    ("01", "solution", {"    agent.optimizer.zero_grad()\n": "", STEP: "    agent.optimizer.zero_grad()\n" + STEP}, ["cleared too early"]),
    ("02", "solution", {"batch.reward +": "batch.reward" + MASK + " +"}, ["Mask only the next value"]),
    ("03", "solution", {MASK: ""}, ["past the end"]),
    ("03", "solution", {"no_grad": "enable_grad", STEP: STEP + "; agent.target.zero_grad()"}, ["target is attached"]),
    ("03", "solution", {"agent.target(": "agent.online("}, ["the target values it"]),
    ("04", "solution", {"agent.net(step.obs, state)": "agent.net(step.obs, (step.h, step.c))"}, ["stored state"]),
    ("04", "solution", {NEXT_STATE: "        state = state[0].detach(), state[1]\n" + NEXT_STATE}, ["`h` is detached"]),
    ("05", "solution", {" * Assignment.action_mask(batch.obs)": "", "(batch.obs).softmax": "(batch.obs).mul(Assignment.action_mask(batch.obs)).softmax"}, ["A logit of 0"]),
    ("07B", "solution", {"any(gradient is not None for gradient in gradients)": "gradients[-1] is not None"}, ["first layer"]),
    ("07B", "solution", {"loss.requires_grad and ": ""}, ["no graph", "raised"]),
    ("08", "solution", {"slow.lerp_(fast, 0.05)": "slow.copy_(fast)"}, ["all the way"]),
    ("08", "solution", {"0.05": "0.5"}, ["`agent.target`"]),
    ("08", "solution", {"    update(agent, batch)\n": ""}, ["Does `backward()` run?"]),
    ("09", "solution", {"mse_loss(agent.critic(batch.obs).squeeze(-1), batch.returns)": "mse_loss(agent.critic(batch.obs) - batch.returns, torch.zeros(12, 12))"}, ["broadcasts"]),
    ("11", "solution", {"    raw =": "    agent.critic.requires_grad_(False)\n    raw ="}, ["stays frozen"]),
    ("12", "solution", {"clamp_": "clamp", "    loss =": "    agent.log_alpha.data.clamp_(max=0)\n    loss ="}, ["Clamp after the step"]),
    ("12", "solution", {"clamp_": "clamp", "log_alpha * ": "log_alpha.clamp(max=0) * "}, ["exactly zero"]),
    ("12B", "solution", {"torch.equal(weight, before[name])": "(weight == before[name]).any()"}, ["only some"]),
    ("12B", "solution", {"if torch.equal": "if weight.requires_grad and torch.equal"}, ["frozen"]),
    ("12B", "solution", {"    take_step()": "    take_step(); take_step()"}, ["it takes 2"]),
    ("14", "starter", {}, ["time limit", "Mask only the next value"]),
    ("14", "solution", {"torch.where(batch.terminated, 0.0, next_q)": "next_q"}, ["past the end"]),
    ("14", "solution", {"0.0, next_q": "next_q, 0.0"}, ["wrong way round"]),
    ("15", "starter", {}, ["runs on across", "last step first"]),
    ("15", "solution", {"(memory.terminated | memory.truncated)": "memory.terminated"}, ["not at a time limit"]),
    ("15", "solution", {"@torch.no_grad()\n": ""}, ["attached"]),
    ("15", "solution", {"return value + ": "return "}, ["returns are wrong"]),
    ("15", "solution", {"stack(advantages)": "stack(advantages)[:, :, None, None]"}, ["shape"]),
    ("16", "starter", {}, ["not the new start", "came after it"]),
    ("16", "solution", {"        obs = to_input(env.obs)\n": ""}, ["newest observation"]),
    ("16", "solution", {"        obs = to_input(env.obs)\n": "        obs.copy_(env.obs)\n"}, ["not the ones that the actor was shown"]),
    ("16", "solution", {"to_input(step.next_obs)": "to_input(env.obs)"}, ["`next_obs`"]),
    ("17", "starter", {}, ["Only the head"]),
    ("17", "solution", {"checkpoint(body, batch.tokens, use_reentrant=False)": "body(batch.tokens)"}, ["no longer checkpointed"]),
    ("18", "starter", {}, ["cancel", "constant"]),
    ("18", "solution", {"= penalty(": "= reported_penalty("}, ["does not depend on the reference"]),
    ("18", "solution", {"reference)\n    loss": "reference).detach()\n    loss"}, ["constant"]),
    ("19", "starter", {}, ["its own position"]),
    ("19", "solution", {"[:, :-1]": "[:, :-2]", "[:, 1:]": "[:, 2:]", "[:, 3:]": "[:, 2:]"}, ["two positions"]),
    ("13G", "starter", {}, ["`agent.actor` and `agent.critic`"]),
    ("13H", "starter", {"= log_probs()\n": "= log_probs().detach()\n"}, ["`agent.model`"]),
    ("13I", "starter", {}, ["`agent.critic`"]),
    ("13J", "starter", {}, ["`agent.model`"]),
    ("13B", "solution", {".detach()": ""}, ["`agent.target`"]),
    ("13B", "solution", {".squeeze(1)": ""}, ["`agent.online`"]),
    ("13C", "solution", {".detach()": ""}, ["`agent.critic`"]),
    ("13E", "solution", {OLD: "log_prob.detach()"}, ["something after it"]),
    ("13E", "solution", {"torch.min(ratio * batch.advantage, ": "("}, ["something after it"]),
    ("13F", "solution", {"amin": "amax"}, ["`agent.actor`"]),
    ("13F", "solution", {"rsample": "sample"}, ["`agent.actor`"]),
]  # fmt: skip

OTHER_RIGHT_ANSWERS = [
    ("14", {"agent.online(batch.next_obs)": "agent.target(batch.next_obs)"}),
    ("15", {"advantages.insert(0, total)": "advantages.append(total)", "stack(advantages)": "stack(advantages[::-1])"}),
    ("17", {"checkpoint(body, batch.tokens, use_reentrant=False)": "checkpoint(agent.block, agent.embed(batch.tokens).requires_grad_(), use_reentrant=True)"}),
    ("18", {"= penalty(log_prob, reference)": "= (log_prob - old_log_prob).exp() * (log_prob - reference)"}),
    ("18", {"= penalty(": "= k2_penalty("}),
    ("18", {"= penalty(": "= k3_penalty("}),
    ("13I", {"dtype=torch.bfloat16": "enabled=False"}),
    ("01", {STEP: STEP + "\n    agent.optimizer.zero_grad()"}),
    ("02", {"error.square().mean()": "F.smooth_l1_loss(value, (error + value).detach())"}),
    ("02", {".mean()": ".sum() / 2"}),
    ("03", {"smooth_l1_loss": "mse_loss"}),
    ("04", {"loss.backward()": "(loss / episodes.obs.shape[1]).backward()"}),
    ("04", {"smooth_l1_loss": "mse_loss"}),
    ("05", {"+ critic_loss": "+ 0.5 * critic_loss"}),
    ("05", {"mse_loss": "smooth_l1_loss"}),
    ("05", {"(actor_loss + critic_loss).backward()": "actor_loss.backward(); critic_loss.backward()"}),
    ("05", {SUMMED: "    agent.optimizer.zero_grad(); actor_loss.backward(); agent.optimizer.step()\n    agent.optimizer.zero_grad(); (0.5 * F.mse_loss(agent.critic(batch.obs), batch.returns)).backward()\n" + STEP}),
    ("05", {"batch):\n": "batch):\n    if agent.critic.encoder is agent.encoder:\n        agent.critic.encoder = __import__('copy').deepcopy(agent.encoder)\n        agent.optimizer.add_param_group({'params': agent.critic.encoder.parameters()})\n"}),
    ("05", {SUMMED: "    both = [torch.optim.Adam(net.parameters()) for net in (agent.actor, agent.critic)]\n    agent.optimizer.zero_grad(); actor_loss.backward(); critic_loss.backward()\n    for optimizer in both: optimizer.step()"}),
    ("06", {"log_prob * advantage": f"log_prob * {STANDARDISED}"}),
    ("06", {"+ ((batch": "+ 0.25 * ((batch"}),
    ("08", {"slow.lerp_(fast, 0.05)": "slow.data = 0.95 * slow.data + 0.05 * fast.data"}),
    ("09", {"range(EPOCHS)": "range(4)"}),
    ("09", {"+ F.mse_loss": "+ 0.5 * F.smooth_l1_loss"}),
    ("09", {OLD: "old", "    for _epoch": f"    old = {RECOMPUTED}.detach()\n    advantage = {STANDARDISED}\n    for _epoch"}),
    ("10", {"-(log_p.exp() * log_p).sum(dim=-1)": "Categorical(logits=log_p).entropy()"}),
    ("10", {"std()": "std(correction=0)"}),
    ("11", {"mean + std * torch.randn_like(mean)": "Normal(mean, std).rsample()"}),
    ("11", {"    raw =": "    agent.critic.requires_grad_(False)\n    raw =", "step()\n": "step()\n    agent.critic.requires_grad_(True)\n"}),
    ("11", {"step()\n": "step()\n    agent.critic.zero_grad()\n"}),
    ("13F", {"backward()": "backward(inputs=list(agent.actor.parameters()))"}),
    ("06", {"batch.returns": "batch.reward"}),
    ("12", {"log_alpha.clamp_(max=0)": "log_alpha.data = agent.log_alpha.clamp(max=0)"}),
    ("13A", {"+ F.mse_loss": "+ 0.5 * F.mse_loss"}),
    ("13D", {"mse_loss": "smooth_l1_loss"}),
]  # fmt: skip


def verdict(name, text, changes):
    """A later verdict, which names the mistake."""
    path, function, starter, solution = EXERCISES[name]
    source = {"starter": starter, "solution": solution}[text]
    for old, new in changes.items():
        assert old in source
        source = source.replace(old, new)
    exercises.check(name, None)
    return exercises.check(name, define(path, source, function))


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_passes_and_the_starters_first_verdict_is_neutral(name, monkeypatch):
    monkeypatch.setattr("autograd_clinic.course.exercises._checked_before", set())
    path, function, starter, _ = EXERCISES[name]
    first = exercises.check(name, define(path, starter, function))
    assert not first and not re.search(
        "cut|detach|attach|broadcast|mask|zero_grad", first.message.split("`")[0]
    )
    assert name == "13H" or first.message.endswith("the verdict says more.")  # that one raises
    assert verdict(name, "solution", {})


@pytest.mark.parametrize(("name", "text", "changes", "messages"), WRONG_FIXES)
def test_a_wrong_fix_is_named(name, text, changes, messages):
    result = verdict(name, text, changes)
    assert not result and all(message in result.message for message in messages), result


@pytest.mark.parametrize(("name", "changes"), OTHER_RIGHT_ANSWERS)
def test_another_right_answer_passes(name, changes):
    assert (result := verdict(name, "solution", changes)), result


@pytest.mark.parametrize(
    "name", ["01", "02", "04", "05", "06", "07", "09", "11", "14", "17", "18", "19"]
)
def test_a_lessons_own_fix_passes_its_check(name):
    """The other exercises ask for something that their lesson's fix does not do."""
    lesson = lesson_at(select([name])[0])
    assert (result := exercises.check(name, getattr(lesson, "actor_step", lesson.update))), result


@pytest.mark.parametrize("name", ["01", "02", "03", "04", "09"])
def test_a_checks_data_obeys_what_real_data_obeys(name):
    agent, batch = exercises.case(name)
    if name == "04":
        assert torch.equal(batch.obs[:, 1:], batch.next_obs[:, :-1])
        assert batch.terminated[:, -1].all() and not batch.terminated[:, :-1].any()
        return
    assert batch.terminated.any() and (batch.truncated & ~batch.terminated).any()
    if hasattr(agent, "actor"):
        policy = torch.distributions.Categorical(logits=agent.actor(batch.obs))
        assert torch.allclose(policy.log_prob(batch.action), batch.log_prob)
    else:
        assert torch.equal(batch.reward == {"02": 1, "03": -0.5}[name], batch.terminated)


@pytest.mark.parametrize("update", [lambda agent, batch: 1 / 0, lambda: None, None])
def test_a_check_does_not_raise(update):
    assert "Your update raised" in exercises.check("01", update).message


def test_a_check_leaves_the_random_state_alone():
    before = torch.get_rng_state()
    exercises.check("01", lambda agent, batch: None)
    assert torch.equal(before, torch.get_rng_state())


def test_an_unknown_exercise_lists_the_known_ones():
    with pytest.raises(ValueError, match="there are 01, 02"):
        exercises.check("1", print)
