"""An environment with no base class is found by what its methods return, or shown in one line."""

import sys

import pytest

from autograd_clinic import note_step, watch
from tests.diagnosis.support import diagnose_source

LOOP = """
from autograd_clinic import note_step
class Game:
    def reset(self):
        self.x = [random.uniform(-1, 1), random.random()]
        return list(self.x)
    def play(self, move):
        self.x = [self.x[0] + (0.3 if move in (1, "right", [0, 1]) else -0.3), random.random()]
        obs, reward, done = list(self.x), self.x[0], abs(self.x[0]) > 1
        return {returns}
def look(game): return np.array(game.x)
game, net, memory = Game(), mlp(2, 2), []
opt = Adam(net.parameters())
game.reset()
for t in range(120):
    obs = look(game).tolist()
    action = random.randrange(2) if t % 2 else int(net(torch.tensor(obs)).argmax())
    game.play({move})
    reached, reward, done = look(game).tolist(), game.x[0], abs(game.x[0]) > 1
    {shown}
    memory.append((obs, action, reward, reached, done))
    if done: game.reset()
    if t > 100:
        s, a, r, s2, end = map(torch.tensor, zip(*random.sample(memory, 64)))
        target = r + 0.9 * net(s2).detach().amax(1){mask}
        descend(opt, F.mse_loss(net(s)[range(64), a], target))
"""


@pytest.mark.parametrize(
    ("returns", "move", "shown"),
    [
        ("obs, reward, done", "action", ""),
        ("np.array(obs), reward, done, {}", "['left', 'right'][action]", ""),
        ("obs, reward, done, False, {}", "action", ""),
        ("reward, obs, done", "action", ""),
        ("dict(done=done, reward=reward, obs=obs)", "action", ""),
        ("reward, done, 7", "[1 - action, action]", ""),
        ("None", "action", "note_step(obs, action, reward, reached, done)"),
    ],
)
def test_its_steps_are_followed(returns, move, shown, tmp_path):
    parts = {"returns": returns, "move": move, "shown": shown}
    correct = diagnose_source(tmp_path, LOOP.format(**parts, mask=" * ~end"))
    assert not correct.findings and correct._summary().links[3].status == "passed", correct
    (finding,) = diagnose_source(tmp_path, LOOP.format(**parts, mask="")).findings
    assert finding.kind == "episode-end" and finding.source.startswith("target =")


def test_one_that_is_not_found_gets_no_all_clear_but_the_line_that_would_show_it(tmp_path):
    report = diagnose_source(
        tmp_path, LOOP.format(returns="None", move="action", shown="", mask="")
    )
    assert not report.judged and "autograd_clinic.note_step(" in str(report).splitlines()[0]


def test_the_search_leaves_nothing_behind():
    with watch():
        pass
    note_step([0.0], 0, 1.0, [1.0], False)
    assert sys.getprofile() is None
    assert sys.version_info < (3, 12) or sys.monitoring.get_tool(3) is None
