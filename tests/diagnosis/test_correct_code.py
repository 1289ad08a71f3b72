"""A false alarm costs a beginner more than a miss."""

import importlib
import pkgutil

import pytest

from autograd_clinic import Report, watch
from autograd_clinic.diagnosis import rules
from tests.diagnosis.support import assert_saw_everything, diagnose_source, split_forms

FORMS = split_forms("""
## torch.normal in a score-function loss
opt = both(pi)
for _ in range(3):
    mean = pi(torch.randn(8, 4)); u = torch.normal(mean, 0.5)
    descend(opt, -(Normal(mean, 0.5).log_prob(u).sum(1) * torch.randn(8)).mean())
## a straight-through sample from an attached bernoulli
opt = both(pi); qf.requires_grad_(False)
for _ in range(3):
    s = torch.randn(8, 4); p = pi(s).sigmoid()
    descend(opt, -qf(torch.cat([s, torch.bernoulli(p) + p - p.detach()], 1)).mean())
## a straight-through sample
decoder = mlp(3, 4)
opt = both(actor, decoder)
for _ in range(3):
    s = data()[0]
    code = torch.distributions.OneHotCategorical(logits=actor(s))
    z = code.sample() + code.probs - code.probs.detach()
    descend(opt, F.mse_loss(decoder(z), s) - 0.1 * code.entropy().mean())
## a softmax over atoms that come before the actions
net = mlp(4, 15)
opt = both(net)
s, a, r, s2 = data()
descend(opt, -net(s).view(-1, 5, 3).log_softmax(1)[torch.arange(16), :, a].mean())
## gradient accumulation
opt = both(critic)
for i in range(12):
    (critic(torch.randn(8, 4)).square().mean() / 4).backward()
    if i % 4 == 3: opt.step(); opt.zero_grad()
## two losses, one step
trunk, h1, h2 = mlp(4, 8), nn.Linear(8, 1), nn.Linear(8, 1)
opts = [both(trunk), both(h1), both(h2)]
for _ in range(4):
    for opt in opts: opt.zero_grad()
    z = trunk(torch.randn(8, 4))
    h1(z).square().mean().backward(retain_graph=True)
    h2(z).square().mean().backward()
    for opt in opts: opt.step()
## frozen layers
opt = both(critic); critic[0].requires_grad_(False)
for _ in range(4): descend(opt, critic(torch.randn(8, 4)).square().mean())
## a backbone under no_grad
backbone, opt = mlp(4, 4), both(critic)
for _ in range(4):
    with torch.no_grad(): z = backbone(torch.randn(8, 4))
    descend(opt, critic(z).square().mean())
## delayed actor, Polyak averaging, and stray gradients that are cleared
pi2, qf2, actor_opt, critic_opt = copy.deepcopy(pi), copy.deepcopy(qf), both(pi), both(qf)
for i in range(7):
    s, _, r, s2 = data()
    a = pi(s).detach() + 0.1 * torch.randn(16, 2)
    y = (r[:, None] + 0.99 * qf2(torch.cat([s2, pi2(s2)], 1))).detach()
    descend(critic_opt, F.mse_loss(qf(torch.cat([s, a], 1)), y))
    if i % 3 == 2:
        descend(actor_opt, -qf(torch.cat([s, pi(s)], 1)).mean())
        for net, old in ((pi, pi2), (qf, qf2)):
            for p, t in zip(net.parameters(), old.parameters()): t.data.copy_(0.01 * p.data + 0.99 * t.data)
## an actor whose turn has not come yet
actor_opt, critic_opt = both(pi), both(qf)
for i in range(3):
    s = torch.randn(8, 4)
    with torch.no_grad(): a = pi(s)
    descend(critic_opt, qf(torch.cat([s, a], 1)).square().mean())
## a sync that changes nothing, and no target network
target, opt = copy.deepcopy(q_net), both(q_net)
for _ in range(3):
    target.load_state_dict(q_net.state_dict()); target.load_state_dict(q_net.state_dict())
    s, a, r, s2 = data()
    descend(opt, F.mse_loss(q_net(s).gather(1, a[:, None])[:, 0], r + 0.9 * q_net(s2).max(1)[0].detach()))
## a target network in the optimizer
target = copy.deepcopy(q_net); opt = both(q_net, target)
for _ in range(3):
    s, a, r, s2 = data()
    with torch.no_grad(): y = r + 0.9 * target(s2).amax(1)
    descend(opt, F.mse_loss(q_net(s).gather(1, a[:, None])[:, 0], y))
## truncated backpropagation through time
lstm, state = nn.LSTM(4, 4), None; opt = both(lstm, critic)
for _ in range(6):
    out, state = lstm(torch.randn(5, 8, 4), state)
    descend(opt, critic(out).square().mean())
    state = tuple(x.detach() for x in state)
## gradient penalty
generator = mlp(2, 4); g_opt, d_opt = both(generator), both(critic)
for _ in range(4):
    real, fake = torch.randn(8, 4), generator(torch.randn(8, 2))
    mix = (0.5 * real + 0.5 * fake.detach()).requires_grad_()
    slope, = torch.autograd.grad(critic(mix).sum(), mix, create_graph=True)
    descend(d_opt, critic(fake.detach()).mean() - critic(real).mean() + (slope.norm(dim=1) - 1).pow(2).mean())
    descend(g_opt, -critic(fake).mean())
## autocast with a scaler that skips steps
opt, scaler = both(critic), torch.amp.GradScaler("cpu", init_scale=2.0 ** 20)
for _ in range(10):
    with torch.autocast("cpu", dtype=torch.float16):
        loss = F.mse_loss(critic(torch.randn(8, 4)), torch.randn(8, 1))
    opt.zero_grad(); scaler.scale(loss).backward(); scaler.step(opt); scaler.update()
## autocast round the whole loop body
opt = both(critic)
for _ in range(4):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = critic(torch.randn(8, 4)).square().mean()
    descend(opt, loss)
## checkpointing
from torch.utils.checkpoint import checkpoint
first, middle = mlp(4, 4), mlp(4, 4); opt = both(first, middle, critic)
for i in range(6):
    descend(opt, critic(checkpoint(middle, first(torch.randn(8, 4)), use_reentrant=i % 2 == 0)).square().mean())
## reentrant checkpointing alone
from torch.utils.checkpoint import checkpoint
first, middle = mlp(4, 4), mlp(4, 4); opt = both(first, middle, critic)
for i in range(4):
    descend(opt, critic(checkpoint(middle, first(torch.randn(8, 4)), use_reentrant=True)).square().mean())
## quantile loss, batch as large as the quantiles
net = mlp(4, 8); opt, tau = both(net), (torch.arange(8) + 0.5) / 8
for _ in range(3):
    u = torch.randn(8, 8).t().unsqueeze(-1) - net(torch.randn(8, 4))
    descend(opt, (F.huber_loss(u, torch.zeros_like(u), reduction="none") * (tau - (u.detach() < 0).float()).abs()).mean())
## quantile loss on one state
net = mlp(4, 8); opt, tau = both(net), (torch.arange(8) + 0.5) / 8
for _ in range(3):
    target = torch.randn(8, 1)
    u = target - net(torch.randn(4))
    descend(opt, (u.abs() * (tau - (u < 0).float()).abs()).mean())
## a ratio of one, with one update a rollout
opt, s = both(actor), torch.randn(16, 4)
for _ in range(5):
    d = Categorical(logits=actor(s)); a = d.sample(); logp = d.log_prob(a)
    ratio, r = (logp - logp.detach()).exp(), a.float() - 1
    descend(opt, -torch.min(ratio * r, ratio.clamp(0.8, 1.2) * r).mean())
## softmax over dim 0 of one state, and zero_grad after the forward pass
opt = both(actor, critic)
for _ in range(4):
    loss = 0
    for t in range(5):
        s = torch.randn(4); d = Categorical(F.softmax(actor(s), dim=0)); v = critic(s)
        loss = loss - d.log_prob(d.sample()) * (1.0 - v.item()) + F.smooth_l1_loss(v, torch.ones(1))
    descend(opt, loss)
## attention over time
scores = nn.Linear(4, 4); opt = both(scores, critic)
for _ in range(3):
    x = torch.randn(5, 8, 4)
    descend(opt, critic((scores(x).softmax(dim=0) * x).sum(0)).square().mean())
## an infinite action mask
opt = both(actor)
for _ in range(3):
    d = Categorical(logits=actor(torch.randn(8, 4)).masked_fill(torch.tensor([True, False, False]), -float("inf")))
    descend(opt, -(d.log_prob(d.sample()) * torch.randn(8)).mean() - 0.01 * d.entropy().mean())
## an attached advantage whose stray gradient is cleared
o1, o2 = both(actor), both(critic)
for _ in range(3):
    s, a, r, s2 = data()
    descend(o1, -(Categorical(logits=actor(s)).log_prob(a) * (r - critic(s)[:, 0])).mean())
    descend(o2, F.mse_loss(critic(s)[:, 0], r))
## PPO with a KL term and a clipped value
opt = both(actor, critic)
for _ in range(2):
    s, _, r, s2 = data()
    d = Categorical(logits=actor(s)); a = d.sample(); old, old_v = d.log_prob(a).detach(), critic(s)[:, 0].detach()
    for epoch in range(3):
        logp, v = Categorical(logits=actor(s)).log_prob(a), critic(s)[:, 0]
        value_loss = torch.max((v - r) ** 2, (old_v + (v - old_v).clamp(-0.2, 0.2) - r) ** 2).mean()
        descend(opt, -((logp - old).exp() * (r - old_v)).mean() + 0.1 * (old - logp).mean() + value_loss)
## discrete SAC
log_alpha = torch.zeros(1, requires_grad=True); opts = both(q_net), both(actor), Adam([log_alpha])
for _ in range(4):
    s, a, r, s2 = data()
    descend(opts[0], F.mse_loss(q_net(s).gather(1, a[:, None])[:, 0], r))
    logp = actor(s).log_softmax(1)
    descend(opts[1], (logp.exp() * (log_alpha.exp() * logp - q_net(s))).sum(1).mean())
    descend(opts[2], -(log_alpha * ((logp.exp() * logp).sum(1) + 1).detach()).mean())
## dueling heads
opt = both(actor, critic)
for _ in range(3):
    s = torch.randn(8, 4); adv = actor(s)
    descend(opt, F.mse_loss(critic(s) + adv - adv.mean(1, keepdim=True), torch.randn(8, 3)))
## a variational autoencoder and a straight-through estimator
decoder = mlp(2, 4); opt = both(pi, decoder)
for _ in range(3):
    x = torch.randn(8, 4); d = Normal(pi(x), 1.0); z = d.rsample()
    code = z + (z.round() - z).detach()
    descend(opt, F.mse_loss(decoder(code), x) + (d.log_prob(z) - Normal(0, 1).log_prob(z)).mean())
## descent and weight decay by hand
for _ in range(4):
    critic(torch.randn(8, 4)).square().mean().backward()
    for p in critic.parameters():
        p.data -= 0.01 * p.data
        p.data.add_(p.grad, alpha=-0.1); p.data.clamp_(-1, 1); p.grad.data.zero_()
## a closure
opt, x = torch.optim.LBFGS(critic.parameters(), max_iter=3), torch.randn(8, 4)
def closure():
    opt.zero_grad(); loss = critic(x).square().mean(); loss.backward()
    return loss
for _ in range(3): opt.step(closure)
## a saliency map, then training
opt = both(critic)
for _ in range(3):
    x = torch.randn(8, 4, requires_grad=True)
    critic(x).sum().backward()
    descend(opt, critic(x.detach() + 0.1 * x.grad.sign()).square().mean())
## an encoder that the actor may not train
encoder = mlp(4, 4); o1, o2 = both(encoder, critic), both(actor)
for _ in range(3):
    s, a, r, s2 = data()
    descend(o1, F.mse_loss(critic(encoder(s))[:, 0], r))
    descend(o2, -(Categorical(logits=actor(encoder(s).detach())).log_prob(a) * r).mean())
## losses kept for one rollout's log
opt = both(critic)
for _ in range(5):
    losses = []
    for epoch in range(4):
        losses.append(critic(torch.randn(8, 4)).square().mean()); descend(opt, losses[-1])
    mean = torch.stack(losses).mean().item()
## batch norm, dropout, in-place activations and clipping
net = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(8, 1)); opt = both(net)
for _ in range(3):
    loss = net(torch.randn(8, 4)).square().mean(); loss += net(torch.randn(8, 4)).mean()
    opt.zero_grad(); loss.backward(); nn.utils.clip_grad_norm_(net.parameters(), 0.1); opt.step()
## duelling heads, with the action picked before the mean is taken off
opt = both(actor, critic)
for _ in range(3):
    s, a, r, s2 = data(); adv = actor(s)
    descend(opt, (critic(s)[:, 0] + adv[torch.arange(16), a] - adv.mean(1) - r).square().mean())
## a reward model that is fitted to differences
opt = both(critic); s, a, r, s2 = data()
descend(opt, F.mse_loss(critic(s2) - critic(s), r[:, None]))
## a soft value's target, written out
opt = both(critic); s, a, r, s2 = data()
with torch.no_grad():
    q, logp = q_net(s)[:, 0], Categorical(logits=actor(s)).log_prob(a)
descend(opt, (critic(s)[:, 0] - q + logp).square().mean())
## atoms as many as the samples
opt, support = both(q_net), torch.linspace(-1, 1, 3); s, a, r, s2 = data(3)
atoms = torch.randn(3, 1) + 0.9 * support
descend(opt, -(atoms.softmax(1) * q_net(s).log_softmax(1)).sum(1).mean())
## a contrastive table
opt = both(critic); s, a, r, s2 = data()
table = critic(s)[:, 0].unsqueeze(1) * critic(s2)[:, 0]
descend(opt, -table.logsumexp(1).mean())
## a softmax over candidates with one score each
opt = both(critic)
descend(opt, -critic(torch.randn(5, 4)).log_softmax(0)[2, 0])
## a saliency map of a frozen network
critic.requires_grad_(False)
x = torch.randn(8, 4, requires_grad=True)
critic(x).sum().backward()
## an input gradient through features that were computed once
with torch.no_grad(): z = pi(torch.randn(8, 4))
x = torch.randn(8, 4, requires_grad=True); critic.requires_grad_(False)
(critic(x) * z).sum().backward()
## a view of a weight that was taken once
weight = torch.randn(4, 2, requires_grad=True); opt = SGD([weight], lr=0.1)
first = weight[:, 0]
for _ in range(3): descend(opt, (torch.randn(8, 4) @ first).square().mean())
## a window of recent losses
opt, recent = both(critic), []
for i in range(40):
    if i == 20: recent.clear()
    recent.append(critic(torch.randn(8, 4)).square().mean()); descend(opt, recent[-1])
## a critic that has its optimizer and is not trained yet
actor_opt, critic_opt = both(pi), both(qf)
for _ in range(4):
    s = torch.randn(8, 4); critic_opt.zero_grad()
    descend(actor_opt, -qf(torch.cat([s, pi(s)], 1)).mean())
## two losses through one head into one trunk
trunk = mlp(4, 4); opts = both(trunk), both(critic)
for _ in range(3):
    for opt in opts: opt.zero_grad()
    critic(trunk(torch.randn(8, 4))).square().mean().backward()
    critic(trunk(torch.randn(8, 4))).abs().mean().backward()
    for opt in opts: opt.step()
## SAC's temperature times a log-probability
opt = both(pi)
for _ in range(3):
    d = Normal(pi(torch.randn(8, 4)), 1.0); u = d.rsample()
    descend(opt, (torch.tensor(0.2) * d.log_prob(u).sum(1) + u.square().sum(1)).mean())
## SAC with a weight for each sample
opt = both(pi); qf.requires_grad_(False)
for _ in range(3):
    s = torch.randn(8, 4); d = Normal(pi(s), 1.0); u = d.rsample()
    descend(opt, (torch.rand(8) * d.log_prob(u).sum(1) - qf(torch.cat([s, u], 1))[:, 0]).mean())
## weight decay by hand, with an optimizer
opt = both(critic)
for _ in range(3):
    descend(opt, critic(torch.randn(8, 4)).square().mean())
    for p in critic.parameters(): p.data.add_(p.data, alpha=-0.01)
## a column plus a row, straight into a mean
opt = both(actor); s, a, r, s2 = data(); logp = actor(s).log_softmax(1)
descend(opt, (-logp.gather(1, a[:, None]) * r[:, None] + 0.01 * (logp.exp() * logp).sum(1)).mean())
## a penalty with a weight of zero
opt = both(pi); d = Normal(pi(torch.randn(8, 4)), 0.5); u = d.sample()
descend(opt, -(d.log_prob(u).sum(1) * torch.randn(8)).mean() + 0.0 * u.square().mean())
## a head on detached features, whose step has not come yet
encoder = mlp(4, 4); o1, o2 = both(encoder, q_net), both(critic); z = encoder(torch.randn(8, 4))
descend(o1, q_net(z).square().mean() - critic(z.detach()).mean())
## twin critics that take turns, under an actor that reads both
twin = mlp(6, 1); actor_opt, critic_opt = both(pi), both(qf, twin); s = torch.randn(8, 4)
x = torch.cat([s, pi(s)], 1)
descend(actor_opt, -torch.min(qf(x), twin(x)).mean())
descend(critic_opt, qf(torch.randn(8, 6)).square().mean())
## a frozen trunk that the target shares
trunk = mlp(4, 4).requires_grad_(False); online = nn.Sequential(trunk, critic)
target, opt = nn.Sequential(trunk, copy.deepcopy(critic)), both(critic)
for _ in range(3):
    s, a, r, s2 = data()
    descend(opt, F.mse_loss(online(s), r[:, None] + 0.9 * target(s2).detach()))
    target.load_state_dict(online.state_dict())
## a kernel between predictions and data
opt = both(critic); s, a, r, s2 = data(); v = critic(s)[:, 0]
descend(opt, (-(v[:, None] - v).square()).exp().mean() - 2 * (-(v[:, None] - r).square()).exp().mean())
## a soft value from several actions
opt = both(critic); s, a, r, s2 = data()
with torch.no_grad():
    d = Normal(actor(s2), 1.0); y = r[:, None] + 0.9 * (q_net(s2) - 0.1 * d.log_prob(d.sample()))
descend(opt, (critic(s) - y).square().mean())
## Lookahead by hand
opt, slow = both(critic), copy.deepcopy(critic)
for _ in range(4):
    descend(opt, F.mse_loss(critic(torch.randn(8, 4)), 0.9 * slow(torch.randn(8, 4)).detach() + 1))
    for p, q in zip(slow.parameters(), critic.parameters()): p.data.lerp_(q.data, 0.5); q.data.copy_(p.data)
## a worker's gradients handed to the shared network
local, opt = copy.deepcopy(critic), both(critic)
for _ in range(4):
    local.load_state_dict(critic.state_dict()); local.zero_grad()
    local(torch.randn(8, 4)).square().mean().backward()
    for mine, shared in zip(local.parameters(), critic.parameters()): shared._grad = mine.grad
    opt.step()
## a critic that judges the actor on detached features
enc = mlp(4,4); co, ao = both(enc,qf), both(pi)
for i in range(4):
    s,a,r,s2=data(); z=enc(s); descend(co, F.mse_loss(qf(torch.cat([z,s2[:,:2]],1))[:,0], r))
    z=z.detach(); descend(ao, -qf(torch.cat([z,pi(z)],1)).mean())
## advantage-weighted regression
co, ao = both(critic), both(actor)
for i in range(4):
    s,a,r,s2=data(); adv = r - critic(s)[:,0]
    descend(co, (torch.abs(.7-(adv<0).float())*adv**2).mean())
    descend(ao, (adv.detach().exp().clamp(max=100) * F.cross_entropy(actor(s),a,reduction='none')).mean())
## an averaged teacher that is swapped in to evaluate
ema = copy.deepcopy(critic); opt = both(critic)
for i in range(6):
    s,a,r,s2=data(); descend(opt, F.mse_loss(critic(s), ema(s).detach()+r[:,None]))
    for e,p in zip(ema.parameters(), critic.parameters()): e.data.mul_(.9).add_(p.data, alpha=.1)
    if i==3: saved=copy.deepcopy(critic.state_dict()); critic.load_state_dict(ema.state_dict()); critic.load_state_dict(saved)
## a delayed actor whose optimizer steps every time
ao, co = both(pi), both(qf)
for i in range(7):
    s,a,r,s2=data(); ao.zero_grad(); descend(co, F.mse_loss(qf(torch.cat([s,pi(s).detach()],1))[:,0], r))
    if i%3==2: (-qf(torch.cat([s,pi(s)],1)).mean()).backward()
    ao.step()
## a natural-gradient step by hand
for i in range(3):
    s,a,r,s2=data(); lp=Categorical(logits=actor(s)).log_prob(a); loss=-((lp-lp.detach()).exp()*r).mean()
    g=torch.autograd.grad(loss,list(actor.parameters()))
    for p,x in zip(actor.parameters(),g): p.data.copy_(p.data-0.1*x)
    descend(both(critic), F.mse_loss(critic(s)[:,0],r))
## PPO with a copy as the old policy
old=copy.deepcopy(actor); opt=both(actor)
for i in range(3):
    s,a,r,s2=data(); o=Categorical(logits=old(s)).log_prob(a).detach()
    for e in range(3): descend(opt, -((Categorical(logits=actor(s)).log_prob(a)-o).exp()*r).mean())
    old.load_state_dict(actor.state_dict())
## an actor that only acts, in the critic's optimizer
opt = both(pi, qf)
s = torch.randn(8, 4)
with torch.no_grad(): action = pi(s).numpy() * 2
descend(opt, qf(torch.cat([s, torch.tensor(action)], 1)).square().mean())
""")


@pytest.mark.parametrize("form", FORMS)
def test_no_finding(form, tmp_path):
    report = diagnose_source(tmp_path, FORMS[form])
    assert report.judged
    assert report.findings == [], report


OFF_POLICY = {"learning_starts": 20, "batch_size": 16, "buffer_size": 200}


@pytest.mark.parametrize(
    ("algorithm", "env", "options"),
    [
        ("A2C", "CartPole-v1", {}),
        ("PPO", "CartPole-v1", {"n_steps": 32, "batch_size": 16, "n_epochs": 3}),
        ("PPO", "Pendulum-v1", {"n_steps": 32, "batch_size": 16, "use_sde": True}),
        ("DQN", "CartPole-v1", {**OFF_POLICY, "target_update_interval": 10}),
        ("SAC", "Pendulum-v1", OFF_POLICY),
        ("TD3", "Pendulum-v1", OFF_POLICY),
    ],
)
def test_no_finding_in_stable_baselines3(algorithm, env, options):
    import stable_baselines3

    with watch() as report:
        agent = getattr(stable_baselines3, algorithm)(
            "MlpPolicy", env, seed=0, device="cpu", **options
        )
        agent.learn(64)
    assert report.findings == [], report
    assert report.judged
    assert_saw_everything(report)


SPECIAL_CASES = {
    f"{module.name}.{name}"
    for module in pkgutil.iter_modules(rules.__path__)
    for name in vars(importlib.import_module(f"{rules.__name__}.{module.name}"))
    if name.startswith("_excused_")
}


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    return [
        diagnose_source(tmp_path_factory.mktemp("form"), form)._recording for form in FORMS.values()
    ]


@pytest.mark.parametrize("special_case", sorted(SPECIAL_CASES))
def test_correct_code_needs_each_special_case(special_case, recordings, monkeypatch):
    monkeypatch.setattr(f"{rules.__name__}.{special_case}", lambda *arguments: False)
    assert any(Report(recording).findings for recording in recordings), "Add a form, or remove it."


def test_orthogonal_initialisation_as_older_pytorch_writes_it_is_no_sync(tmp_path):
    source = """
    with torch.no_grad():
        weight = critic[0].weight
        weight.copy_(torch.linalg.qr(weight.new(16, 4).normal_())[0])
    opt = both(critic)
    for _ in range(3): descend(opt, critic(data()[0]).mean())
    """
    assert diagnose_source(tmp_path, source).findings == []
