import sys

import gymnasium
import torch
from tianshou.algorithm import DQN, PPO, SAC
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.modelfree.reinforce import DiscreteActorPolicy
from tianshou.algorithm.modelfree.sac import SACPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory as Adam
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams, OnPolicyTrainerParams
from tianshou.utils.net import continuous, discrete
from tianshou.utils.net.common import Net

torch.manual_seed(0)
name = sys.argv[1]
task = "Pendulum-v1" if name == "sac" else "CartPole-v1"
space = gymnasium.make(task).action_space
if name == "dqn":
    policy = DiscreteQLearningPolicy(
        model=Net(state_shape=4, action_shape=2, hidden_sizes=[16]), action_space=space
    )
    algorithm = DQN(policy=policy, optim=Adam(), n_step_return_horizon=3, target_update_freq=4)
elif name == "ppo":
    trunk = Net(state_shape=4, hidden_sizes=[16])
    actor = discrete.DiscreteActor(preprocess_net=trunk, action_shape=2, softmax_output=False)
    critic = discrete.DiscreteCritic(preprocess_net=trunk)
    algorithm = PPO(
        policy=DiscreteActorPolicy(actor=actor, action_space=space), critic=critic, optim=Adam()
    )
else:
    trunk = Net(state_shape=3, hidden_sizes=[16])
    actor = continuous.ContinuousActorProbabilistic(
        preprocess_net=trunk, action_shape=1, unbounded=True
    )
    critic = continuous.ContinuousCritic(
        preprocess_net=Net(state_shape=3, action_shape=1, hidden_sizes=[16], concat=True)
    )
    algorithm = SAC(
        policy=SACPolicy(actor=actor, action_space=space),
        policy_optim=Adam(),
        critic=critic,
        critic_optim=Adam(),
    )

envs = DummyVectorEnv([lambda: gymnasium.make(task)] * 2)
envs.seed(0)
collector = Collector(algorithm, envs, VectorReplayBuffer(1000, 2))
settings = {
    "training_collector": collector,
    "max_epochs": 1,
    "epoch_num_steps": 128,
    "batch_size": 16,
}
settings |= {"collection_step_num_env_steps": 32, "test_in_training": False, "show_progress": False}
if name == "ppo":
    algorithm.run_training(OnPolicyTrainerParams(**settings, update_step_num_repetitions=2))
else:
    algorithm.run_training(
        OffPolicyTrainerParams(**settings, update_step_num_gradient_steps_per_sample=0.125)
    )
