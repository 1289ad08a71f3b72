"""The pieces that explain numbers, the vital signs, and the page."""

import inspect
import json
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autograd_clinic import Report, watch
from autograd_clinic.diagnosis.rules import numbers
from autograd_clinic.diagnosis.rules.findings import Problem
from autograd_clinic.diagnosis.rules.kinds import KINDS
from autograd_clinic.diagnosis.rules.numbers.fitting import exact_fit, mostly
from autograd_clinic.diagnosis.rules.numbers.matching import nearest_among
from tests.diagnosis.support import (
    HEALTHY,
    PRELUDE,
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
target = r + 0.9 * net(s2)[:, 0].detach()  # 1. misaligned suspicion 15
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
later = net(s2).detach().min(1).values  # 1. direction suspicion 03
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
DQN = """
import gymnasium as gym
env, net, memory = gym.make("CartPole-v1"), mlp(4, 2), []
obs, opt = env.reset(seed=0)[0], Adam(net.parameters())
for t in range(170):
    epsilon = 1 - t / 170
    action = random.randrange(2) if random.random() < epsilon else int(net(torch.tensor(obs)).argmax())
    reached, reward, ended, *_ = env.step(action)
    memory.append((obs, action, reward, reached, ended))
    obs = env.reset()[0] if ended else reached
    if t >= 40:
        batch = random.sample(memory, 32)
        s, a, r, s2, end = (torch.tensor(np.array(column)) for column in zip(*batch))
        later = net(s2).detach().max(1)[0]
        target = r.float() + 0.9 * later * ~end
        q = net(s)
        descend(opt, F.mse_loss(q[range(32), a], target))
"""
PPO = """
import gymnasium as gym
env, pi, v = gym.make("CartPole-v1"), mlp(4, 2), mlp(4, 1)
obs, opt = env.reset(seed=0)[0], both(pi, v)
for _ in range(4):
    rows, returns, ended = [], [0.0], False
    while len(rows) < 100 or not ended:
        policy = Categorical(logits=pi(torch.tensor(obs)).detach())
        action = policy.sample()
        old = policy.log_prob(action)
        reached, _, ended, *_ = env.step(int(action))
        rows.append((torch.tensor(obs), action, old, torch.tensor(ended)))
        obs = env.reset()[0] if ended else reached
    s, a, old, end = map(torch.stack, zip(*rows))
    for is_end in end.flip(0):
        returns.insert(0, 1 + 0.95 * returns[0] * (not is_end))
    returns, order = torch.tensor(returns[:-1]), torch.randperm(len(s))
    advantage = returns - v(s)[:, 0].detach()
    weight = advantage[order]
    policy = Categorical(logits=pi(s[order]))
    ratio = (policy.log_prob(a[order]) - old[order]).exp()
    loss = -torch.min(ratio * weight, ratio.clamp(0.8, 1.2) * weight).mean()
    loss = loss - 0.01 * policy.entropy().mean()
    descend(opt, loss + F.mse_loss(v(s)[:, 0], returns))
"""
GRPO = """
model = nn.Sequential(nn.Embedding(9, 16), nn.Linear(16, 9))
reference, opt = copy.deepcopy(model), Adam(model.parameters(), 0.01)
def scored(model, ids): return model(ids)[:, 1:-1].log_softmax(-1).gather(2, ids[:, 2:, None])[..., 0]
for _ in range(6):
    ids = torch.arange(8).view(4, 2).repeat_interleave(16, 0)
    with torch.no_grad():
        for _ in range(3):
            ids = torch.cat([ids, model(ids)[:, -1].softmax(-1).multinomial(1)], 1)
        ref = scored(reference, ids)
    reward = (ids[:, 2:] > 4).float().mean(1)
    advantage = (reward.view(4, 16) - reward.view(4, 16).mean(1, keepdim=True)).view(-1, 1)
    log_prob = scored(model, ids)
    gap = ref - log_prob
    descend(opt, (0.1 * (gap.exp() - gap - 1) - log_prob * advantage).mean())
"""


@pytest.mark.parametrize(
    ("source", "passed"), [(DQN, 6), (PPO, 6), (GRPO, 4)], ids=["DQN", "PPO", "GRPO"]
)
def test_a_correct_loop_passes_each_link_that_it_has(source, passed, tmp_path):
    report = diagnose_source(tmp_path, source)
    statuses = [link.status for link in report._summary().links]
    assert statuses == ["not checked"] * (6 - passed) + ["passed"] * passed, report
    assert str(report).startswith("No findings.") == (passed == 6)


@pytest.mark.parametrize(
    ("source", "right", "wrong", "words", "link"),
    [
        (DQN, "q = net(s)", "q = net(s * 3)", "another input when it trains", 0),
        (DQN, "random() < epsilon", "random() > epsilon", "do not follow the network more", 1),
        (DQN, "random.randrange(2) if random.random() < epsilon else ", "", "network's own choice", 1),
        (DQN, "sample(memory, 32)", "sample(memory[:32], 32)", "none of them ever reached", 2),
        (DQN, "+ 0.9 * later", "- 0.9 * later", "-0.9 times the next state's value", 3),
        (DQN, "r.float() + ", "", "do not reach them", 3),
        (DQN, "max(1)[0]", "max(1)[1]", "number of the best action", 3),
        (DQN, "max(1)[0]", "max()", "over the whole batch", 3),
        (DQN, "q = net(s)", "q = net(s).sigmoid()", "cannot reach most of its targets", 4),
        (DQN, "Adam(net.parameters())", "Adam(net.parameters(), maximize=True)", "away from its target", 4),
        (DQN, "Adam(net.parameters())", "Adam(net.parameters(), 0.0)", "no weight changes", 5),
        (DQN, "1 - t / 170", "1 - 0 / 170", "do not follow the network more", 1),
        (DQN, "env.reset()[0] if ended else", "env.reset()[0] if not ended else", "before 170 of 170 steps", 2),
        (DQN, "(obs, action, reward, reached, ended)", "(obs, action, sum(m[2] > -1 for m in memory[max([0] + [i + 1 for i, m in enumerate(memory) if m[4]]):]) + 1., reached, ended)", "rewards so far", 2),
        (DQN, "+ 0.9 * later", "+ 0.09 * later", "0.09 times the next state's value", 3),
        (DQN, "r.float() + 0.9", "-r.float() + 0.9", "negates the reward", 1),
        (DQN, "Adam(net.parameters())", "Adam(net.parameters(), 0.9)", "the weights' own size", 5),
        (PPO, "env.step(int(action))", "env.step(int(policy.sample()))", "an action that does not belong", 2),
        (PPO, "F.mse_loss(v(s)[:, 0], returns)", "(returns - v(s)[:, 0]).mean()", "whatever its target", 4),
        (PPO, "policy.sample()", "policy.probs.argmax()", "likeliest action every time", 1),
        (PPO, "returns - v(s)[:, 0].detach()", "v(s)[:, 0].detach() - returns", "the better its outcome", 4),
        (PPO, "advantage[order]", "advantage[torch.randperm(len(s))]", "are unrelated", 4),
        (PPO, "policy.log_prob(a[order]) - old[order]", "old[order] - policy.log_prob(a[order])", "falls when", 4),
        (PPO, "- old[order]", "- old[order].exp()", "before any step, and not 1", 4),
        (PPO, "torch.min", "torch.max", "is pushed further", 4),
        (PPO, "loss - 0.01", "loss + 0.01", "lowers the entropy", 4),
        (GRPO, "view(4, 16)", "view(16, 4).T", "same prompt and the same reward", 3),
        (GRPO, "scored(reference, ids)", "scored(model, ids)", "penalty is always zero", 4),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)  # fmt: skip
def test_one_mistake_fails_its_link(source, right, wrong, words, link, tmp_path):
    planted = source.replace(right, wrong).replace(
        ")).view(-1, 1)", ")).T.reshape(-1, 1)" if ".T" in wrong else ")).view(-1, 1)"
    )
    report = diagnose_source(tmp_path, planted)
    assert words in report.findings[0].message, report
    assert [one.status for one in report._summary().links].index("failed") == link
    assert "The six links" in str(report)
    if "maximize" not in wrong and wrong:
        assert wrong in report.findings[0].source, report


SATURATED_ACTOR = """
import gymnasium as gym
class Doubled(gym.ActionWrapper):
    def action(self, action): return 2 * action
env, mu = WRAP(gym.make("Pendulum-v1")), mlp(3, 1)
obs = env.reset(seed=0)[0]
for _ in range(40):
    obs = env.step((mu(torch.tensor(obs)) * 50).tanh().detach().numpy())[0]
"""


@pytest.mark.parametrize(("wrapper", "kinds"), [("", ["exploration"]), ("Doubled", [])])
def test_half_of_the_action_range_is_a_finding_unless_a_wrapper_scales_it(wrapper, kinds, tmp_path):
    report = diagnose_source(tmp_path, SATURATED_ACTOR.replace("WRAP", wrapper))
    assert [finding.kind for finding in report.findings] == kinds, report


def test_a_loop_over_the_replay_buffer_is_not_taken_for_acting(tmp_path):
    one_by_one = "for row in batch: net(torch.tensor(row[0]))\n        s, a, r, s2, end"
    source = DQN.replace("1 - t / 170", "1 - t / 1e5").replace("s, a, r, s2, end", one_by_one)
    assert diagnose_source(tmp_path, source).findings == []


def test_an_optimizer_that_maximizes_needs_no_minus_sign(tmp_path):
    source = PPO.replace("both(pi, v)", "both(pi, v, maximize=True)")
    source = source.replace("descend(opt, loss + F", "descend(opt, -loss - F")
    assert str(diagnose_source(tmp_path, source)).startswith("No findings.")


def test_a_fault_is_found_in_a_buffer_that_was_filled_before_the_recording():
    scope = {}
    exec(PRELUDE + DQN.replace(" * ~end", "").replace("170", "600"), scope)
    with watch() as report:
        exec(DQN[DQN.index("for t") :].replace(" * ~end", ""), scope)
    assert [finding.kind for finding in report.findings] == ["episode-end"], report


@pytest.mark.parametrize("name", FORMS)
def test_a_further_form_is_found(name, tmp_path):
    report = diagnose_source(tmp_path, FORMS[name])
    assert listed(report) == marked(FORMS[name]), report
    assert report.graph().png.startswith(b"\x89PNG")


def test_a_finding_names_the_difference_between_draw_and_score(tmp_path):
    (finding,) = diagnose_source(tmp_path, FORMS["dropout in the ratio"]).findings
    assert "Dropout is on." in finding.message and "model.eval()" in finding.fix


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
    assert signs["step of `opt`"].startswith(
        f"a weight moves by about {1e-6 * norm / 19**0.5:.2g},"
    )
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
    assert (
        "each optimizer's steps change its weights" in data["checked"]
        and "episode reward" in data["vital_signs"]
    )


def test_the_page_replaces_only_a_page_of_ours(run, tmp_path, capfd):
    (tmp_path / "mine.html").write_text("<p>mine")
    assert run(HEALTHY, "--html", "mine.html") == (2, None)
    assert "will not write over mine.html" in capfd.readouterr().err
    assert (tmp_path / "mine.html").read_text() == "<p>mine"
    (tmp_path / "page.html").write_text('<meta name="generator" content="autograd-clinic">old')
    assert run(HEALTHY, "--html", "page.html") == (0, [])
    assert "No findings, but 5 of the 6 links" in (tmp_path / "page.html").read_text("utf-8")


SPECIAL_CASES = {
    "updates._excused_as_synced_later": "prioritised_ring_rare_sync",
    "batches._excused_as_other_actions": "dagger_expert_labels",
    "targets._excused_as_part_of_the_task": "finite_horizon_clock_input",
    "sampled._excused_by_importance_weights": "hotter_draws_importance_weights",
    "targets._excused_as_a_game": "negamax_nim",
    "gradients._excused_as_no_reward_yet": "sparse_reward_zero_at_first",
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
