"""The pieces that explain numbers, the vital signs, and the page."""

import inspect
import json
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograd_clinic import Report
from autograd_clinic.diagnosis.rules import numbers
from autograd_clinic.diagnosis.rules.findings import Problem
from autograd_clinic.diagnosis.rules.kinds import KINDS
from autograd_clinic.diagnosis.rules.numbers.fitting import exact_fit, mostly
from autograd_clinic.diagnosis.rules.numbers.matching import nearest_among
from tests.diagnosis.support import (
    HEALTHY,
    declared_in_rules,
    diagnose_file,
    diagnose_source,
    listed,
    marked,
    split_forms,
)
from tests.diagnosis.test_cases import CASES_FOLDER

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@seeded
@given(st.integers(0, 999), st.floats(0.1, 1), st.floats(-2, 2))
def test_a_formula_is_found_beside_rows_that_break_it(seed, discount, offset):
    value, reward = np.random.default_rng(seed).normal(size=(2, 80)).astype(np.float32)
    target = (reward + discount * value + offset).astype(np.float32)
    target[:6] = reward[:6]
    fit = exact_fit(target, value, reward)
    assert [*fit.slopes, fit.offset] == pytest.approx([discount, 1, offset], abs=1e-3)


@seeded
@given(st.integers(0, 999), st.integers(1, 60))
def test_no_formula_is_found_in_noise(seed, rows):
    target, value, reward = np.random.default_rng(seed).normal(size=(3, rows))
    assert exact_fit(reward + 0.9 * value + 0.01 * target, value, reward) is None


def test_a_row_that_could_be_two_states_is_neither():
    known = np.array([[0, 1], [2, 3], [2, 3], [1, 0]], np.float32)
    assert nearest_among(known, 1e-6)(np.array([[1, 0], [2, 3], [0, 1.1], [0, 1]])).tolist() == [
        3,
        -1,
        -1,
        0,
    ]


FORMS = split_forms("""
## dropout in the ratio
net = nn.Sequential(nn.Linear(4, 16), nn.Dropout(0.3), nn.Linear(16, 3))
opt = Adam(net.parameters())
for _ in range(3):
    s, _, r, _ = data()
    with torch.no_grad():
        a = Categorical(logits=net(s)).sample()
    logp = Categorical(logits=net(s)).log_prob(a)  # 1. rollout-mismatch suspicion 19
    descend(opt, -(logp * r).mean())
## a clamp that is always shut
opt = Adam(critic.parameters())
for _ in range(6):
    v = critic(data()[0]).clamp(5, 6)  # 1. no-update suspicion 20
    descend(opt, v.square().mean())
## a reward from the step before
import gymnasium as gym
env, net, rows = gym.make("Pendulum-v1"), mlp(3, 1), []
obs, last = env.reset(seed=0)[0], 0.0
for _ in range(100):
    reached, reward, *_ = env.step(np.random.uniform(-2, 2, 1))
    rows.append((obs, last, reached))
    obs, last = reached, reward
s, r, s2 = (torch.tensor(np.array(column)).float() for column in zip(*rows))
target = r + 0.9 * net(s2)[:, 0].detach()  # 1. misaligned fault 15
descend(Adam(net.parameters()), F.mse_loss(net(s)[:, 0], target))
## a target from the worst action
import gymnasium as gym
env, net, rows = gym.make("CartPole-v1"), mlp(4, 2), []
obs = env.reset(seed=0)[0]
for i in range(100):
    action = int(net(torch.tensor(obs)).argmax()) if i % 4 else random.randrange(2)
    reached, reward, ended, *_ = env.step(action)
    rows.append((obs, action, reward, reached, ended))
    obs = env.reset()[0] if ended else reached
s, a, r, s2, end = (torch.tensor(np.array(column)) for column in zip(*rows))
later = net(s2).detach().min(1).values  # 1. direction suspicion 20
descend(Adam(net.parameters()), F.mse_loss(net(s)[range(100), a], r.float() + 0.9 * later * ~end))
## an actor that descends its critic
import gymnasium as gym
env, mu, q, rows = gym.make("Pendulum-v1"), mlp(3, 1), mlp(4, 1), []
obs, actor_opt, critic_opt = env.reset(seed=0)[0], Adam(mu.parameters()), Adam(q.parameters())
for _ in range(50):
    action = np.random.uniform(-2, 2, 1)
    reached, reward, *_ = env.step(action)
    rows.append((obs, action, [reward], reached))
    obs = reached
s, a, r, s2 = (torch.tensor(np.array(column)).float() for column in zip(*rows))
for _ in range(3):
    target = r + 0.9 * q(torch.cat([s2, mu(s2)], 1)).detach()
    descend(critic_opt, F.mse_loss(q(torch.cat([s, a], 1)), target))
    loss = q(torch.cat([s, mu(s)], 1)).mean()  # 1. direction suspicion 20
    descend(actor_opt, loss)
## a start that is thrown away
import gymnasium as gym
env, net = gym.make("CartPole-v1"), mlp(4, 2)
obs, opt = env.reset(seed=0)[0], Adam(net.parameters())
for _ in range(6):
    env.reset()  # 1. observation fault 16
    scores, ended = [], False
    while not ended:
        policy = Categorical(logits=net(torch.tensor(obs)))
        scores.append(policy.log_prob(action := policy.sample()))
        obs, _, ended, *_ = env.step(int(action))
    descend(opt, -sum(scores) * len(scores))
""")


@pytest.mark.parametrize("name", FORMS)
def test_a_further_form_is_found(name, tmp_path):
    report = diagnose_source(tmp_path, FORMS[name])
    assert listed(report) == marked(FORMS[name]), report
    assert report.graph().png.startswith(b"\x89PNG")


def test_a_finding_names_the_difference_between_draw_and_score(tmp_path):
    (finding,) = diagnose_source(tmp_path, FORMS["dropout in the ratio"]).findings
    assert "Dropout is on at" in finding.message and "model.eval()" in finding.fix


def test_every_kind_is_in_the_manual():
    manual = (CASES_FOLDER.parents[1] / "docs" / "diagnosis.md").read_text("utf-8")
    assert all(f"| `{kind}` |" in manual for kind in KINDS)
    assert {problem.kind for *_, problem in declared_in_rules(Problem)} == set(KINDS)


def test_the_vital_signs_are_the_runs_own(tmp_path):
    source = """
        policy, value = nn.Linear(4, 3), nn.Linear(4, 1, bias=False)
        nn.init.zeros_(policy.weight), nn.init.zeros_(policy.bias), nn.init.ones_(value.weight)
        s = 10 * torch.eye(4).repeat(16, 1) * torch.arange(1.0, 65)[:, None]
        chosen = Categorical(logits=policy(s))
        score = chosen.log_prob(chosen.sample())
        loss = F.mse_loss(value(s), 2 * s.sum(1, keepdim=True)) + 1e-9 * (score.mean() + value(s).tanh().mean())
        opt = SGD([*policy.parameters(), *value.parameters()], lr=1e-6)
        loss.backward()
        norm = value.weight.grad.norm().item()
        open(__file__ + ".norm", "w").write(str(norm))
        opt.step()
    """.replace("__file__", repr(str(tmp_path / "run")))
    signs = diagnose_source(tmp_path, source)._summary().vital_signs
    norm = float((tmp_path / "run.norm").read_text())
    assert signs["entropy"] == f"{math.log(3):.3g} (uniform is {math.log(3):.3g})"
    assert signs["first ratio"].startswith("1 ")
    assert signs["explained variance"].startswith("0.75 ")  # half of each target is missed
    assert signs["step of `opt`"].startswith(f"{100 * 1e-6 * norm / 2:.2g}% ")
    assert signs["saturated outputs"].startswith("100% of the tanh")


def test_the_page_stands_alone_and_the_json_has_the_checks(run, tmp_path):
    source = (CASES_FOLDER / "further" / "keras_style_fit" / "bug.py").read_text()
    source = source.replace("np.amax(future[i])", "np.amax(future[i])  # <script>é</script>")
    status, findings = run(source, "--html", "page.html", "--steps", "30", name="a <b>.py")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert status == 1 and set(findings[0]) == {
        "kind",
        "level",
        "file",
        "line",
        "message",
        "fix",
        "lesson",
    }
    assert "&lt;script&gt;é" in page and "<script" not in page and "a &lt;b&gt;.py" in page
    assert "<th>next value</th>" in page and "Vital signs" in page
    assert set(re.findall(r'(?:src|href)="(\w+:\w*)', page)) == {"data:image"}
    data = json.loads((tmp_path / "out.json").read_text())
    assert "steps move the weights" in data["checked"] and "episode reward" in data["vital_signs"]


def test_the_page_replaces_only_a_page_of_ours(run, tmp_path, capfd):
    (tmp_path / "mine.html").write_text("<p>mine")
    assert run(HEALTHY, "--html", "mine.html") == (2, None)
    assert "will not write over mine.html" in capfd.readouterr().err
    assert (tmp_path / "mine.html").read_text() == "<p>mine"
    (tmp_path / "page.html").write_text('<meta name="generator" content="autograd-clinic">old')
    assert run(HEALTHY, "--html", "page.html") == (0, [])
    assert "No findings." in (tmp_path / "page.html").read_text("utf-8")


SPECIAL_CASES = {
    "copies._excused_as_synced_later": "prioritised_ring_rare_sync",
    "credit._excused_as_other_actions": "dagger_expert_labels",
    "episode_ends._excused_as_a_known_horizon": "finite_horizon_clock_input",
    "probabilities._excused_by_importance_weights": "hotter_draws_importance_weights",
    "updates._excused_as_no_reward_yet": "sparse_reward_zero_at_first",
}


def test_every_special_case_is_listed():
    modules = [module for module in vars(numbers).values() if inspect.ismodule(module)]
    names = {
        f"{m.__name__.rpartition('.')[2]}.{n}"
        for m in modules
        for n in vars(m)
        if n.startswith("_excused_")
    }
    assert names == set(SPECIAL_CASES)


@pytest.mark.parametrize("special_case", SPECIAL_CASES)
def test_correct_code_needs_each_special_case(special_case, monkeypatch):
    report = diagnose_file(CASES_FOLDER / "correct" / f"{SPECIAL_CASES[special_case]}.py", steps=20)
    assert report.findings == []
    monkeypatch.setattr(f"{numbers.__name__}.{special_case}", lambda *arguments: False)
    assert Report(report._recording).findings


@pytest.mark.parametrize("steps", [60, 64, 70, 128])
def test_networks_keep_their_names_however_long_the_first_rollout_is(steps, tmp_path):
    source = f"""
        import gymnasium as gym
        def main():
            env, judge = gym.make("Pendulum-v1"), mlp(3, 1)
            opt, rows = Adam(judge.parameters()), [env.reset(seed=0)[0]]
            rows += [env.step(np.zeros(1))[0] for _ in range({steps})]
            descend(opt, judge(torch.tensor(np.array(rows))).mean())
        main()
    """
    assert "reaches judge" in diagnose_source(tmp_path, source).graph().description


def test_mostly_means_nine_in_ten():
    assert mostly(np.arange(100) < 90) and not mostly(np.arange(100) < 89)
    assert not mostly(np.ones(2, bool), at_least=3)
