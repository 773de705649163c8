"""Each task's actions, and the traits by which other code knows it."""

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from btdqn.rl_core.trading.rules import BUY_SELL, FLAT, HOLDINGS, KEEP, REWARDS, Rules
from btdqn.settings import Settings

if TYPE_CHECKING:  # reports read the traits, and must not wait for Numba
    from btdqn.rl_core.market.preprocessing import Preprocessing

Moves = dict[str, Sequence[int]]  # an action's name: its row of Rules.moves


class ActionSpace(NamedTuple):
    weights: np.ndarray
    actions: Moves
    fallback: int
    slots: int
    legs: int
    sizing: int = HOLDINGS


class Task(NamedTuple):
    action_space: Callable[[Settings, Sequence[str], float], ActionSpace]  # of the settings, assets and hedge ratio
    fewest: int  # assets
    most: int
    spread: bool = False  # its assets are the legs of one spread: seen together, shorted, and judged against cash too
    by_asset: bool = False  # each asset has a slot, which the network values from that asset's inputs
    features: tuple[str, ...] = ("trend",)


def _idle(settings: Settings) -> Moves:
    return {} if settings.idle == "never" else {settings.idle: [FLAT if settings.idle == "flat" else KEEP]}


def single(settings: Settings, assets: Sequence[str], hedge: float) -> ActionSpace:
    actions = _idle(settings) | {"long": [1]} | ({"short": [2]} if settings.short else {})
    return ActionSpace(np.array([[0.0], [1.0], [-1.0]]) * settings.max_position, actions, fallback=1, slots=3, legs=1)


def pairs(settings: Settings, assets: Sequence[str], hedge: float) -> ActionSpace:
    spread = np.array([1.0, -hedge]) / (1 + hedge) * settings.max_position
    actions = _idle(settings) | {"long spread": [1], "short spread": [2]}
    return ActionSpace(np.array([np.zeros(2), spread, -spread]), actions, fallback=FLAT, slots=3, legs=2)


def rotation(settings: Settings, assets: Sequence[str], hedge: float) -> ActionSpace:
    count = len(assets)
    actions: Moves = {"cash": [FLAT]} | {f"hold {name}": [1 + i] for i, name in enumerate(assets)}
    if settings.equal_weight:
        actions["equal weights"] = [count + 1]
    weights = np.vstack([np.zeros(count), np.eye(count), np.full(count, 1 / count)]) * settings.max_position
    return ActionSpace(weights, actions, fallback=count + 1, slots=count + 2, legs=count)


def portfolio(settings: Settings, assets: Sequence[str], hedge: float) -> ActionSpace:
    verbs, count = {0: "keep", 1: "buy", -1: "sell"}, len(assets)
    actions: Moves = {
        ", ".join(f"{verbs[move]} {name}" for move, name in zip(moves, assets, strict=True)): moves
        for moves in itertools.product(verbs, repeat=count)
    }
    weights = np.vstack([np.zeros(count), np.eye(count), np.full(count, min(1 / count, settings.max_position))])
    return ActionSpace(weights, actions, fallback=count + 1, slots=count + 1, legs=1, sizing=BUY_SELL)


TASKS = {
    "single": Task(single, 1, 1),
    "pairs": Task(pairs, 2, 2, spread=True, features=("trend", "level")),
    "rotation": Task(rotation, 2, 50, by_asset=True),
    "portfolio": Task(portfolio, 1, 5, by_asset=True),
}


def default_task(assets: int) -> str:
    return "single" if assets == 1 else "rotation"


def task_of(settings: Settings) -> Task:
    return TASKS[str(settings.task)]


def make_rules(settings: Settings, space: ActionSpace, fit: "Preprocessing", fee: float, slippage: float) -> Rules:
    """The rules of a run that pays `fee` and `slippage`, for an agent that was fitted as `fit` says."""
    # A switch pays twice, and may close a position that has grown; without this a dearer broker refuses every order.
    costs = 2.5 * (max(fee, settings.fee) + max(slippage, fit.slippage))
    return Rules(
        sizing=space.sizing,
        weights=space.weights,
        turnover=np.abs(space.weights[:, None] - space.weights).sum(2),
        moves=np.array(list(space.actions.values()), dtype=np.int64),
        slots=space.slots,
        legs=space.legs,
        fallback=space.fallback,
        fee=float(fee),
        slippage=float(slippage),
        interest=settings.interest,
        cost_rate=training_fee(settings) + fit.slippage,
        headroom=min(0.9, fit.gap + costs),
        patient_headroom=min(0.9, costs + fit.gap / (4 if settings.headroom is None else 1)),
        lot=settings.lot,
        max_position=settings.max_position,
        max_hold=float(settings.max_hold or 0),
        stop_loss=settings.stop_loss or 0.0,
        max_drawdown=settings.max_drawdown or 0.0,
        reward=REWARDS.index(settings.reward),
    )


def choosing_among(weights: np.ndarray, rules: Rules) -> Rules:
    """The same costs and headroom, for a rule without limits whose actions are the rows of `weights`."""
    unlimited = rules._replace(max_hold=0.0, stop_loss=0.0, max_drawdown=0.0, fallback=len(weights) - 1)
    return unlimited._replace(sizing=HOLDINGS, weights=weights, moves=np.arange(len(weights))[:, None])


def training_fee(settings: Settings) -> float:
    return settings.fee if settings.train_fee is None else settings.train_fee
