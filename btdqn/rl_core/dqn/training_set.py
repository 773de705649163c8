"""The bars that an ensemble learns from, and is then tested on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from btdqn.rl_core.execution.simulator import RUIN, Simulator
from btdqn.rl_core.market.inputs import Inputs
from btdqn.rl_core.market.panel import OPEN

SEGMENT = 1000  # bars traded with one account in a test
MOST_SEGMENTS = 200


@dataclass(frozen=True)
class TrainingSet:
    simulator: Simulator
    inputs: Inputs
    paths: np.ndarray  # (paths, 2): the first row at which each can act, and the row after its last
    mask: np.ndarray  # (bars, members): who may learn from a bar
    out_of_fold: np.ndarray  # (bars, members): who is judged on it
    unit: np.ndarray  # (bars,): the size of a typical log return around each bar
    half_life: float  # bars

    @cached_property
    def segments(self) -> np.ndarray:
        """(segments, bars): rows that cover the paths, or are spread evenly over them if they are very long."""
        steps = int(self.paths[0, 1] - self.paths[0, 0])
        pieces = -(-steps // SEGMENT)
        starts = (self.paths[:, :1] + steps // pieces * np.arange(pieces)).ravel()
        return starts[:: -(-len(starts) // MOST_SEGMENTS), None] + np.arange(steps // pieces)

    @cached_property
    def recency(self) -> np.ndarray:
        """(rows of the segments,): how much each counts."""
        rows = self.segments.ravel()
        return 0.5 ** ((rows[-1] - rows) / self.half_life)

    @property
    def slot_weights(self) -> np.ndarray:
        """(slots, assets)"""
        return self.simulator.rules.weights[: self.simulator.rules.slots]

    def returns_of(self, weights: np.ndarray) -> np.ndarray:
        """(rows of the segments, holdings): log returns in units, from the open that fills a decision to the next."""
        opens, rows = self.simulator.prices.bars[:, OPEN], self.segments.ravel()
        moves = (opens[rows + 2] / opens[rows + 1] - 1) @ weights.T
        return np.log(np.maximum(1 + moves, RUIN)) / self.unit[rows, None]

    @cached_property
    def returns(self) -> np.ndarray:
        """Of the money in each slot."""
        return self.returns_of(self.slot_weights)

    @cached_property
    def drifts(self) -> np.ndarray:
        """(members, slots): the mean of `returns` over the bars that each member learns from."""
        own = self.mask[self.segments.ravel()].T.astype(float)
        return own @ self.returns / np.maximum(own.sum(axis=1, keepdims=True), 1)
