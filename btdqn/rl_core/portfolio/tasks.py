"""Each task's actions, and the traits by which other code knows it."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from btdqn.settings import Settings

HOLDINGS, BUY_SELL, ALLOCATION = range(3)  # how a task sizes its target: each has a module of that name
FLAT = 0  # the first holding of every task
KEEP = -1  # a move that leaves the holding as it is
Moves = dict[str, Sequence[int]]  # an action's name: its row of Rules.moves


class ActionSpace(NamedTuple):
    weights: np.ndarray
    actions: Moves
    fallback: int
    slots: int
    legs: int
    sizing: int = HOLDINGS
    sequence: np.ndarray | None = None


class Task(NamedTuple):
    action_space: Callable[[Settings, Sequence[str], float], ActionSpace]  # of the settings, assets and hedge ratio
    fewest: int  # assets
    most: int
    spread: bool = False  # its assets are the legs of one spread: seen together, shorted, and judged against cash too
    by_asset: bool = False  # each asset has a slot, which the network values from that asset's inputs
    universe: bool = False  # its assets may come and go, and an agent is tied neither to them nor to their number
    features: tuple[str, ...] = ("trend",)
    gamma: float = 0.9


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


def allocation(settings: Settings, assets: Sequence[str], hedge: float) -> ActionSpace:
    """The network sees one asset at a time, with two slots: held or not. Each asset has a value, as an action does."""
    actions: Moves = {name: [asset] for asset, name in enumerate(assets)}
    by_name = np.argsort(assets)  # so that the order in which they were given decides nothing
    weights = np.zeros((1, len(assets)))
    return ActionSpace(weights, actions, fallback=FLAT, slots=2, legs=1, sizing=ALLOCATION, sequence=by_name)


SHAPE_OF_BARS = ("trend", "returns", "candle", "extremes", "flow", "moments")
TASKS = {
    "single": Task(single, 1, 1),
    "pairs": Task(pairs, 2, 2, spread=True, features=("trend", "level")),
    "rotation": Task(rotation, 2, 50, by_asset=True),
    "portfolio": Task(portfolio, 1, 5, by_asset=True),
    "allocation": Task(allocation, 1, 2000, universe=True, features=SHAPE_OF_BARS, gamma=0.95),
}


def default_task(settings: Settings, assets: int) -> str:
    """Settings that only one kind of task, or only one learner, has speak for that kind."""
    if ("allocation",) in settings.task_specific.values():
        return "allocation"
    if assets == 1:
        return "single"
    return "rotation" if settings.unpooled else "allocation"


def task_of(settings: Settings) -> Task:
    return TASKS[str(settings.task)]
