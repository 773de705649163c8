"""Learning from a whole universe at once. A step is a (bar, asset), and its actions are to hold the asset or not.

With D the value of holding less that of not holding, z the asset's next return and c the cost of switching, the
update comes to D(s) <- z + gamma * clip(D(s'), -c, c).
"""

import numpy as np
import torch

from btdqn.rl_core.dqn.learner import Batch
from btdqn.rl_core.dqn.network import Network, State
from btdqn.rl_core.market.cross_section import CrossSection, against_others
from btdqn.rl_core.market.panel import CLOSE, OPEN, Panel

CLIP = 5.0  # standard deviations of a return
PRIOR_ASSETS = 10  # the window's deviation counts as that many assets in a bar's, which a few assets cannot show
# In standard deviations. The sizing charges the real costs. Under a lower one, D forgets the signals that last.
SWITCHING_COST = 0.5


def next_returns(prices: Panel, inputs: CrossSection, price_limit: float | None) -> tuple[np.ndarray, np.ndarray]:
    """From the open that fills a decision to the next, against the others, in standard deviations; and where known.

    Both are (bars, assets) of the `inputs`. The `prices` begin with the first of those bars.
    """
    scored, opens, bars = inputs.scored, prices.bars[:, OPEN], max(len(prices) - 2, 0)
    known, returns = np.zeros(scored.shape, bool), np.zeros(scored.shape)
    gaps = np.abs(opens[1:-1] / prices.bars[:-2, CLOSE] - 1)
    known[:bars] = scored[:bars] & prices.tradable[1:-1] & (gaps < (price_limit or np.inf))
    returns[:bars] = opens[2:] / opens[1:-1] - 1
    returns = against_others(returns, known) * known
    variance = (returns**2).sum(axis=1, keepdims=True) + PRIOR_ASSETS * inputs.unit**2
    returns /= np.sqrt(variance / (known.sum(axis=1, keepdims=True) + PRIOR_ASSETS))
    return returns.clip(-CLIP, CLIP), known


class PooledReplay:
    """Every step of the training bars. Orders do not move prices, so none has to be explored first."""

    def __init__(self, inputs: CrossSection, mask: np.ndarray, price_limit: float | None) -> None:
        """`mask` (bars, members) says who may learn from a bar."""
        scored, first = inputs.scored, inputs.first
        self.returns, known = next_returns(inputs.prices[first:], inputs, price_limit)
        numbers = np.full((len(scored) + 1, scored.shape[1]), -1)
        numbers[:-1][scored] = np.arange(len(inputs.rows))
        self.inputs, self.rewards, self.following = inputs, self.returns[scored], numbers[1:][scored]
        self.steps, self.bars, self.mask = np.flatnonzero(known[scored]), np.nonzero(scored)[0], mask[first:]

    def batch(self, network: Network, steps: np.ndarray, gamma: float) -> Batch:
        tensor, count, following = network.tensor, len(steps), self.following[steps]
        # By the slot that is held and the action: the slots' shares, and minus the cost.
        afterstates = tensor(np.array([[[1, 0, 0], [0, 1, -1]], [[1, 0, -1], [0, 1, 0]]]) * [1, 1, SWITCHING_COST])
        ones = afterstates.new_ones(1, count)

        def state(rows: np.ndarray, held: torch.Tensor) -> State:
            shown = tensor(self.inputs.rows.take(rows, axis=0)).permute(1, 2, 0)[None].contiguous()
            return State(shown, ones, held.expand(count, -1, -1, -1))

        return Batch(
            state=state(steps, afterstates[:1]),  # which slot is held cancels in the error
            actions=torch.arange(2, device=ones.device).view(1, 2, 1),
            rewards=tensor(np.c_[np.zeros(count), self.rewards[steps] - SWITCHING_COST][..., None]),
            discounts=tensor(gamma * (following >= 0)[:, None, None]),
            next_state=state(following, afterstates),
            scale=ones.view(-1, 1, 1),
            mask=tensor(self.mask[self.bars[steps], None]),
        )
