import sys

import torch
from tensordict.nn import NormalParamExtractor, TensorDictModule
from torch import nn
from torchrl.envs import GymEnv
from torchrl.modules import MLP, ProbabilisticActor, QValueActor, TanhNormal, ValueOperator
from torchrl.objectives import ClipPPOLoss, DQNLoss, SACLoss, SoftUpdate
from torchrl.objectives.value import GAE

torch.manual_seed(0)
algorithm = sys.argv[1]
env = GymEnv("CartPole-v1" if algorithm == "dqn" else "Pendulum-v1")
env.set_seed(0)
if algorithm == "dqn":
    policy = QValueActor(MLP(4, 2, num_cells=[16]), in_keys=["observation"], spec=env.action_spec)
    losses = DQNLoss(policy, action_space=env.action_spec, delay_value=True)
else:
    network = nn.Sequential(MLP(3, 2, num_cells=[16]), NormalParamExtractor())
    policy = ProbabilisticActor(
        TensorDictModule(network, ["observation"], ["loc", "scale"]), ["loc", "scale"],
        spec=env.action_spec, distribution_class=TanhNormal, return_log_prob=True,
    )  # fmt: skip
    if algorithm == "ppo":
        critic = ValueOperator(MLP(3, 1, num_cells=[16]), ["observation"])
        losses = ClipPPOLoss(policy, critic)
    else:
        losses = SACLoss(
            policy, ValueOperator(MLP(4, 1, num_cells=[16]), ["observation", "action"])
        )
optimizer = torch.optim.Adam(losses.parameters())
updater = None if algorithm == "ppo" else SoftUpdate(losses, tau=0.05)

for _ in range(3):
    with torch.no_grad():
        batch = env.rollout(24, policy, break_when_any_done=False)
        if algorithm == "ppo":
            GAE(gamma=0.99, lmbda=0.95, value_network=critic)(batch)
    for _ in range(3):
        loss = sum(
            value for name, value in losses(batch.clone()).items() if name.startswith("loss")
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if updater:
            updater.step()
