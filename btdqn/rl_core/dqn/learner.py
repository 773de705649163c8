"""The Q-learning update."""

import copy
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, optim
from torch.nn import functional

from btdqn.rl_core.dqn.network import Network, State
from btdqn.settings import Settings

LOSSES: dict[str, Any] = {"mse": functional.mse_loss, "huber": functional.huber_loss}
OPTIMIZERS: dict[str, Any] = {
    "adamw": partial(optim.AdamW, fused=True),
    "adam": partial(optim.Adam, fused=True),
    "rmsprop": optim.RMSprop,
    "sgd": partial(optim.SGD, momentum=0.9),
}


class Batch(NamedTuple):
    """Transitions. Each state has several branches, one for each action that was played out from it."""

    state: State  # one account for each bar
    actions: Tensor  # (batch, branches, 1)
    rewards: Tensor  # (batch, branches, members or 1)
    discounts: Tensor  # (batch, branches, 1): gamma ** steps, or 0 where the episode is over
    next_state: State  # one account for each branch
    scale: Tensor  # (batch, 1, 1): turns Q-values into units of a typical reward
    mask: Tensor  # (batch, 1, members): 1 where a member may learn from the bar


class Learner:
    def __init__(self, network: Network, settings: Settings, rate: float) -> None:
        """`rate` is the learning rate at the start."""
        self.network = network
        # Moving the copy lays a recurrent layer's weights out in one piece again, as cuDNN wants them.
        self.target = copy.deepcopy(network).to(network.gpu).eval().requires_grad_(False)
        self.optimizer = OPTIMIZERS[settings.optimizer](network.parameters(), rate, weight_decay=settings.weight_decay)
        self.settings = settings
        self.rate = rate
        self.updates = 0

    def q_and_target(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Q(s, a) and r + gamma * Q_target(s', argmax Q(s', .)), each (batch, branches, members) and scaled."""
        with torch.no_grad():
            next_q = self.target(batch.next_state)
            best = (self.network(batch.next_state) if self.settings.double else next_q).max(2, keepdim=True).indices
            target = batch.rewards + batch.discounts * next_q.gather(2, best).squeeze(2)
        # Only in this mode does dropout act, and does cuDNN allow a backward pass through a recurrent layer.
        q = self.network.train()(batch.state).squeeze(1).take_along_dim(batch.actions, 1)
        self.network.eval()
        return q * batch.scale, target * batch.scale

    def update(self, batch: Batch, importance: Tensor, progress: float) -> tuple[float, Tensor]:
        """One gradient step, `progress` of the way through training. Returns the loss and the TD errors."""
        q, target = self.q_and_target(batch)
        loss = (LOSSES[self.settings.loss](q, target, reduction="none") * (batch.mask * importance)).mean()

        self.optimizer.param_groups[0]["lr"] = self.rate * (1 - progress if self.settings.anneal else 1)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

        self.updates += 1
        if self.updates % self.settings.target_sync == 0:
            self.target.load_state_dict(self.network.state_dict())
        return loss.item(), q.detach() - target
