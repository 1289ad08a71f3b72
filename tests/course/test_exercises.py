import pytest
import torch
from maintenance import NOTEBOOKS, select

from helpers import exercises
from tests.course.support import define, exercises_in

EXERCISES = {row[0]: (path, *row[1:]) for path in NOTEBOOKS for row in exercises_in(path)}
STEP = "    agent.optimizer.step()"
NEXT_STATE = "        loss += F"

# Wrong fixes that learners try: in which text to make which change, and what the check must say.
WRONG_FIXES = [
    ("01", "starter", "@torch.no_grad()\n", "", "softmax runs over the batch"),
    ("01", "starter", "    value =", "    log_prob.requires_grad_()\n    value =", "No gradient reaches `actor`"),
    ("01", "solution", "    agent.optimizer.zero_grad()\n", "", "zero_grad"),
    ("01", "solution", STEP, "", "does not move"),
    ("02", "solution", " * ~batch.terminated", "", "past the end"),
    ("02", "solution", "~batch.terminated", "~(batch.terminated | batch.truncated)", "time limit"),
    ("03", "solution", "torch.no_grad()", "torch.enable_grad()", "target is attached"),
    ("03", "solution", "obs).gather(1, batch.action.unsqueeze(1)).squeeze(1)", "obs).amax(1)", "was taken"),
    ("04", "starter", "backward()", "backward(retain_graph=True)", "retain_graph"),
    ("04", "solution", NEXT_STATE, "        state = [s.detach() for s in state]\n" + NEXT_STATE, "what to remember"),
    ("05", "starter", "backward()", "backward(retain_graph=True)", "retain_graph"),
    ("05", "starter", "    " + STEP, STEP, "erases"),
    ("06", "solution", ".squeeze(1)", "", "The policy loss broadcasts"),
    ("06", "starter", "unsqueeze(1))", "unsqueeze(1))[:, 0]", "The value loss broadcasts"),
    ("07", "starter", "- value", "- value.detach()", "No gradient reaches `critic`"),
    ("08", "starter", "0.95)", "0.95).clone()", "pulled back"),
    ("08", "solution", "0.05", "0.95", "moves 95%"),
    ("08", "solution", "slow.lerp_(fast, 0.05)", "slow.data = fast.data", "share memory"),
    ("08", "solution", "no_grad", "enable_grad", "no_grad"),
    ("09", "starter", "retain_graph=True", "", "first epoch frees"),
    ("09", "solution", "batch, old_log_prob,", "batch, log_prob_of(agent, batch).detach(),", "always 1"),
    ("10", "starter", "p * p.log()", "p * p.log().nan_to_num(neginf=0)", "NaN"),
    ("10", "starter", "* entropy", "* entropy.detach()", "Keep the bonus"),
    ("11", "starter", "no_grad", "enable_grad", "value is detached"),
    ("11", "starter", ".detach()", "", "action is detached"),
    ("12", "solution", "clamp_", "clamp", "nothing keeps it"),
    ("12", "solution", "no_grad", "enable_grad", "no_grad"),
    ("13B", "solution", ".detach()", "", "`target` collects a gradient"),
    ("13B", "solution", ".squeeze(1)", "", "`online`"),
    ("13C", "solution", ".detach()", "", "`critic`"),
    ("13E", "solution", "batch.log_prob", "log_prob.detach()", "`actor`"),
    ("13F", "solution", "amin", "amax", "`actor`"),
    ("13F", "solution", "rsample", "sample", "`actor`"),
]  # fmt: skip
OTHER_RIGHT_ANSWERS = [
    ("01", STEP, STEP + "\n    agent.optimizer.zero_grad()"),
    ("04", "loss.backward()", "(loss / episodes.obs.shape[1]).backward()"),
    ("08", "slow.lerp_(fast, 0.05)", "slow.data = 0.95 * slow.data + 0.05 * fast.data"),
    ("10", "-(log_p.exp() * log_p).sum(dim=-1)", "Categorical(logits=log_p).entropy()"),
    ("11", "mean + std * torch.randn_like(mean)", "Normal(mean, std).rsample()"),
    ("11", "    raw =", "    agent.critic.requires_grad_(False)\n    raw ="),
    ("12", "log_alpha.clamp_(max=0)", "log_alpha.data = agent.log_alpha.clamp(max=0)"),
]


def verdict(name, text, old="", new=""):
    path, function, starter, solution = EXERCISES[name]
    source = {"starter": starter, "solution": solution}[text]
    assert old in source
    return exercises.check(name, define(path, source.replace(old, new), function))


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_passes_and_the_starter_fails(name):
    assert verdict(name, "solution")
    assert not verdict(name, "starter")
    assert "raised" not in verdict(name, "starter").message


@pytest.mark.parametrize(("name", "text", "old", "new", "message"), WRONG_FIXES)
def test_a_wrong_fix_is_named(name, text, old, new, message):
    result = verdict(name, text, old, new)
    assert not result and message in result.message


@pytest.mark.parametrize(("name", "old", "new"), OTHER_RIGHT_ANSWERS)
def test_another_right_answer_passes(name, old, new):
    assert verdict(name, "solution", old, new)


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


def test_the_clinic_has_six_patients():
    assert len(exercises_in(select(["13"])[0])) == 6
