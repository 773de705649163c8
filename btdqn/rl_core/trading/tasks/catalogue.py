"""Each task's actions, and the traits by which other code knows it."""

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from btdqn.rl_core.trading.rules import ALLOCATION, BUY_SELL, FLAT, HOLDINGS, KEEP, REWARDS, AllocationRules, Rules
from btdqn.settings import TASKS_OF, Settings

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
    """Settings that only one kind of task has speak for that kind."""
    if any(getattr(settings, name) for name, tasks in TASKS_OF.items() if tasks == ("allocation",)):
        return "allocation"
    return "single" if assets == 1 else "rotation" if settings.unpooled else "allocation"


def task_of(settings: Settings) -> Task:
    return TASKS[str(settings.task)]


def make_rules(
    settings: Settings,
    space: ActionSpace,
    fit: "Preprocessing",
    fee: float,
    slippage: float,
    surcharges: ArrayLike = (),
) -> Rules:
    """The rules of a run that pays `fee` and `slippage`, for an agent that was fitted as `fit` says."""
    # A switch pays twice, and may close a position that has grown; without this a dearer broker refuses every order.
    surcharges = np.array(surcharges, float) if np.size(surcharges) else np.zeros(space.weights.shape[1])
    paid = settings.fee if space.sizing == ALLOCATION else max(fee, settings.fee)  # that allows for each asset's own
    costs = 2.5 * (paid + max(slippage, fit.slippage))
    return (AllocationRules if space.sizing == ALLOCATION else Rules)(
        sizing=space.sizing,
        weights=space.weights,
        turnover=np.abs(space.weights[:, None] - space.weights).sum(2),
        moves=np.array(list(space.actions.values()), dtype=np.int64),
        sequence=np.arange(space.weights.shape[1]) if space.sequence is None else space.sequence,
        slots=space.slots,
        legs=space.legs,
        fallback=space.fallback,
        fee=float(fee),
        own_fee=settings.fee,
        surcharges=surcharges,
        slippage=float(slippage),
        price_limit=settings.price_limit or 0.0,
        interest=settings.interest,
        cost_rate=training_fee(settings) + fit.slippage,
        headroom=min(0.9, fit.gap + costs),
        patient_headroom=min(0.9, costs + fit.gap / (4 if settings.headroom is None else 1)),
        lot=settings.lot,
        max_position=settings.max_weight or settings.max_position,
        max_hold=float(settings.max_hold or 0),
        stop_loss=settings.stop_loss or 0.0,
        max_drawdown=settings.max_drawdown or 0.0,
        drawdown_pause=float(settings.drawdown_pause or 0),
        max_holdings=settings.max_holdings or 0,
        target_volatility=(settings.target_volatility or 0.0) / fit.bars_a_year**0.5,
        window=settings.window or 1,
        short_cost=settings.interest / fit.bars_a_year / (1 - settings.discount) if settings.short else np.inf,
        reward=REWARDS.index(settings.reward),
    )


def choosing_among(weights: np.ndarray, rules: Rules) -> Rules:
    """The same costs and headroom, for a rule without limits whose actions are the rows of `weights`."""
    actions, assets = weights.shape
    unlimited = rules._replace(max_hold=0.0, stop_loss=0.0, max_drawdown=0.0, fallback=actions - 1)
    plain = unlimited._replace(sequence=np.arange(assets), surcharges=np.zeros(assets))
    return plain._replace(sizing=HOLDINGS, weights=weights, moves=np.arange(actions)[:, None])


def training_fee(settings: Settings) -> float:
    return settings.fee if settings.train_fee is None else settings.train_fee
