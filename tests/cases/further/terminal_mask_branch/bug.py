import random

import gymnasium as gym
import torch
import torch.nn as nn
import torch.nn.functional as F

random.seed(26)
torch.manual_seed(26)
env = gym.make("FrozenLake-v1", desc=["SFH", "FFF", "HFG"], is_slippery=False)
env = gym.wrappers.FlattenObservation(env)
brain = nn.Sequential(nn.Linear(9, 16), nn.Tanh(), nn.Linear(16, 4))
optimizer = torch.optim.SGD(brain.parameters(), lr=0.1)


def q_values(board):
    return brain.forward(torch.tensor(board, dtype=torch.float32))


def learn(board, move, reward, next_board, game_over):
    prediction = q_values(board)
    wanted = prediction.detach().clone()
    wanted[move] = reward
    if game_over:
        wanted[move] += 0.9 * q_values(next_board).max().item()
    optimizer.zero_grad()
    F.mse_loss(prediction, wanted).backward()
    optimizer.step()


board, _ = env.reset(seed=26)
wins = 0

for turn in range(200):
    move = random.randrange(4) if random.random() < 0.6 else q_values(board).argmax().item()
    next_board, reward, terminated, truncated, _ = env.step(move)
    learn(board, move, reward, next_board, terminated)
    wins += reward
    board = env.reset()[0] if terminated or truncated else next_board

print("wins", wins)
