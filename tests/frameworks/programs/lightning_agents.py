import copy
import sys

import lightning
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class DQN(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.online = nn.Sequential(nn.Linear(4, 16), nn.ReLU(), nn.Linear(16, 2))
        self.target = copy.deepcopy(self.online)

    def training_step(self, batch, index):
        obs, action, reward, next_obs = batch
        with torch.no_grad():
            target = reward + 0.9 * self.target(next_obs).amax(1)
        q = self.online(obs).gather(1, action[:, None])
        loss = F.mse_loss(q if "bug" in sys.argv else q.squeeze(1), target)
        self.log("loss", loss)
        return loss

    def on_train_batch_end(self, *_):
        self.target.load_state_dict(self.online.state_dict())

    def configure_optimizers(self):
        return torch.optim.Adam(self.online.parameters())


class ActorCritic(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = nn.Linear(4, 2), nn.Linear(4, 1)
        self.automatic_optimization = False

    def training_step(self, batch, index):
        obs, action, reward, _ = batch
        error = reward - self.critic(obs).squeeze(1)
        log_prob = torch.distributions.Categorical(logits=self.actor(obs)).log_prob(action)
        for optimizer, loss in zip(self.optimizers(), (-log_prob * error.detach(), error.square())):
            optimizer.zero_grad()
            self.manual_backward(loss.mean())
            optimizer.step()

    def configure_optimizers(self):
        return [torch.optim.Adam(network.parameters()) for network in (self.actor, self.critic)]


lightning.seed_everything(0)
rows = TensorDataset(
    torch.randn(96, 4), torch.randint(2, (96,)), torch.randn(96), torch.randn(96, 4)
)
manual = "manual" in sys.argv
lightning.Trainer(
    max_epochs=2,
    accelerator="cpu",
    enable_progress_bar=False,
    accumulate_grad_batches=1 if manual else 2,
).fit(ActorCritic() if manual else DQN(), DataLoader(rows, batch_size=8))
