"""Correct programs, faults planted in them, and what a reader does with each fault's advice.

A form is the advice that the fault must get, the correct twin, and replacements in that twin. In a
replacement, `{{a||b}}` is `a` in the faulty program and `b` once the advice has been followed.
"""

SET_UP = """
batches = [data() for _ in range(5)]
def sgd(*parts): return SGD([p for n in parts for p in (n.parameters() if isinstance(n, nn.Module) else [n])], lr=0.1)
"""

TWINS = {
    "fit": """
opt = sgd(critic)
for s, a, r, s2 in batches:
    v = critic(s)[:, 0]
    loss = F.mse_loss(v, r)
    opt.zero_grad()
    loss.backward()
    opt.step()
""",
    "td": """
target = copy.deepcopy(critic)
opt = sgd(critic)
for s, a, r, s2 in batches:
    y = r + 0.9 * target(s2)[:, 0].detach()
    descend(opt, F.mse_loss(critic(s)[:, 0], y))
    for slow, fast in zip(target.parameters(), critic.parameters()):
        slow.data.copy_(0.5 * slow.data + 0.5 * fast.data)
""",
    "a2c": """
opt = sgd(actor, critic)
for s, a, r, s2 in batches:
    logits = actor(s)
    logp = logits.log_softmax(-1)[torch.arange(16), a]
    error = r - critic(s)[:, 0]
    descend(opt, -(logp * error.detach()).mean() + error.square().mean())
""",
    "ppo": """
opt = sgd(actor, critic)
def score(s, a): return Categorical(logits=actor(s)).log_prob(a)
for s, a, r, s2 in batches:
    old = score(s, a).detach()
    advantage = (r - critic(s)[:, 0]).detach()
    for epoch in range(3):
        ratio = (score(s, a) - old).exp()
        loss = -torch.min(ratio * advantage, ratio.clamp(0.9, 1.1) * advantage).mean()
        loss = loss + F.mse_loss(critic(s)[:, 0], r)
        opt.zero_grad(); loss.backward(); opt.step()
""",
    "gaussian ppo": """
opt = sgd(critic)
for s, a, r, s2 in batches:
    u = s2[:, :1]
    old = Normal(critic(s), 1.0).log_prob(u).sum(-1).detach()
    for epoch in range(2):
        new = Normal(critic(s), 1.0).log_prob(u).sum(-1)
        descend(opt, -((new - old).exp() * r).mean())
""",
    "reinforce": """
opt = sgd(actor)
for s, a, r, s2 in batches:
    logps = []
    for t in range(4):
        logps.append(Categorical(logits=actor(s[t])).log_prob(a[t]))
    descend(opt, -(torch.stack(logps) * r[:4]).sum())
""",
    "gaussian": """
opt = sgd(pi)
for s, a, r, s2 in batches:
    d = Normal(pi(s), 0.5)
    u = d.sample()
    descend(opt, -(d.log_prob(u).sum(1) * r).mean())
""",
    "gaussian with a penalty": """
opt = sgd(pi)
for s, a, r, s2 in batches:
    mean = pi(s); d = Normal(mean, 0.5)
    noise = torch.randn(16, 2); u = mean + 0.5 * noise
    descend(opt, -(d.log_prob(u.detach()).sum(1) * r).mean() + 0.1 * u.square().mean())
""",
    "sac": """
actor_opt, critic_opt = sgd(pi), sgd(qf)
def q(s, u): return qf(torch.cat([s, u], 1))[:, 0]
def actor_loss_of(s):
    d = Normal(pi(s), 0.5)
    u = d.rsample()
    return (0.1 * d.log_prob(u).sum(1) - q(s, u)).mean()
for s, a, r, s2 in batches:
    descend(critic_opt, F.mse_loss(q(s, s2[:, :2]), r))
    descend(actor_opt, actor_loss_of(s))
""",
    "soft value": """
opt = sgd(critic)
for s, a, r, s2 in batches:
    logp = Normal(pi(s), 0.5).log_prob(s2[:, :2]).detach().sum(1)[:, None]
    descend(opt, (critic(s) - (r[:, None] - 0.1 * logp)).square().mean())
""",
    "dual": """
log_weight = torch.zeros((), requires_grad=True)
actor_opt, weight_opt = sgd(pi), sgd(log_weight)
for s, a, r, s2 in batches:
    gap = (pi(s) - s2[:, :2]).square().sum(1)
    descend(actor_opt, (log_weight.exp().detach() * gap).mean())
    descend(weight_opt, -(log_weight.exp() * (gap.detach() - 0.5)).mean())
""",
    "trunk": """
trunk = mlp(4, 4); opt = sgd(trunk, actor, critic)
for s, a, r, s2 in batches:
    z = trunk(s)
    first, second = F.cross_entropy(actor(z), a), F.mse_loss(critic(z)[:, 0], r)
    descend(opt, first + second)
""",
    "turns": """
trunk = mlp(4, 4); o1, o2 = sgd(trunk, actor), sgd(trunk, critic)
for s, a, r, s2 in batches:
    descend(o1, F.cross_entropy(actor(trunk(s)), a))
    descend(o2, F.mse_loss(critic(trunk(s))[:, 0], r))
""",
    "recurrent": """
cell = nn.GRUCell(4, 4); opt = sgd(cell, critic); h = torch.zeros(16, 4)
for s, a, r, s2 in batches:
    h = cell(s, h.detach())
    descend(opt, F.mse_loss(critic(h)[:, 0], r))
""",
    "agents": """
nets = [critic, mlp(4, 1)]; opts = [sgd(net) for net in nets]
for s, a, r, s2 in batches:
    for i in range(2): descend(opts[i], F.mse_loss(nets[i](s)[:, 0], r))
""",
    "scale": """
log_scale = torch.zeros(1, requires_grad=True)
opt = sgd(critic, log_scale)
for s, a, r, s2 in batches:
    descend(opt, F.mse_loss(log_scale.exp() * critic(s)[:, 0], r))
""",
    "layers": """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.out = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), nn.Linear(4, 1)
    def forward(self, x):
        for layer in self.layers: x = layer(x).tanh()
        return self.out(x)[:, 0]
net = Net()
opt = sgd(net)
for s, a, r, s2 in batches: descend(opt, F.mse_loss(net(s), r))
""",
    "accumulation": """
opt = sgd(critic)
for s, a, r, s2 in batches:
    opt.zero_grad()
    for rows in torch.arange(16).chunk(2):
        F.mse_loss(critic(s[rows])[:, 0], r[rows]).backward()
    opt.step()
""",
    "features": """
opt = sgd(critic)
for s, a, r, s2 in batches:
    z = q_net(s).detach().repeat(1, 2)[:, :4]
    descend(opt, F.mse_loss(critic(z)[:, 0], r))
""",
    "masked": """
opt, mask = sgd(actor), torch.tensor([True, False, False])
for s, a, r, s2 in batches:
    masked = actor(s).masked_fill(mask, -float('inf'))
    descend(opt, (-Categorical(logits=masked).entropy()).mean())
""",
}
TWINS["confident"] = TWINS["a2c"].replace("actor(s)", "actor(s) + torch.tensor([200.0, 0.0, 0.0])")
TWINS["sac at once"] = (
    TWINS["sac"].split("    descend(critic_opt")[0]
    + """\
    actor_opt.zero_grad(); critic_opt.zero_grad()
    F.mse_loss(q(s, s2[:, :2]), r).backward()
    torch.autograd.backward(actor_loss_of(s), inputs=[*pi.parameters()])
    critic_opt.step(); actor_opt.step()
"""
)

V, LOSS, BACK = "v = critic(s)[:, 0]", "loss = F.mse_loss(v, r)", "    loss.backward()\n"
LOGP = "logits.log_softmax(-1)[torch.arange(16), a]"
STEPS = "descend(opt, -(torch.stack(logps) * r[:4]).sum())"
SAC_STEPS = "    descend(critic_opt, F.mse_loss(q(s, s2[:, :2]), r))\n    descend(actor_opt, actor_loss_of(s))"
CRITIC_LOSS = "F.mse_loss(q(s, s2[:, :2]), r)"
TURNS = "    descend(o1, F.cross_entropy(actor(trunk(s)), a))\n    descend(o2, F.mse_loss(critic(trunk(s))[:, 0], r))"
SYNC = "slow.data.copy_(0.5 * slow.data + 0.5 * fast.data)"
LOOP = "for s, a, r, s2 in batches:"

FORMS = [
    ("REMOVE_DETACH", "a2c", {"actor(s)": "actor(s){{.data||}}"}),
    ("REMOVE_DETACH", "sac", {"q(s, u)).mean": "q(s, u{{.detach()||}})).mean"}),
    ("REMOVE_DETACH", "trunk", {"z = trunk(s)": "z = trunk(s){{.detach()||}}"}),
    ("KEEP_THE_TENSOR", "trunk", {"first + second": "first + second{{.item()||}}"}),
    ("KEEP_THE_TENSOR", "reinforce", {"(a[t]))": "(a[t]){{.item()||}})", "torch.stack": "{{torch.tensor||torch.stack}}"}),
    ("DO_NOT_REWRAP", "fit", {V: "v = {{torch.tensor(critic(s)[:, 0], requires_grad=True)||critic(s)[:, 0]}}"}),
    ("DO_NOT_REWRAP", "reinforce", {"torch.stack": "{{torch.tensor||torch.stack}}"}),
    ("SWITCH_GRADIENTS_ON", "a2c", {"logits = ": "{{with torch.no_grad(): ||}}logits = "}),
    ("SWITCH_GRADIENTS_ON", "ppo", {"def score": "{{@torch.no_grad()\n||}}def score"}),
    ("CHECKPOINT_WITHOUT_REENTRY", "fit", {V: "from torch.utils.checkpoint import checkpoint\n    v = checkpoint(critic, s, use_reentrant={{True||False}})[:, 0]"}),
    ("CHECKPOINT_WITHOUT_REENTRY", "a2c", {"logits = actor(s)": "from torch.utils.checkpoint import checkpoint\n    logits = actor[2](checkpoint(actor[:2], s, use_reentrant={{True||False}}))"}),
    ("USE_A_DIFFERENTIABLE_LOSS", "fit", {V: "v = critic(s){{.argmax(1).float()||.amax(1)}}"}),
    ("USE_A_DIFFERENTIABLE_LOSS", "reinforce", {"Categorical(logits=actor(s[t])).log_prob(a[t])": "{{(actor(s[t]).argmax() == a[t]).float()||actor(s[t]).log_softmax(0)[a[t]]}}"}),
    ("FLAT_OPERATION", "fit", {V: V + "{{.round()||}}"}),
    ("FLAT_OPERATION", "a2c", {"actor(s)": "actor(s){{.sign()||}}"}),
    ("INFERENCE_TENSOR", "features", {"z = q_net(s).detach()": "with torch.{{inference_mode||no_grad}}(): z = q_net(s)"}),
    ("INFERENCE_TENSOR", "features", {"z = q_net(s).detach()": "with torch.inference_mode(): z = q_net(s)", "critic(z)": "critic(z{{||.clone()}})"}),
    ("ALL_FROZEN", "fit", {V: "critic.requires_grad_(False)\n    {{||critic.requires_grad_(True); }}" + V}),
    ("ALL_FROZEN", "sac", {"    descend(actor_opt,": "    for p in qf.parameters(): p.requires_grad = False\n    descend(actor_opt,", "    descend(critic_opt,": "    {{||qf.requires_grad_(True); }}descend(critic_opt,"}),
    ("REBUILD_AFTER_THE_STEP", "sac", {SAC_STEPS: "{{    loss = actor_loss_of(s)\n||}}    descend(critic_opt, " + CRITIC_LOSS + ")\n{{||    loss = actor_loss_of(s)\n}}    descend(actor_opt, loss)"}),
    ("REBUILD_AFTER_THE_STEP", "turns", {TURNS: "{{    second = F.mse_loss(critic(trunk(s))[:, 0], r)\n||}}    o1.zero_grad(); o2.zero_grad()\n    F.cross_entropy(actor(trunk(s)), a).backward(); o1.step()\n{{||    second = F.mse_loss(critic(trunk(s))[:, 0], r); o2.zero_grad()\n}}    second.backward(); o2.step()"}),
    ("REBUILD_AFTER_THE_STEP", "turns", {TURNS: "    z = trunk(s)\n    o1.zero_grad(); F.cross_entropy(actor(z), a).backward(retain_graph=True); o1.step()\n{{||    z = trunk(s)\n}}    descend(o2, F.mse_loss(critic(z)[:, 0], r))"}),
    ("REBUILD_AFTER_THE_STEP", "sac", {SAC_STEPS: "{{    loss = actor_loss_of(s)\n||}}    descend(critic_opt, " + CRITIC_LOSS + ")\n{{||    loss = actor_loss_of(s)\n}}    descend(actor_opt, loss)", "sgd(qf)": "SGD(qf.parameters(), lr=0.1, fused=True)"}),
    ("STEP_ONCE", "reinforce", {STEPS: "{{for logp, gain in zip(logps, r): descend(opt, -logp * gain)||descend(opt, sum(-logp * gain for logp, gain in zip(logps, r)))}}"}),
    ("STEP_ONCE", "reinforce", {STEPS: "losses = [-logp * gain for logp, gain in zip(logps, r.tolist())]\n    {{for loss in reversed(losses): opt.zero_grad(); loss.backward(); opt.step()||descend(opt, sum(losses))}}"}),
    ("MAKE_A_NEW_TENSOR", "reinforce", {"    logps = []": "    logps, obs = [], torch.zeros(4)", "logps.append(Categorical(logits=actor(s[t]))": "{{obs.copy_(s[t])||obs = s[t].clone()}}; logps.append(Categorical(logits=actor(obs))"}),
    ("MAKE_A_NEW_TENSOR", "a2c", {"logp = " + LOGP: "p = logits.log_softmax(-1)\n    {{p += 1||p = p + 1}}\n    logp = p[torch.arange(16), a]"}),
    ("WRITE_AFTER_BACKWARD", "fit", {BACK: "{{    critic.load_state_dict(copy.deepcopy(critic.state_dict()))\n||}}" + BACK + "{{||    critic.load_state_dict(copy.deepcopy(critic.state_dict()))\n}}"}),
    ("WRITE_AFTER_BACKWARD", "fit", {BACK: "{{    with torch.no_grad(): critic[2].weight.clamp_(-9, 9)\n||}}" + BACK + "{{||    with torch.no_grad(): critic[2].weight.clamp_(-9, 9)\n}}"}),
    ("DETACH_WHAT_IS_STORED", "recurrent", {"h.detach()": "h", "[:, 0], r))": "[:, 0], r)){{||; h = h.detach()}}"}),
    ("DETACH_WHAT_IS_STORED", "recurrent", {"h = cell(s, h.detach())": "out = cell(s, h); h = out{{||.detach()}}", "descend(opt, F.mse_loss(critic(h)[:, 0], r))": "opt.zero_grad(); F.mse_loss(critic(out)[:, 0], r).backward(retain_graph=True); opt.step()"}),
    ("DETACH_BEFORE_THE_LOOP", "ppo", {"score(s, a).detach()": "score(s, a){{||.detach()}}"}),
    ("DETACH_BEFORE_THE_LOOP", "ppo", {"[:, 0]).detach()": "[:, 0]){{||.detach()}}"}),
    ("DETACH_BEFORE_THE_LOOP", "ppo", {"score(s, a).detach()": "score(s, a){{||.detach()}}", "backward()": "backward(retain_graph=True)"}),
    ("DETACH_WHAT_IS_SHARED", "dual", {"gap.detach()": "gap{{||.detach()}}"}),
    ("DETACH_WHAT_IS_SHARED", "dual", {"gap.detach()": "gap{{||.detach()}}", "descend(actor_opt, (log_weight.exp().detach() * gap).mean())": "actor_opt.zero_grad(); (log_weight.exp() * gap).mean().backward(retain_graph=True); actor_opt.step()"}),
    ("DETACH_WHAT_IS_SHARED", "a2c", {"opt = sgd(actor, critic)": "o1, o2 = sgd(actor), sgd(critic)", "descend(opt, -(logp * error.detach()).mean() + error.square().mean())": "descend(o2, error.square().mean())\n    descend(o1, -(logp * error{{||.detach()}}).mean())"}),
    ("RECOMPUTE_IN_THE_LOOP", "ppo", {"    for epoch in range(3):\n": "{{    new = score(s, a)\n||}}    for epoch in range(3):\n{{||        new = score(s, a)\n}}", "(score(s, a) - old)": "(new - old)"}),
    ("RECOMPUTE_IN_THE_LOOP", "ppo", {"    for epoch in range(3):\n": "{{    v = critic(s)[:, 0]\n||}}    for epoch in range(3):\n{{||        v = critic(s)[:, 0]\n}}", "mse_loss(critic(s)[:, 0], r)": "mse_loss(v, r)", "backward()": "backward(retain_graph=True)"}),
    ("RECOMPUTE_IN_THE_LOOP", "scale", {LOOP: "{{scale = log_scale.exp()\n||}}" + LOOP + "{{||\n    scale = log_scale.exp()}}", "(log_scale.exp() *": "(scale *"}),
    ("RECOMPUTE_WHAT_IS_STORED", "fit", {LOOP: "stored = [({{critic(s)||s}}, r) for s, a, r, s2 in batches]\nfor kept, r in stored:", V: "v = {{kept||critic(kept)}}[:, 0]"}),
    ("RECOMPUTE_WHAT_IS_STORED", "trunk", {LOOP: "coming = [b[0] for b in batches] * 2\ndef ahead(): return {{trunk(coming.pop(0))||coming.pop(0)}}\nkept = ahead()\n" + LOOP, "z = trunk(s)": "z = {{kept||trunk(kept)}}; kept = ahead()"}),
    ("RECOMPUTE_FOR_THIS_LOSS", "turns", {TURNS: "    z = trunk(s)\n    descend(o1, F.cross_entropy(actor(z), a))\n{{||    z = trunk(s)\n}}    descend(o2, F.mse_loss(critic(z)[:, 0], r))"}),
    ("RECOMPUTE_FOR_THIS_LOSS", "turns", {"o1, o2 = sgd(trunk, actor), sgd(trunk, critic)": "o1 = o2 = sgd(trunk, actor, critic)", TURNS: "    z = trunk(s)\n    descend(o1, F.cross_entropy(actor(z), a))\n    descend(o2, F.mse_loss(critic({{z||trunk(s)}})[:, 0], r))"}),
    ("ADD_THE_LOSSES", "trunk", {"descend(opt, first + second)": "opt.zero_grad()\n    {{first.backward()\n    second.backward()||(first + second).backward()}}\n    opt.step()"}),
    ("ADD_THE_LOSSES", "trunk", {"opt = sgd(trunk, actor, critic)": "opts = sgd(trunk), sgd(actor), sgd(critic)", "descend(opt, first + second)": "[o.zero_grad() for o in opts]\n    {{first.backward()\n    second.backward()||(first + second).backward()}}\n    [o.step() for o in opts]"}),
    ("EMPTY_THE_LIST", "reinforce", {LOOP + "\n    logps = []": "logps = []\n" + LOOP, STEPS: "descend(opt, -(torch.stack(logps) * r[:len(logps)]).sum()){{||; logps.clear()}}"}),
    ("EMPTY_THE_LIST", "fit", {LOOP: "loss = 0\n" + LOOP, LOSS: "loss = loss + F.mse_loss(v, r)", "opt.step()": "opt.step(){{||; loss = 0}}"}),
    ("KEEP_RESULTS_APART", "agents", {"    for i in range(2): descend(opts[i], F.mse_loss(nets[i](s)[:, 0], r))": "    values = {{torch.stack||list}}([net(s)[:, 0] for net in nets])\n    for i in range(2): descend(opts[i], F.mse_loss(values[i], r))"}),
    ("KEEP_RESULTS_APART", "agents", {"    for i in range(2): descend(opts[i], F.mse_loss(nets[i](s)[:, 0], r))": "    values = {{torch.zeros(2, 16)||[None, None]}}\n    for i in range(2): values[i] = nets[i](s)[:, 0]\n    for i in range(2): opts[i].zero_grad(); F.mse_loss(values[i], r).backward(retain_graph=True); opts[i].step()"}),
    ("GROWING_GRAPH", "fit", {LOOP: "log = []\n" + LOOP, "opt.step()": "opt.step(); log.append(loss{{||.item()}})"}),
    ("GROWING_GRAPH", "fit", {LOOP: "total = 0\n" + LOOP, "opt.step()": "opt.step()\n    total = total + loss{{||.detach()}}"}),
    ("DETACH_THE_TARGET", "td", {"y = r + 0.9 * target(s2)[:, 0].detach()": "{{||with torch.no_grad(): }}y = r + 0.9 * target(s2)[:, 0]"}),
    ("DETACH_THE_TARGET", "td", {"y = r + 0.9 * target(s2)[:, 0].detach()": "{{||with torch.no_grad(): }}y = r + 0.9 * target(s2)[:, 0]", "sgd(critic)": "sgd(critic, target)"}),
    ("ATTACHED_COPY", "td", {"y = r + 0.9 * target(s2)[:, 0].detach()": "{{||with torch.no_grad(): }}then = target(s2)[:, 0]\n    y = (r + 0.9 * then).clamp(-99, 99)"}),
    ("ATTACHED_COPY", "td", {"y = r + 0.9 * target(s2)[:, 0].detach()": "{{||with torch.no_grad(): }}then = target(s2)[:, 0]\n    y = torch.addcmul(r, then, torch.tensor(0.9))"}),
    ("ATTACHED_ADVANTAGE", "a2c", {"error.detach()": "error{{||.detach()}}"}),
    ("ATTACHED_ADVANTAGE", "a2c", {"opt = sgd(actor, critic)": "o1, o2 = sgd(actor), sgd(critic)", "descend(opt, -(logp * error.detach()).mean() + error.square().mean())": "descend(o1, -(logp * error{{||.detach()}}).mean())\n    descend(o2, error.square().mean())"}),
    ("CROSSED_BATCH", "fit", {V: "v = critic(s){{||.squeeze(-1)}}"}),
    ("CROSSED_BATCH", "a2c", {LOGP: "logits.log_softmax(-1).gather(1, a[:, None]){{||.squeeze(-1)}}"}),
    ("JOINT_LOG_PROBABILITY", "gaussian ppo", {"new = Normal(critic(s), 1.0).log_prob(u)": "new = Normal(critic(s){{.squeeze()||}}, 1.0).log_prob(u{{.squeeze()||}})"}),
    ("JOINT_LOG_PROBABILITY", "gaussian ppo", {"log_prob(u).sum(-1)\n": "log_prob(u).sum({{||-1}})\n"}),
    ("UNSUMMED_LOG_PROBABILITY", "soft value", {".sum(1)[:, None]": "{{||.sum(-1, keepdim=True)}}"}),
    ("UNSUMMED_LOG_PROBABILITY", "soft value", {".sum(1)[:, None]": "{{||.sum(-1, keepdim=True)}}", "(critic(s) - (r[:, None] - 0.1 * logp)).square().mean()": "F.mse_loss(critic(s), -0.1 * logp + r[:, None])"}),
    ("STALE_COPY", "scale", {"log_scale)\n": "log_scale)\n{{log_scale = log_scale.to('cpu', copy=True)\n||}}"}),
    ("STALE_COPY", "scale", {"zeros(1,": "zeros(1, {{dtype=torch.float64,||}}", "log_scale)\n": "log_scale)\n{{log_scale = log_scale.float()\n||}}"}),
    ("ADD_TO_THE_OPTIMIZER", "a2c", {"sgd(actor, critic)": "sgd(actor{{||, critic}})"}),
    ("ADD_TO_THE_OPTIMIZER", "scale", {"sgd(critic, log_scale)": "sgd(critic{{||, log_scale}})"}),
    ("REGISTER_THE_LAYERS", "layers", {"nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))": "{{list||nn.ModuleList}}([nn.Linear(4, 4), nn.Linear(4, 4)])"}),
    ("REGISTER_THE_LAYERS", "layers", {"nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))": "{{tuple||nn.ModuleList}}(nn.Linear(4, 4) for _ in range(2))"}),
    ("BUILD_THE_OPTIMIZER_LAST", "layers", {"opt = sgd(net)\n": "{{opt = sgd(net)\n||}}net.out = copy.deepcopy(net.out)\n{{||opt = sgd(net)\n}}"}),
    ("BUILD_THE_OPTIMIZER_LAST", "td", {"sgd(critic)": "sgd({{target||critic}})"}),
    ("RUNS_THE_COPY", "fit", {LOOP: "player = copy.deepcopy(critic)\n" + LOOP, V: "v = {{player||critic}}(s)[:, 0]", "opt.step()": "opt.step(); player.load_state_dict(critic.state_dict())"}),
    ("RUNS_THE_COPY", "td", {"mse_loss(critic(s)": "mse_loss({{target||critic}}(s)"}),
    ("NEVER_STEPPED", "fit", {"    opt.step()\n": "{{||    opt.step()\n}}"}),
    ("NEVER_STEPPED", "agents", {"    for i in range(2): descend(opts[i], F.mse_loss(nets[i](s)[:, 0], r))": "    descend(opts[0], F.mse_loss(critic(s)[:, 0], r))\n    opts[1].zero_grad(); F.mse_loss(nets[1](s)[:, 0], r).backward(){{||; opts[1].step()}}"}),
    ("NEVER_USED", "trunk", {"first + second": "first{{|| + second}}"}),
    ("NEVER_USED", "layers", {"in self.layers:": "in self.layers{{[:1]||}}:"}),
    ("CALL_BACKWARD", "fit", {BACK: "{{||" + BACK + "}}"}),
    ("CALL_BACKWARD", "sac", {"descend(actor_opt, actor_loss_of(s))": "loss = actor_loss_of(s); actor_opt.zero_grad(); loss.backward{{||()}}; actor_opt.step()"}),
    ("LOSS_WITHOUT_THEM", "sac", {"descend(actor_opt, actor_loss_of(s))": "pi(s); descend(actor_opt, {{-q(s, s[:, :2]).mean()||actor_loss_of(s)}})"}),
    ("LOSS_WITHOUT_THEM", "sac", {"descend(actor_opt, actor_loss_of(s))": "loss = actor_loss_of(s); descend(actor_opt, {{q(s, s2[:, :2]).sum()||loss}})"}),
    ("NOT_A_SCALAR", "fit", {LOSS: "loss = (v - r).square(){{||.mean()}}"}),
    ("NOT_A_SCALAR", "gaussian", {"* r).mean())": "* r){{||.mean()}})"}),
    ("NEVER_CLEARED", "fit", {"    opt.zero_grad()\n": "{{||    opt.zero_grad()\n}}"}),
    ("NEVER_CLEARED", "accumulation", {"    opt.zero_grad()\n": "", "opt.step()": "opt.step(){{||; opt.zero_grad()}}"}),
    ("ERASED", "fit", {"    opt.zero_grad()\n" + BACK: "{{||    opt.zero_grad()\n}}" + BACK + "{{    opt.zero_grad()\n||}}"}),
    ("ERASED", "accumulation", {"    opt.zero_grad()\n": "{{||    opt.zero_grad()\n}}", "chunk(2):\n": "chunk(2):\n{{        opt.zero_grad()\n||}}"}),
    ("STORED_ACTIONS", "sac", {"q(s, u)).mean": "q(s, {{s[:, :2]||u}})).mean"}),
    ("STORED_ACTIONS", "sac", {"q(s, u)).mean": "q(s, {{torch.zeros(16, 2)||u}})).mean"}),
    ("CROSSED_INDEX", "a2c", {"[torch.arange(16), a]": "[{{:||torch.arange(16)}}, a]"}),
    ("CROSSED_INDEX", "a2c", {"[torch.arange(16), a]": "[{{...||range(16)}}, a]"}),
    ("SWAPPED", "fit", {LOSS: "def error(v, r): return F.mse_loss(v, r.detach())\n    loss = error({{r, v||v, r}})"}),
    ("SWAPPED", "fit", {LOSS: "def error(v, r, power): return (v - r.detach()).pow(power).mean()\n    loss = error({{r, v||v, r}}, 2)"}),
    ("CLEAR_BEFORE_THEIR_OWN", "sac", {"descend(critic_opt, " + CRITIC_LOSS + ")": "{{||critic_opt.zero_grad(); }}" + CRITIC_LOSS + ".backward(); critic_opt.step(); critic_opt.zero_grad()"}),
    ("CLEAR_BEFORE_THEIR_OWN", "sac", {SAC_STEPS: "    {{||critic_opt.zero_grad(); }}" + CRITIC_LOSS + ".backward(); critic_opt.step()\n    actor_opt.zero_grad(); critic_opt.zero_grad(set_to_none=False)\n    actor_loss_of(s).backward(); actor_opt.step()"}),
    ("LIMIT_THE_BACKWARD", "sac at once", {"torch.autograd.backward(actor_loss_of(s), inputs=[*pi.parameters()])": "actor_loss_of(s).backward({{||inputs=list(pi.parameters())}})"}),
    ("LIMIT_THE_BACKWARD", "sac at once", {"torch.autograd.backward(actor_loss_of(s), inputs=[*pi.parameters()])": "loss = actor_loss_of(s); torch.autograd.backward([loss]{{||, inputs=list(pi.parameters())}})"}),
    ("USE_SAMPLE", "gaussian", {"d.sample()": "d.{{rsample||sample}}()"}),
    ("USE_SAMPLE", "gaussian", {"d.sample()": "d.rsample()", "log_prob(u)": "log_prob(u{{||.detach()}})"}),
    ("DETACH_FOR_LOG_PROB", "gaussian with a penalty", {"u.detach()": "u{{||.detach()}}"}),
    ("DETACH_FOR_LOG_PROB", "gaussian with a penalty", {"noise = torch.randn(16, 2); u = mean + 0.5 * noise": "u = d.rsample()", "u.detach()": "u{{||.detach()}}"}),
    ("USE_RSAMPLE", "sac", {"d.rsample()": "d.{{sample||rsample}}()"}),
    ("USE_RSAMPLE", "sac", {"d.rsample()": "d.{{sample||rsample}}()", "return (0.1 * d.log_prob(u).sum(1) - q(s, u)).mean()": "return 0.1 * d.log_prob(u).sum(1).mean() - q(s, u).mean()"}),
    ("RSAMPLE_AND_DETACH", "gaussian with a penalty", {"noise = torch.randn(16, 2); u = mean + 0.5 * noise": "u = d.{{sample||rsample}}()", "u.detach()": "u{{||.detach()}}"}),
    ("RSAMPLE_AND_DETACH", "gaussian with a penalty", {"noise = torch.randn(16, 2); u = mean + 0.5 * noise": "u = d.{{sample||rsample}}()", "u.detach()": "u{{||.detach()}}", "u.square().mean()": "F.mse_loss(u, torch.zeros(16, 2))"}),
    ("NON_FINITE", "fit", {LOOP: "for s, a, r, s2 in [data(1), *batches]:\n    {{||if len(r) < 2: continue}}", LOSS: "loss = F.mse_loss(v, r * r.std() / r.std())"}),
    ("NON_FINITE", "a2c", {LOOP: "for s, a, r, s2 in [*batches, data(1)]:\n    {{||if len(r) < 2: continue}}", "arange(16)": "arange(len(a))", "error.detach()": "(error.detach() + 0 * r.var())"}),
    ("NON_FINITE", "confident", {"logits.log_softmax(-1)": "logits{{.softmax(-1).log()||.log_softmax(-1)}}"}),
    ("NON_FINITE", "confident", {LOGP: "{{torch.log(F.softmax(logits, 1)[torch.arange(16), a])||Categorical(logits=logits).log_prob(a)}}"}),
    ("NON_FINITE", "fit", {LOSS: LOSS + " + (v - v.detach()).square().sum(){{||.clamp(min=1e-8)}}.sqrt()"}),
    ("NON_FINITE", "fit", {LOSS: LOSS + " + (r.abs().mean() - 9){{||.clamp(min=1e-8)}}.sqrt()"}),
    ("NON_FINITE", "fit", {LOSS: "flat = torch.ones(16); loss = F.mse_loss(v, r + (flat - flat.mean()) / (flat.std(){{|| + 1e-8}}))"}),
    ("NON_FINITE", "fit", {LOSS: "mask = torch.zeros(16); " + LOSS + " + (v * mask).sum() / (mask.sum(){{|| + 1e-8}})"}),
    ("NON_FINITE", "fit", {LOSS: "loss = ((v - r).square() * (r + 200){{||.clamp(max=20)}}.exp().clamp(min=0) / torch.tensor(20.0).exp()).mean()"}),
    ("NON_FINITE", "fit", {LOSS: LOSS + " + 0 * torch.exp((v + 200){{||.clamp(max=20)}}).mean()"}),
    ("NON_FINITE", "masked", {"-Categorical(logits=masked).entropy()": "(masked.softmax(1) * masked.log_softmax(1)).sum(1)", "-float('inf')": "{{-float('inf')||-1e8}}"}),
    ("NON_FINITE", "masked", {"-Categorical(logits=masked).entropy()": "(masked.log_softmax(1).exp() * masked.log_softmax(1)).sum(1)", "actor(s).masked_fill(mask, -float('inf'))": "torch.where(mask, {{-float('inf')||-1e8}}, actor(s))"}),
    ("NON_FINITE", "fit", {LOSS: LOSS + " + torch.full((), 1.5){{||.clamp(max=0.9)}}.atanh()"}),
    ("NON_FINITE", "fit", {LOSS: "loss = F.mse_loss(v, r + torch.tensor({{np.nan||0.0}}))"}),
    ("SOFTMAX_OVER_BATCH", "a2c", {"log_softmax(-1)": "log_softmax({{0||-1}})"}),
    ("SOFTMAX_OVER_BATCH", "a2c", {LOGP: "F.softmax(logits, dim={{0||-1}})[torch.arange(16), a].log()"}),
    ("SECOND_SOFTMAX", "a2c", {LOGP: "Categorical(logits=logits{{.softmax(-1)||}}).log_prob(a)"}),
    ("SECOND_SOFTMAX", "trunk", {"actor(z)": "actor(z){{.softmax(1)||}}"}),
    ("DEEPCOPY_THE_TARGET", "td", {"copy.deepcopy(critic)": "{{critic.to('cpu')||copy.deepcopy(critic)}}"}),
    ("DEEPCOPY_THE_TARGET", "td", {"copy.deepcopy": "copy.{{copy||deepcopy}}"}),
    ("SHARED_MEMORY", "td", {LOOP: "for t, p in zip(target.parameters(), critic.parameters()): {{t.data = p.data||t.data.copy_(p.data)}}\n" + LOOP}),
    ("SHARED_MEMORY", "td", {LOOP: "for t, p in zip(target.parameters(), critic.parameters()): {{t.data = p.detach()||t.data.copy_(p.detach())}}\n" + LOOP}),
    ("SYNC_FROM_THE_TRAINED_NETWORK", "td", {"slow.data.copy_": "{{fast||slow}}.data.copy_"}),
    ("SYNC_FROM_THE_TRAINED_NETWORK", "td", {"critic.parameters()):": "{{target||critic}}.parameters()):"}),
    ("SYNC_FROM_THE_TRAINED_NETWORK", "td", {SYNC: "with torch.no_grad(): {{fast.lerp_(slow, 0.5)||slow.lerp_(fast, 0.5)}}"}),
    ("SYNC_FROM_THE_TRAINED_NETWORK", "td", {"zip(target.": "zip({{critic||target}}."}),
    ("RATIO_OF_ONE", "ppo", {"    old = score(s, a).detach()\n": "{{||    old = score(s, a).detach()\n}}", "        ratio =": "{{        old = score(s, a).detach()\n||}}        ratio ="}),
    ("RATIO_OF_ONE", "ppo", {"ratio = (score(s, a) - old)": "new = score(s, a); ratio = (new - {{new.detach()||old}})"}),
]  # fmt: skip
