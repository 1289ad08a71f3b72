import gymnasium as gym
import torch
import torch.nn as nn

WORKERS = 3
torch.manual_seed(114)
envs = [gym.make("CartPole-v1") for _ in range(WORKERS)]
body = nn.Sequential(nn.Linear(4, 32), nn.Tanh())
pi_head, v_head = nn.Linear(32, 2), nn.Linear(32, 1)
opt = torch.optim.Adam(nn.ModuleList([body, pi_head, v_head]).parameters(), lr=3e-3)

for update in range(14):
    live = {w: env.reset(seed=update * WORKERS + w)[0] for w, env in enumerate(envs)}
    records = []
    while live:
        for w in list(live):
            hidden = body(torch.tensor(live[w]))
            pi = torch.distributions.Categorical(logits=pi_head(hidden))
            a = pi.sample()
            live[w], r, terminated, truncated, _ = envs[w].step(int(a))
            tail = None
            if terminated or truncated:
                last = torch.tensor(live.pop(w))
                tail = 0.0 if terminated else v_head(body(last)).item()
            records.append((w, pi.log_prob(a), v_head(hidden)[0], r, tail))

    records.sort(key=lambda record: record[0])
    returns, running = [], 0.0
    for _, _, _, r, tail in reversed(records):
        running = r + 0.98 * (running if tail is None else tail)
        returns.insert(0, running)
    log_pi = torch.stack([record[1] for record in records])
    values = torch.stack([record[2] for record in records])
    advantage = torch.tensor(returns) - values
    loss = (0.25 * advantage ** 2 - log_pi * advantage.detach()).mean()
    opt.zero_grad()
    loss.backward()
    opt.step()
    print(update, len(records) / WORKERS)
