"""Advice is tested by following it: the result must have the gradients of the correct twin."""

import linecache
import re
import warnings
from collections import Counter, defaultdict
from contextlib import suppress

import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from autograd_clinic.diagnosis.rules.findings import Advice, Problem
from tests.diagnosis.advice_forms import FORMS, SET_UP, TWINS
from tests.diagnosis.support import (
    PRELUDE,
    Enough,
    declared_in_rules,
    diagnose_file,
    diagnose_source,
)
from tests.diagnosis.test_cases import CASES_FOLDER

# The advice of the graph's rules, by its own name or else by its problem's.
ADVICE = {
    name: advice for module, name, advice in declared_in_rules(Advice) if "numbers" not in module
}
ADVICE |= {
    name: problem.advice
    for module, name, problem in declared_in_rules(Problem)
    if "numbers" not in module and problem.advice not in (None, *ADVICE.values())
}
CHOICE = re.compile(r"\{\{(.*?)\|\|(.*?)\}\}", re.DOTALL)


def gradients(source, most_steps=30):
    """What each step finds on each weight. A weight goes by its first numbers."""
    names, found, steps = {}, defaultdict(list), []

    def note(optimizer, args, kwargs):
        steps.append(optimizer)
        if len(steps) > most_steps:
            raise Enough
        for weight in (w for group in optimizer.param_groups for w in group["params"]):
            if weight.grad is not None:
                name = names.setdefault(weight, str(weight.flatten()[:4].tolist()))
                found[name].append(weight.grad.clone())

    quiet = warnings.catch_warnings(action="ignore")
    with register_optimizer_step_pre_hook(note), quiet, suppress(Enough):
        exec(source, {})
    assert found
    return dict(found)


def first_advice(report):
    observed = report._judge()[0]
    assert observed, report
    return next(name for name, advice in ADVICE.items() if advice is observed[0].advice)


def planted(twin, replacements):
    source = TWINS[twin]
    for old, new in replacements.items():
        assert old in source
        source = source.replace(old, new, 1)
    return SET_UP + CHOICE.sub(r"\1", source), SET_UP + CHOICE.sub(r"\2", source)


def test_each_piece_of_advice_is_followed_on_several_forms():
    counts = Counter(name for name, _, _ in FORMS)
    assert {name for name, count in counts.items() if count >= 2} == set(ADVICE)


@pytest.mark.parametrize(
    ("advice", "twin", "replacements"), FORMS, ids=[f"{form[0]}, {form[1]}" for form in FORMS]
)
def test_following_it_gives_the_twins_gradients(advice, twin, replacements, tmp_path):
    faulty, followed = planted(twin, replacements)
    report = diagnose_source(tmp_path, faulty)
    assert first_advice(report) == advice, report
    after = diagnose_source(tmp_path, followed)
    assert after.findings == [] and after.judged, after
    expected = gradients(PRELUDE + SET_UP + TWINS[twin])
    torch.testing.assert_close(gradients(PRELUDE + followed), expected, rtol=1e-3, atol=1e-5)


# Cases on which simpler advice goes in a circle, or hides the fault.
REPORTED = {
    "reinforce_step_per_timestep": ("STEP_ONCE", {
        "    running = 0.0\n": "    running = total = 0.0\n",
        "        opt.zero_grad()\n        (-prob.log() * running).backward()\n        opt.step()\n":
        "        total = total - prob.log() * running\n    opt.zero_grad()\n    total.backward()\n    opt.step()\n",
    }),
    "particles_share_value_tensor": ("KEEP_RESULTS_APART", {"values = torch.zeros(K, T)": "values = [torch.zeros(T) for _ in actors]"}),
    "lagrange_after_actor_step": ("DETACH_WHAT_IS_SHARED", {"(-q + log_weight.exp() * (gap - 0.5))": "(-q.detach() + log_weight.exp() * (gap.detach() - 0.5))"}),
    "features_kept_from_last_step": ("RECOMPUTE_WHAT_IS_STORED", {"policy(code)": "policy(encoder(obs))", "    code = encoder(next_obs)\n": ""}),
    "helper_called_by_two_networks": ("DETACH_BEFORE_THE_LOOP", {"second], 1)": "second], 1).detach()"}),
    "twin_left_out_of_optimizer": ("ADD_TO_THE_OPTIMIZER", {"Adam(left.parameters(),": "Adam([*left.parameters(), *right.parameters()],"}),
}  # fmt: skip


@pytest.mark.parametrize("case", REPORTED)
def test_following_it_mends_a_reported_case(case):
    advice, replacements = REPORTED[case]
    assert first_advice(diagnose_file(CASES_FOLDER / case / "bug.py")) == advice
    source = (CASES_FOLDER / case / "bug.py").read_text()
    for old, new in replacements.items():
        assert old in source
        source = source.replace(old, new)
    expected = gradients((CASES_FOLDER / case / "fixed.py").read_text(), 6)
    torch.testing.assert_close(gradients(source, 6), expected, rtol=1e-3, atol=1e-5)


def test_it_asks_for_a_clearing_only_where_an_old_gradient_waits(tmp_path):
    def fix(twin, index):
        forms = [form for form in FORMS if form[:2] == ("REBUILD_AFTER_THE_STEP", twin)]
        return diagnose_source(tmp_path, planted(twin, forms[index][2])[0]).findings[0].fix

    assert "zero_grad" in fix("turns", 0) and "zero_grad" not in fix("turns", 1)


def test_it_starts_the_forward_pass_inside_the_function_that_holds_it(tmp_path):
    source = """
first, second = both(actor), both(critic)
def learn(s, r):
    loss = critic(torch.cat([actor(s), s[:, :1]], 1)).mean()
    descend(second, F.mse_loss(critic(s)[:, 0], r))
    descend(first, loss)
learn(torch.randn(8, 4), torch.randn(8))
"""
    (finding,) = diagnose_source(tmp_path, source).findings
    start = int(re.search(r"starting at \S+:(\d+)", finding.fix)[1])
    assert "loss = critic(" in linecache.getline(finding.file, start)


def test_of_two_ways_through_numpy_it_names_the_predictions(tmp_path):
    source = """
opt = both(actor)
def q_values(s): return actor(s).data.numpy()
q = q_values(torch.randn(4))
target = 1 + 0.9 * q_values(torch.randn(4)).max()
descend(opt, F.mse_loss(torch.tensor(q[2], requires_grad=True), torch.tensor(target).float()))
"""
    finding = diagnose_source(tmp_path, source).findings[0]
    assert finding.quotes[1].source.startswith("q = ") and "Keep it as a tensor" in finding.fix
