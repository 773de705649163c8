"""The four tasks, as tables that the one simulator follows."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from btdqn.settings import Settings

FLAT = 0  # the first holding of every task
KEEP = -1  # a move that leaves the holding as it is
REWARDS = ("log_return", "pnl", "price_change")


class Rules(NamedTuple):
    """A task with its costs and limits, in the form that compiled code takes. A limit of 0 is off."""

    weights: np.ndarray  # (holdings, assets): signed share of the equity in each asset
    turnover: np.ndarray  # (holdings, holdings): share of the equity traded between two holdings
    moves: np.ndarray  # (actions, 1): the holding that an action leads to; portfolio: (actions, assets) of -1, 0, 1
    piecemeal: bool  # actions buy and sell each asset, rather than choose a holding
    fallback: int  # the holding of an agent without evidence
    fee: float
    slippage: float
    interest: float
    toll: float  # what the agent believes that trading costs, per unit of turnover
    headroom: float
    patient_headroom: float  # of the first try at a position that is to be held for good
    lot: float
    max_position: float
    max_hold: float
    stop_loss: float
    max_drawdown: float
    reward: int  # index into REWARDS

    @property
    def slots(self) -> int:
        """How many places money can be in: the holdings, or for a portfolio cash and each asset."""
        return self.weights.shape[1] + 1 if self.piecemeal else len(self.weights)

    @property
    def terms(self) -> int:
        """Numbers that describe the money in a slot: its share, and how near it is to each limit that is on."""
        return 1 + bool(self.max_hold) + bool(self.stop_loss) + bool(self.max_drawdown)


class Task(NamedTuple):
    weights: np.ndarray
    actions: dict[str, Sequence[int]]  # name: row of Rules.moves
    fallback: int


def _idle(settings: Settings) -> dict[str, Sequence[int]]:
    return {} if settings.idle == "never" else {settings.idle: [FLAT if settings.idle == "flat" else KEEP]}


def single(settings: Settings, assets: Sequence[str], hedge: float) -> Task:
    actions = _idle(settings) | {"long": [1]} | ({"short": [2]} if settings.short else {})
    return Task(np.array([[0.0], [1.0], [-1.0]]), actions, fallback=1)


def pairs(settings: Settings, assets: Sequence[str], hedge: float) -> Task:
    legs = np.array([1.0, -hedge]) / (1 + hedge)
    actions = _idle(settings) | {"long spread": [1], "short spread": [2]}
    return Task(np.array([np.zeros(2), legs, -legs]), actions, fallback=FLAT)


def rotation(settings: Settings, assets: Sequence[str], hedge: float) -> Task:
    count = len(assets)
    actions: dict[str, Sequence[int]] = {"cash": [FLAT]} | {f"hold {name}": [1 + i] for i, name in enumerate(assets)}
    if settings.equal_weight:
        actions["equal weights"] = [count + 1]
    return Task(np.vstack([np.zeros(count), np.eye(count), np.full(count, 1 / count)]), actions, fallback=count + 1)


def portfolio(settings: Settings, assets: Sequence[str], hedge: float) -> Task:
    verbs, count = {0: "keep", 1: "buy", -1: "sell"}, len(assets)
    actions: dict[str, Sequence[int]] = {
        ", ".join(f"{verbs[move]} {name}" for move, name in zip(moves, assets, strict=True)): moves
        for moves in itertools.product(verbs, repeat=count)
    }
    return Task(np.array([np.zeros(count), np.full(count, 1 / count)]), actions, fallback=1)


# name: (its tables, fewest assets, most assets)
TASKS: dict[str, tuple[Callable[[Settings, Sequence[str], float], Task], int, int]] = {
    "single": (single, 1, 1),
    "pairs": (pairs, 2, 2),
    "rotation": (rotation, 2, 50),
    "portfolio": (portfolio, 1, 5),
}


def make_task(settings: Settings, assets: Sequence[str], hedge: float = 1.0) -> Task:
    return TASKS[str(settings.task)][0](settings, assets, hedge)


def make_rules(settings: Settings, task: Task, gap: float, fee: float, slippage: float) -> Rules:
    """The rules of a run that pays `fee` and `slippage`, for an agent that holds back `gap` for the open."""
    piecemeal = settings.task == "portfolio"
    size = min(1.0, settings.max_position * task.weights.shape[1]) if piecemeal else settings.max_position
    weights = task.weights * size
    # A switch pays twice, and may close a position that has grown; without this a dearer broker refuses every order.
    costs = 2.5 * (max(fee, settings.fee) + max(slippage, settings.slippage))
    return Rules(
        weights=weights,
        turnover=np.abs(weights[:, None] - weights).sum(2),
        moves=np.array(list(task.actions.values()), dtype=np.int64),
        piecemeal=piecemeal,
        fallback=task.fallback,
        fee=float(fee),
        slippage=float(slippage),
        interest=settings.interest,
        toll=training_fee(settings) + settings.slippage,
        headroom=min(0.9, gap + costs),
        patient_headroom=min(0.9, costs + (gap / 4 if settings.headroom is None else gap)),
        lot=settings.lot,
        max_position=settings.max_position,
        max_hold=float(settings.max_hold or 0),
        stop_loss=settings.stop_loss or 0.0,
        max_drawdown=settings.max_drawdown or 0.0,
        reward=REWARDS.index(settings.reward),
    )


def training_fee(settings: Settings) -> float:
    return settings.fee if settings.train_fee is None else settings.train_fee
