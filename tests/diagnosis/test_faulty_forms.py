"""Each kind of fault, written in other ways. Comments mark every finding, in its order."""

import pytest
import torch
from torch import nn

from autograd_clinic import watch
from tests.diagnosis.support import (
    assert_saw_everything,
    diagnose_source,
    listed,
    marked,
    split_forms,
)

FORMS = split_forms("""
## softmax: over the batch, after a reshape
net = mlp(4, 15)
opt = both(net)
s, a, r, s2 = data()
log_p = net(s).view(-1, 3, 5).log_softmax(0)  # 1. softmax suspicion 01
descend(opt, -log_p[torch.arange(16), a].mean())
## cut-graph: decorator on a method
class Agent:
    def __init__(self):
        self.opt = both(actor, critic)
    @torch.no_grad()  # 1. cut-graph suspicion 01 > not-optimized
    def policy(self, s):
        return Categorical(logits=actor(s))
    def update(self, s, a, r, s2):
        v = critic(s).squeeze(1)
        descend(self.opt, -(self.policy(s).log_prob(a) * (r - v.detach())).mean() + F.mse_loss(v, r))
agent = Agent()
for _ in range(3): agent.update(*data())
## cut-graph: gradients left off after an evaluation
opt = both(critic)
for i in range(3):
    s, a, r, s2 = data()
    descend(opt, F.mse_loss(critic(s).squeeze(1), r))
    torch.set_grad_enabled(False)  # 1. cut-graph fault 01
## cut-graph: item in a list
opt = both(actor)
logs = []
for t in range(6):
    d = Categorical(logits=actor(torch.randn(4)))
    logs.append(d.log_prob(d.sample()).item())  # 1. cut-graph fault 02
descend(opt, -(torch.tensor(logs, requires_grad=True) * torch.randn(6)).sum())
## cut-graph: legacy constructor
opt = both(actor, critic)
for _ in range(3):
    s, a, r, s2 = data(5)
    values = [critic(row) for row in s]
    v = torch.FloatTensor(values)  # 1. cut-graph suspicion 02 > not-optimized
    descend(opt, -(Categorical(logits=actor(s)).log_prob(a) * (r - v)).mean() + F.mse_loss(v, r))
## cut-graph: arithmetic in NumPy
opt = both(q_net)
for _ in range(3):
    s, a, r, s2 = data()
    q = q_net(s).detach().numpy()  # 1. cut-graph fault 02 > no-backward
    error = q[np.arange(16), a.numpy()] - r.numpy()
    descend(opt, torch.tensor((error ** 2).mean(), requires_grad=True))
## cut-graph: Variable
opt = both(critic)
s, a, r, s2 = data()
v = Variable(critic(s), requires_grad=True)  # 1. cut-graph fault 02
descend(opt, F.mse_loss(v, r[:, None]))
## cut-graph: argmax as the prediction
opt = both(q_net)
s, a, r, s2 = data()
q = q_net(s).argmax(1).float()  # 1. cut-graph fault 01
descend(opt, F.mse_loss(q, r))
## cut-graph: rounded action
opt = both(pi)
qf.requires_grad_(False)
for _ in range(3):
    s = torch.randn(8, 4)
    action = pi(s).round()  # 1. cut-graph fault 01
    descend(opt, -qf(torch.cat([s, action], 1)).mean())
## cut-graph: the entropy bonus keeps it silent
opt = both(actor)
for _ in range(3):
    s, a, r, s2 = data()
    d = Categorical(logits=actor(s))
    logp = d.log_prob(a).detach()  # 1. cut-graph suspicion 02
    descend(opt, -(logp * r).mean() - 0.01 * d.entropy().mean())
## cut-graph: a loss term added as a number
trunk, head, value = mlp(4, 8), nn.Linear(8, 3), nn.Linear(8, 1)
opt = both(trunk, head, value)
for _ in range(3):
    s, a, r, s2 = data()
    z = trunk(s)
    value_loss = F.mse_loss(value(z).squeeze(1), r)
    loss = -(Categorical(logits=head(z)).log_prob(a) * r).mean() + value_loss.item()  # 1. cut-graph suspicion 02 > not-optimized
    descend(opt, loss)
## cut-graph: detached inside forward
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = mlp(4, 8), nn.Linear(8, 1)
    def forward(self, x):
        z = self.body(x).data  # 1. cut-graph suspicion 02 > not-optimized
        return self.head(z).squeeze(1)
net = Net(); opt = both(net)
for _ in range(3):
    s, a, r, s2 = data()
    descend(opt, F.mse_loss(net(s), r))
## cut-graph: DDPG's action detached
actor_opt, critic_opt = both(pi), both(qf)
for _ in range(3):
    s, a, r, s2 = data()
    descend(critic_opt, F.mse_loss(qf(torch.randn(16, 6)).squeeze(1), r))
    action = pi(s).detach()  # 1. cut-graph suspicion 02 > no-backward
    descend(actor_opt, -qf(torch.cat([s, action], 1)).mean())
## cut-graph: SAC's Q under no_grad
opt = both(pi)
for _ in range(3):
    s = torch.randn(8, 4)
    d = Normal(pi(s), 1.0); u = d.rsample()
    with torch.no_grad():  # 1. cut-graph suspicion 01
        q = qf(torch.cat([s, u], 1)).squeeze(1)
    descend(opt, (0.2 * d.log_prob(u).sum(1) - q).mean())
## cut-graph: the wrong side, with a target network
target = copy.deepcopy(q_net); opt = both(q_net)
for _ in range(3):
    s, a, r, s2 = data()
    q = q_net(s).gather(1, a[:, None]).squeeze(1).detach()  # 1. cut-graph suspicion 02 > no-backward
    descend(opt, F.mse_loss(q, r + 0.9 * target(s2).max(1).values))
## overwritten: fused step
trunk, h1, h2 = mlp(4, 8), nn.Linear(8, 1), nn.Linear(8, 1)
o1, o2 = both(trunk, h1, fused=True), both(trunk, h2, fused=True)
for _ in range(3):
    s = torch.randn(8, 4)
    first, second = h1(trunk(s)).square().mean(), h2(trunk(s)).square().mean()
    o1.zero_grad(); first.backward()
    o1.step()  # 1. overwritten fault 05
    descend(o2, second)
## overwritten: a reused observation buffer
opt, obs, logs = both(actor), torch.zeros(1, 4), []
for t in range(4):
    obs.copy_(torch.randn(1, 4))  # 1. overwritten fault 05
    d = Categorical(logits=actor(obs)); logs.append(d.log_prob(d.sample()))
descend(opt, -torch.cat(logs).sum())
## overwritten: masking probabilities in place
opt = both(actor)
p = actor(torch.randn(8, 4)).softmax(-1)
p[:, 0] = 0  # 1. overwritten fault 05
descend(opt, -p[:, 1].log().mean())
## overwritten: through data
opt = both(pi)
for _ in range(2):
    action = pi(torch.randn(8, 4)).tanh()
    action.data.mul_(2)  # 1. overwritten fault 05
    descend(opt, action.square().mean())
## overwritten: shared features with retain_graph
trunk, h1, h2 = mlp(4, 8), nn.Linear(8, 1), nn.Linear(8, 1)
o1, o2 = both(trunk, h1), both(h2)
z = trunk(torch.randn(8, 4))
h1(z).mean().backward(retain_graph=True)
o1.step()  # 1. overwritten fault 05
descend(o2, h2(z).mean())
## stale-graph: hidden state carried over
cell, h = nn.GRUCell(4, 4), torch.zeros(8, 4); opt = both(cell, critic)
for _ in range(3):
    h = cell(torch.randn(8, 4), h)  # 1. stale-graph fault 04
    descend(opt, critic(h).square().mean())
## stale-graph: a list that is never emptied
opt, logs = both(actor), []
for _ in range(3):
    for t in range(4):
        d = Categorical(logits=actor(torch.randn(4)))
        logs.append(d.log_prob(d.sample()))  # 1. stale-graph fault 04
    descend(opt, -(torch.stack(logs) * torch.randn(len(logs))).sum())
## stale-graph: old log-probabilities attached
opt = both(actor); s, a, r, s2 = data()
old = Categorical(logits=actor(s)).log_prob(a)  # 1. stale-graph fault 09
for _ in range(3):
    ratio = (Categorical(logits=actor(s)).log_prob(a) - old).exp()
    opt.zero_grad(); (-(ratio.clamp(0.8, 1.2) * r).mean()).backward(retain_graph=True); opt.step()
## stale-graph: a running total
opt, total = both(critic), 0
for _ in range(5):
    loss = critic(torch.randn(8, 4)).square().mean()
    descend(opt, loss)
    total += loss  # 1. stale-graph suspicion 04
## stale-graph: a log of losses
opt, history = both(critic), []
for _ in range(5):
    loss = critic(torch.randn(8, 4)).square().mean()  # 1. stale-graph suspicion 04
    descend(opt, loss)
    history.append(loss)
## stale-graph: a temperature computed once
log_alpha = torch.zeros(1, requires_grad=True); opt = Adam([log_alpha])
alpha = log_alpha.exp()  # 1. stale-graph fault 09
for _ in range(3):
    descend(opt, (alpha * torch.randn(8)).mean())
## missing-stop-gradient: one network, by hand
opt = both(critic)
for _ in range(3):
    s, a, r, s2 = data()
    delta = r[:, None] + 0.99 * critic(s2) - critic(s)  # 1. missing-stop-gradient suspicion 03
    descend(opt, delta.pow(2).mean())
## missing-stop-gradient: target network
target = copy.deepcopy(q_net); opt = both(q_net)
for _ in range(3):
    s, a, r, s2 = data(); done = (torch.rand(16) < 0.1).float()
    y = r + (1 - done) * 0.99 * target(s2).max(1)[0]  # 1. missing-stop-gradient suspicion 03
    descend(opt, nn.SmoothL1Loss()(q_net(s)[torch.arange(16), a], y))
## missing-stop-gradient: returns bootstrapped in a loop
opt = both(critic)
for _ in range(3):
    s, a, r, s2 = data(5)
    running, returns = critic(s2[-1]), []
    for reward in reversed(r.tolist()):
        running = reward + 0.99 * running  # 1. missing-stop-gradient suspicion 03
        returns.insert(0, running)
    descend(opt, F.mse_loss(critic(s), torch.stack(returns)))
## missing-stop-gradient: normalised advantage, log_softmax by hand
opt = both(actor, critic)
for _ in range(3):
    s, a, r, s2 = data()
    adv = r - critic(s).squeeze(-1)  # 1. missing-stop-gradient suspicion 07
    scaled = (adv - adv.mean()) / (adv.std() + 1e-8)
    logp = F.log_softmax(actor(s), -1).gather(1, a[:, None]).squeeze(1)
    descend(opt, -(logp * scaled).mean() + adv.pow(2).mean())
## missing-stop-gradient: two optimizers, so it raises
o1, o2 = both(actor), both(critic)
s, a, r, s2 = data()
adv = r - critic(s).squeeze(-1)  # 1. missing-stop-gradient suspicion 07 > stale-graph
descend(o1, -(Categorical(logits=actor(s)).log_prob(a) * adv).mean())
descend(o2, adv.pow(2).mean())
## broadcast: mse_loss
opt = both(critic); s, a, r, s2 = data()
descend(opt, F.mse_loss(critic(s), r))  # 1. broadcast suspicion 06
## broadcast: a reward column in the target
opt = both(q_net); s, a, r, s2 = data()
r = r.unsqueeze(1)
with torch.no_grad():
    y = r + 0.9 * q_net(s2).max(1).values  # 1. broadcast suspicion 06
descend(opt, F.mse_loss(q_net(s).gather(1, a[:, None]), y))
## broadcast: log_prob of a column
opt = both(actor); s, a, r, s2 = data()
a = a.view(-1, 1)
logp = Categorical(logits=actor(s)).log_prob(a)  # 1. broadcast suspicion 06
descend(opt, -(logp * r).mean())
## not-optimized: the critic is forgotten
opt = Adam(actor.parameters())  # 1. not-optimized suspicion 12
for _ in range(3):
    s, a, r, s2 = data(); v = critic(s).squeeze(1)
    descend(opt, -(Categorical(logits=actor(s)).log_prob(a) * (r - v.detach())).mean() + F.mse_loss(v, r))
## not-optimized: the target network is optimized instead
target = copy.deepcopy(q_net)
opt = Adam(target.parameters())  # 1. not-optimized suspicion 12
for _ in range(3):
    s, a, r, s2 = data()
    with torch.no_grad(): y = r + 0.9 * target(s2).max(1).values
    descend(opt, F.mse_loss(q_net(s).gather(1, a[:, None]).squeeze(1), y))
## not-optimized: a head replaced later
opt = Adam(critic.parameters())  # 1. not-optimized suspicion 12
critic[2] = nn.Linear(16, 1)
for _ in range(3): descend(opt, critic(torch.randn(8, 4)).square().mean())
## not-optimized: a loose log_std
log_std = torch.zeros(2, requires_grad=True)
opt = Adam(pi.parameters())  # 1. not-optimized suspicion 12
for _ in range(3):
    d = Normal(pi(torch.randn(8, 4)), log_std.exp())
    descend(opt, -(d.log_prob(d.sample()).sum(1) * torch.randn(8)).mean())
## not-optimized: a layer that forward skips
critic.add_module("spare", nn.Identity()); critic.spare.layer = nn.Linear(2, 2)
opt = Adam(critic.parameters())  # 1. not-optimized suspicion 12
for _ in range(3): descend(opt, critic(torch.randn(8, 4)).square().mean())
## not-optimized: no step
opt = both(critic)
for _ in range(4):
    opt.zero_grad()
    critic(torch.randn(8, 4)).square().mean().backward()  # 1. not-optimized suspicion 12
## grad-buffer: the wrong optimizer is cleared
o1, o2 = both(actor), both(critic)
for _ in range(3):
    descend(o1, actor(torch.randn(8, 4)).square().mean())
    o1.zero_grad()
    critic(torch.randn(8, 4)).square().mean().backward()  # 1. grad-buffer fault 00
    o2.step()
## grad-buffer: cleared between backward and step
opt = both(critic)
for _ in range(3):
    critic(torch.randn(8, 4)).square().mean().backward()
    opt.zero_grad()  # 1. grad-buffer fault 00
    opt.step()
## grad-buffer: zeroed in place between backward and step
opt = both(critic)
for _ in range(3):
    critic(torch.randn(8, 4)).square().mean().backward()
    critic.zero_grad(set_to_none=False)  # 1. grad-buffer fault 00
    opt.step()
## grad-buffer: cleared inside the accumulation
opt = both(critic)
for _ in range(3):
    for micro in range(4):
        opt.zero_grad()  # 1. grad-buffer suspicion 00
        critic(torch.randn(8, 4)).square().mean().backward()
    opt.step()
## grad-buffer: cleared after the step, so the actor's gradient stays in the critic
actor_opt, critic_opt = both(pi), both(qf)
for _ in range(3):
    s = torch.randn(8, 4)
    qf(torch.randn(8, 6)).square().mean().backward()
    critic_opt.step(); critic_opt.zero_grad()
    (-qf(torch.cat([s, pi(s)], 1)).mean()).backward()  # 1. grad-buffer suspicion 05
    actor_opt.step(); actor_opt.zero_grad()
## sampling: rsample, step by step
opt = both(pi)
for _ in range(3):
    logs, rewards = [], []
    for t in range(4):
        d = Normal(pi(torch.randn(4)), 0.5)
        action = d.rsample()  # 1. sampling suspicion 11
        logs.append(d.log_prob(action).sum()); rewards.append(-float(np.abs(action.detach().numpy()).sum()))
    descend(opt, sum(-logp * reward for logp, reward in zip(logs, rewards)))
## sampling: reparameterised by hand
opt = both(pi)
for _ in range(3):
    mean = pi(torch.randn(8, 4))
    action = mean + 0.3 * torch.randn_like(mean)  # 1. sampling suspicion 11
    descend(opt, -(Normal(mean, 0.3).log_prob(action).sum(1) * torch.randn(8)).mean())
## sampling: sample with twin critics
opt, twin = both(pi), mlp(6, 1); qf.requires_grad_(False); twin.requires_grad_(False)
for _ in range(3):
    s = torch.randn(8, 4); d = Normal(pi(s), 1.0)
    u = d.sample()  # 1. sampling suspicion 11
    x = torch.cat([s, u.tanh()], 1)
    descend(opt, (0.2 * d.log_prob(u).sum(1, keepdim=True) - torch.min(qf(x), twin(x))).mean())
## sampling: torch.normal, whose derivative is zero
opt = both(pi); qf.requires_grad_(False)
for _ in range(3):
    s = torch.randn(8, 4); mean = pi(s)
    u = torch.normal(mean, torch.ones(8, 2))  # 1. sampling suspicion 11
    descend(opt, (0.2 * Normal(mean, 1.0).log_prob(u).sum(1, keepdim=True) - qf(torch.cat([s, u.tanh()], 1))).mean())
## sampling: sample is the only path
actor_opt, critic_opt = both(pi), both(qf)
for _ in range(3):
    s = torch.randn(8, 4)
    descend(critic_opt, qf(torch.randn(8, 6)).square().mean())
    u = Normal(pi(s), 1.0).sample()  # 1. sampling suspicion 11 > no-backward
    descend(actor_opt, -qf(torch.cat([s, u], 1)).mean())
## non-finite: log of zero
opt = both(actor)
p = (actor(torch.randn(8, 4)) * 1e4).softmax(-1)
logp = p.log()  # 1. non-finite fault 10
descend(opt, (p * logp).sum())
## non-finite: entropy under an infinite mask
opt = both(actor)
logp = actor(torch.randn(8, 4)).masked_fill(torch.tensor([True, False, False]), -float("inf")).log_softmax(-1)
entropy = -(logp.exp() * logp).sum(-1)  # 1. non-finite fault 10
descend(opt, -entropy.mean())
## non-finite: only in the gradient
opt = both(critic)
for _ in range(2):
    v = critic(torch.randn(8, 4))
    spread = (v - v.detach()).square().sum().sqrt()  # 1. non-finite fault 10
    descend(opt, v.mean() + spread)
## non-finite: hidden by where
opt = both(critic)
v = critic(torch.randn(8, 4))
root = (v - 5).sqrt()  # 1. non-finite fault 10
descend(opt, torch.where(v > 5, root, v).mean())
## non-finite: equal returns
opt = both(actor); s, a, r, s2 = data()
r = torch.ones(16)
r = (r - r.mean()) / r.std()  # 1. non-finite fault 10
descend(opt, -(Categorical(logits=actor(s)).log_prob(a) * r).mean())
## non-finite: in an observation, before any backward pass
obs = torch.tensor(np.array([1.0, np.nan, 0.0, 0.0]), dtype=torch.float32)  # 1. non-finite fault 10
Categorical(logits=actor(obs)).sample()
## non-finite: late in training
opt = both(critic)
for i in range(100):
    r = torch.ones(8, 1) / (90 - i)  # 1. non-finite fault 10
    descend(opt, F.mse_loss(critic(torch.randn(8, 4)), r))
## softmax: probabilities as logits
opt = both(actor); s, a, r, s2 = data()
p = actor(s).softmax(-1)
d = Categorical(logits=p)  # 1. softmax suspicion 01
descend(opt, -(d.log_prob(a) * r).mean())
## softmax: before cross_entropy
net = nn.Sequential(actor, nn.Softmax(dim=1)); opt = both(net); s, a, r, s2 = data()
descend(opt, (F.cross_entropy(net(s), a, reduction="none") * r).mean())  # 1. softmax suspicion 01
## softmax: over a batch of one
net = nn.Sequential(actor, nn.Softmax(dim=0)); opt = both(net)  # 1. softmax suspicion 01
p = net(torch.randn(1, 4))
d = Categorical(p)
descend(opt, -d.log_prob(d.sample()).sum())
## target-network: Polyak through data
target, opt = q_net, both(q_net)  # 1. target-network fault 08
for _ in range(3):
    descend(opt, q_net(torch.randn(8, 4)).square().mean())
    for t, p in zip(target.parameters(), q_net.parameters()):
        t.data.copy_(0.01 * p.data + 0.99 * t.data)
## target-network: a shallow copy, blended in place
target, opt = copy.copy(q_net), both(q_net)  # 1. target-network fault 08
for _ in range(3):
    descend(opt, q_net(torch.randn(8, 4)).square().mean())
    with torch.no_grad():
        for t, p in zip(target.parameters(), q_net.parameters()):
            t.mul_(0.99).add_(p, alpha=0.01)
## target-network: two modules that share their memory
target, opt = copy.deepcopy(q_net), both(q_net)
for t, p in zip(target.parameters(), q_net.parameters()): t.data = p.data  # 1. target-network fault 08
for _ in range(3):
    descend(opt, q_net(torch.randn(8, 4)).square().mean())
    target.load_state_dict(q_net.state_dict())
## target-network: a blended state dict
target, opt = q_net, both(q_net)  # 1. target-network fault 08
for _ in range(3):
    descend(opt, q_net(torch.randn(8, 4)).square().mean())
    mine, theirs = target.state_dict(), q_net.state_dict()
    target.load_state_dict({k: 0.01 * theirs[k] + 0.99 * mine[k] for k in mine})
## ppo-ratio: recomputed for each minibatch
opt = both(actor); s, a, r, s2 = data()
for epoch in range(2):
    for rows in torch.randperm(16).chunk(2):
        with torch.no_grad():
            old = Categorical(logits=actor(s[rows])).log_prob(a[rows])  # 1. ppo-ratio suspicion 09
        ratio = torch.exp(Categorical(logits=actor(s[rows])).log_prob(a[rows]) - old)
        descend(opt, -torch.min(ratio * r[rows], ratio.clamp(0.8, 1.2) * r[rows]).mean())
## ppo-ratio: the old policy is the policy, with NumPy data
old_actor, opt = actor, both(actor)
states, actions, gains = np.random.randn(16, 4), np.random.randint(3, size=(16, 1)), np.random.randn(16, 1)
for epoch in range(3):
    s, a, r = torch.FloatTensor(states), torch.tensor(actions), torch.FloatTensor(gains)
    old = old_actor(s).softmax(1).gather(1, a).detach()
    ratio = actor(s).softmax(1).gather(1, a) / (old + 1e-10)  # 1. ppo-ratio suspicion 09
    descend(opt, -torch.min(ratio * r, ratio.clamp(0.8, 1.2) * r).mean())
## cut-graph: one summand of a prediction
opt = both(critic, actor); s, a, r, s2 = data()
base = critic(s).detach()  # 1. cut-graph suspicion 02
descend(opt, (base + actor(s) - 5).square().mean())
## cut-graph: an action that reaches the critics through NumPy
ao, co = both(pi), both(qf)
for _ in range(4):
    s, a, r, s2 = data(); descend(co, F.mse_loss(qf(torch.randn(16,6))[:,0], r))
    d = Normal(pi(s), 1.0); u = d.rsample()
    act = torch.tensor(u.detach().numpy())  # 1. cut-graph suspicion 02
    descend(ao, (0.2*d.log_prob(u).sum(1) - torch.min(qf(torch.cat([s,act],1)), qf(torch.cat([s2,act],1)))[:,0]).mean())
## target-network: loaded from itself, after a true first sync
target = mlp(4,3); target.load_state_dict(q_net.state_dict()); opt = both(q_net)
for i in range(6):
    s, a, r, s2 = data()
    with torch.no_grad(): y = r + .9*target(s2).max(1)[0]
    descend(opt, F.mse_loss(q_net(s).gather(1,a[:,None])[:,0], y))
    target.load_state_dict(target.state_dict())  # 1. target-network fault 08
## broadcast: in a gradient that is handed to backward
opt = both(q_net); s,a,r,s2=data()
q = q_net(s).gather(1,a[:,None]).squeeze()
err = r[:,None] - q.detach()  # 1. broadcast suspicion 06
opt.zero_grad(); q.backward(-err); opt.step()
## stale-graph: the temperature's loss frees the actor's graph
la = torch.zeros(1, requires_grad=True); ao, lo = both(pi), Adam([la]); qf.requires_grad_(False)
for i in range(3):
    s, a, r, s2 = data(); d = Normal(pi(s), 1.); u = d.rsample()
    lp = d.log_prob(u).sum(1)  # 1. stale-graph fault 05
    descend(lo, -(la*(lp - 2)).mean())
    descend(ao, (la.exp().detach()*lp - qf(torch.cat([s,u],1))[:,0]).mean())
## broadcast: a batch squeezed into one multivariate event
net = mlp(4,1); opt = both(net); s, a, r, s2 = data()
MVN = torch.distributions.MultivariateNormal
with torch.no_grad(): d = MVN(net(s), torch.eye(1)); u = d.sample(); old = d.log_prob(u)
for e in range(3):
    m = net(s).squeeze()
    lp = MVN(m, torch.eye(16)).log_prob(u.squeeze())
    descend(opt, -(torch.exp(lp - old)*r).mean())  # 1. broadcast suspicion 06
## broadcast: a log-probability for each dimension in SAC's target
co = both(qf); t = copy.deepcopy(qf)
for i in range(3):
    s, a, r, s2 = data()
    with torch.no_grad():
        d = Normal(pi(s2), 1.); u = d.rsample()
        lp = d.log_prob(u) - torch.log(1 - u.tanh().pow(2) + 1e-6)
        v = t(torch.cat([s2,u.tanh()],1)) - 0.2*lp  # 1. broadcast suspicion 06
        y = r[:,None] + 0.99*v
    descend(co, F.mse_loss(qf(torch.randn(16,6)), y))
## target-network: loaded the wrong way
target = copy.deepcopy(q_net); opt = both(q_net)
for i in range(6):
    s, a, r, s2 = data()
    descend(opt, F.smooth_l1_loss(q_net(s).gather(1,a[:,None])[:,0], r + .9*target(s2).max(1)[0].detach()))
    if i%2: q_net.load_state_dict(target.state_dict())  # 1. target-network suspicion 08
## overwritten: a step for each time step
opt = both(actor, critic); rows=[]
for t in range(5):
    s = torch.randn(4); d = Categorical(logits=actor(s)); rows.append((d.log_prob(d.sample()), critic(s)))
for lp, v in rows:
    opt.zero_grad(); (-lp*(1-v.item()) + F.mse_loss(v, torch.ones(1))).backward()
    opt.step()  # 1. overwritten fault 05
## not-optimized: the loss runs the target actor
pi2 = copy.deepcopy(pi); ao, co = both(pi), both(qf)
for i in range(6):
    s, a, r, s2 = data(); descend(co, F.mse_loss(qf(torch.randn(16,6))[:,0], r))
    descend(ao, -qf(torch.cat([s, pi2(s)],1)).mean())  # 1. not-optimized suspicion 12 > not-optimized
    for t,p in zip(pi2.parameters(), pi.parameters()): t.data.lerp_(p.data,.01)
## two faults on one line
opt = both(critic); s, a, r, s2 = data()
descend(opt, (critic(s) - (r + 0.9 * critic(s2))).square().mean())  # 1. broadcast suspicion 06  # 2. missing-stop-gradient suspicion 03
## stale-graph: Q-values stored in a feed-forward agent's replay
opt, replay = both(q_net), []
for t in range(12):
    q = q_net(torch.randn(4))
    replay.append((q.max(), torch.randn(())))  # 1. stale-graph fault 04
    if t >= 4:
        rows = [replay[0], *random.sample(replay[1:], 3)]
        descend(opt, F.mse_loss(*map(torch.stack, zip(*rows))))
## missing-stop-gradient: one call for all the states, with no discount
opt = both(critic); s, a, r, s2 = data()
v = critic(s)[:, 0]
descend(opt, (r[:-1] + v[1:] - v[:-1]).square().mean())  # 1. missing-stop-gradient suspicion 03
""")


@pytest.mark.parametrize("form", FORMS)
def test_the_findings_are_the_marked_ones(form, tmp_path):
    report = diagnose_source(tmp_path, FORMS[form])
    assert listed(report) == marked(FORMS[form]) != [], report
    assert report.graph().description.startswith("Marked graph.")


ACTIVATIONS = [
    name
    for name in nn.modules.activation.__all__
    if not name.startswith(("Softmax", "Softmin", "LogSoftmax", "Multihead", "GLU", "Threshold"))
]
BATCH_SOFTMAX = """
net = nn.Sequential(nn.Linear(4, 3), {activation}); s, a, r, s2 = data()
p = net(s).softmax(0)  # 1. softmax suspicion 01
descend(both(net), -(Categorical(p).log_prob(a) * r).mean())
"""


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_batch_softmax_is_found_after_any_activation(name, tmp_path):
    source = BATCH_SOFTMAX.format(activation=f"nn.{name}()")
    assert listed(diagnose_source(tmp_path, source)) == marked(source)


def test_an_unlisted_operation_is_harmless_for_users_and_fails_here(tmp_path):
    net = nn.Linear(4, 3)
    with watch() as report:
        net(torch.randn(8, 4)).erf().softmax(0)[:, 0].log().sum().backward()
    assert [finding.kind for finding in report.findings] == ["softmax"]
    assert "Could not" not in str(report)
    with pytest.raises(AssertionError, match=r"Add \{'erf'\} to the table"):
        assert_saw_everything(report)


@pytest.mark.parametrize(
    "target",
    [
        "r + 0.95**16 * then", "r + 0.01 * then", "r + then", "then + r", "1.0 + then", "r + then / 2",
        "r + torch.full((16, 1), 0.3) * then", "r + torch.where(r > 0, 0, then)", "r.add(then, alpha=0.2)",
    ],
)  # fmt: skip
@pytest.mark.parametrize("loss", ["F.mse_loss(now, y)", "(y - now).square().mean()"])
def test_an_attached_target_is_found_with_any_discount(target, loss, tmp_path):
    source = f"""
    s, a, r, s2 = data(); r = r[:, None]
    now, then = critic(s), critic(s2)
    y = {target}  # 1. missing-stop-gradient suspicion 03
    descend(both(critic), {loss})
    """
    assert listed(diagnose_source(tmp_path, source)) == marked(source)


def test_an_infinity_that_begins_late_is_found_like_a_nan(tmp_path):
    source = """
    opt = both(critic)
    for i in range(60):
        bonus = torch.full((16, 1), 100.0 * (i == 50)).exp()  # 1. non-finite fault 10
        descend(opt, (critic(data()[0]) + bonus).mean())
    """
    assert listed(diagnose_source(tmp_path, source)) == marked(source)


def test_a_broken_script_is_not_taken_for_a_missed_fault(tmp_path):
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        diagnose_source(tmp_path, "critic(torch.ones(1, 9))")
