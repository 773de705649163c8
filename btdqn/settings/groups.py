"""Every setting, declared once and grouped by job. The keyword, the TOML key, `--set` and the docs follow from here."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from btdqn.errors import setting

MOST_FEE = 0.05
MOST_WINDOW = 5000
RISK_FREE = (-0.1, 1.0)  # bounds that refuse a rate typed in percent
SEQUENCE_ENCODERS = ("cnn", "rnn", "gru", "lstm", "transformer")


def declare(default: Any, meaning: str, low: float = 0, high: float = math.inf, tasks: tuple[str, ...] = ()) -> Any:
    """`tasks` are the only ones that have the setting; by default all do."""
    return field(default=default, metadata={"meaning": meaning, "low": low, "high": high, "tasks": tasks})


@dataclass(frozen=True, kw_only=True)
class TaskSettings:
    """What is traded."""

    task: Literal["single", "rotation", "pairs", "portfolio", "allocation"] | None = declare(
        None, "What the agent chooses between. By default `single` for one asset and `allocation` for several."
    )
    short: bool = declare(
        False,
        "Allow short positions in `single` and `allocation`. `pairs` always does.",
        tasks=("single", "pairs", "allocation"),
    )
    idle: Literal["flat", "keep", "never"] = declare(
        "flat",
        "Beside taking a position, the agent may go `flat`, or `keep` what it has; with `never` it is always in.",
        tasks=("single", "pairs"),
    )
    equal_weight: bool = declare(True, "Give `rotation` an action that holds all the assets in equal parts.")
    hedge: bool = declare(
        False, "Size the legs of `pairs` by a hedge ratio fitted on the training bars.", tasks=("pairs",)
    )
    eligible: str | None = declare(
        None,
        "For `allocation`: a column that is 1 while an asset may be bought, such as a member of an index.",
        tasks=("allocation",),
    )
    train_fee: float | None = declare(None, "The commission that the agent learns with, if not `fee`.", high=MOST_FEE)
    headroom: float | None = declare(
        None, "Share of an order held back for a gap at the open. By default fitted on the training bars.", high=0.5
    )

    def _clashes(self) -> Iterator[str]:
        if self.idle != "flat" and self.task == "single" and not self.short:
            yield f"{setting('idle', self.idle)} leaves nothing to choose but long. Set {setting('short', True)}."


@dataclass(frozen=True, kw_only=True)
class CostSettings:
    """The terms of trading. A test, a decision or a paper run may have other ones than the training had."""

    cash: float = declare(10_000.0, "Starting cash.", 1e-6)
    fee: float = declare(0.001, "Commission as a fraction of the traded value: 0.001 is 0.1%.", high=MOST_FEE)
    slippage: float | None = declare(
        None,
        "Fraction by which a fill is worse than the open. By default half the spread that the bars show.",
        high=0.05,
    )
    interest: float = declare(0.05, "Yearly interest on short positions, as a fraction.", high=5)
    risk_free: float | None = declare(
        None,
        "Yearly rate that cash could earn, for Sharpe ratios. By default they use 0, and the verdict must hold at "
        "other rates too.",
        *RISK_FREE,
    )
    lot: float = declare(0.0, "Trade in multiples of this many units. 0 allows any fraction.")
    price_limit: float | None = declare(
        None, "Nothing is bought at an open this share above the last close, or sold this far below.", 1e-6, 1
    )


@dataclass(frozen=True, kw_only=True)
class LimitSettings:
    """What the account may hold, and when it must sell."""

    max_hold: int | None = declare(None, "Close a position after this many bars.", 1)
    max_position: float = declare(1.0, "Largest position at entry, as a share of the equity.", 1e-6, 1)
    stop_loss: float | None = declare(None, "Close a position that has lost this share since entry.", 1e-6, 1)
    max_drawdown: float | None = declare(None, "Stop once equity is this share under its peak.", 1e-6, 1)
    drawdown_pause: int | None = declare(
        None,
        "Bars after which trading resumes from a new peak, once `max_drawdown` has stopped it. By default never.",
        1,
    )
    max_weight: float | None = declare(
        None, "For `allocation`: the largest share of the equity in one asset.", 1e-4, 1, tasks=("allocation",)
    )
    max_holdings: int | None = declare(
        None, "For `allocation`: the most assets to hold at once.", 1, 10_000, tasks=("allocation",)
    )
    target_volatility: float | None = declare(
        None,
        "For `allocation`: hold cash while the portfolio's yearly volatility would be above this.",
        1e-4,
        5,
        tasks=("allocation",),
    )

    def _clashes(self) -> Iterator[str]:
        if self.drawdown_pause and not self.max_drawdown:
            limit = setting("max_drawdown")
            yield f"{setting('drawdown_pause')} is the pause after {limit} is reached. Set {limit}."


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    """What the agent sees."""

    features: tuple[str, ...] | None = declare(
        None,
        "Market features; an indicator takes its period, as in `rsi(7)`. "
        "By default `trend`; for `pairs` `level` too, and for `allocation` the shape of recent bars.",
    )
    columns: tuple[str, ...] = declare((), "Your own columns to add as features, such as `sentiment`.")
    screening: float | None = declare(
        0.5,
        "How many junk inputs may be expected to pass each test of the screening: of your columns, or for "
        "`allocation` of all inputs. `none` keeps every input.",
        1e-9,
        1,
    )
    window: int | None = declare(
        None,
        "Past bars that a feature may use. By default 240, or 60 for daily bars; fewer on short data.",
        1,
        MOST_WINDOW,
    )
    history: int | None = declare(
        None, "Bars of features that the encoder reads. By default 1, or 8 for a sequence encoder.", 1, 1000
    )
    scaler: Literal["standard", "minmax", "minmax-0.1", "sigmoid", "none", "window"] = declare(
        "standard", "How raw prices, volumes and your columns are scaled. `window` is relative to the latest bar."
    )
    refit_bars: int = declare(250, "Bars on which scalers and hedge are fitted anew for another asset.", 10)
    account_inputs: Literal["holding", "units", "none"] = declare(
        "holding", "What the `joint` head sees of the account: what is held, units and cash, or nothing."
    )

    def _clashes(self) -> Iterator[str]:
        if self.features == () and not self.columns:
            yield f"{setting('features')} and {setting('columns')} are both empty, so the agent is blind."


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """The networks."""

    encoder: Literal["linear", "mlp", "cnn", "rnn", "gru", "lstm", "transformer"] = declare(
        "mlp", "The network that reads each asset's features."
    )
    shared: bool = declare(True, "One encoder for all assets, or one for each.")
    hidden: tuple[int, ...] = declare((32,), "Widths of the encoder's layers.", 1, 4096)
    activation: Literal["relu", "tanh", "silu"] = declare("relu", "The nonlinearity between layers.")
    head: Literal["cost", "joint"] | None = declare(
        None,
        "`cost` values holdings and subtracts the known cost of trading; `joint` learns all from market and account. "
        "By default `cost`, where the other settings allow.",
    )
    head_hidden: tuple[int, ...] = declare((32,), "Widths of the `joint` head's layers.", 1, 4096)
    dueling: bool = declare(True, "Learn the state's value and the actions' advantages apart.")
    dropout: float = declare(0.0, "Share of hidden units dropped in training.", high=0.9)
    members: int = declare(4, "Networks in the ensemble. Each leaves out one quarter of the bars.", 1, 64)
    calibrate: bool | None = declare(
        None, "Give each member a linear model, and weigh both on the bars that they left out. By default with `cost`."
    )

    def _clashes(self) -> Iterator[str]:
        encoder = setting("encoder", self.encoder)
        if self.calibrate and (self.head == "joint" or self.members == 1):
            yield f"{setting('calibrate', True)} needs {setting('head', 'cost')} and two or more members."
        if self.encoder == "linear" and self.dropout:
            yield f"{setting('dropout')} needs hidden units, and {encoder} has none."
        if self.encoder in SEQUENCE_ENCODERS and not self.hidden:
            yield f"{encoder} needs a width in {setting('hidden')}."


@dataclass(frozen=True, kw_only=True)
class LearnerSettings:
    """The update, replay and exploration."""

    reward: Literal["log_return", "pnl", "price_change"] = declare(
        "log_return", "Log growth of equity, its change in money, or the price change signed by the position."
    )
    targets: Literal["every", "taken"] | None = declare(
        None, "Learn from `every` action on a bar, or only the one `taken`. By default `every`, unless `n_step` is set."
    )
    double: bool = declare(True, "Choose the next action with the online network and value it with the target network.")
    n_step: int = declare(1, "Rewards summed before the target network takes over.", 1, 100)
    gamma: float | None = declare(None, "Discount per bar. By default 0.9, and 0.95 for `allocation`.", high=0.9999)
    prioritized: bool = declare(False, "Replay steps in proportion to their last error.")
    priority_alpha: float = declare(0.6, "Power to which errors are raised to give priorities.", high=1)
    priority_beta: float = declare(0.4, "Power of the importance weights at the start; it rises to 1.", high=1)
    replay: int | None = declare(None, "Steps kept for replay. By default one pass over the bars.", 1, 10_000_000)
    batch: int | None = declare(None, "Steps in one update. By default 512; fewer for many assets.", 1, 65_536)
    loss: Literal["mse", "huber"] = declare("mse", "Squared error, or Huber's loss.")
    optimizer: Literal["adamw", "adam", "rmsprop", "sgd"] = declare("adamw", "The optimiser.")
    learning_rate: float | None = declare(
        None, "Learning rate at the start. By default 0.05; 0.01 for deeper networks.", 1e-9, 10
    )
    anneal: bool = declare(True, "Let the learning rate fall to zero over the training.")
    weight_decay: float | None = declare(
        None, "Pull of the weights towards zero. By default none, except with `adamw`."
    )
    target_sync: int = declare(5, "Updates between copies to the target network.", 1)
    epsilon: float = declare(1.0, "Share of random actions in the first episode.", high=1)
    epsilon_decay: float = declare(0.995, "Factor on epsilon after each episode.", high=1)
    epsilon_end: float = declare(0.05, "Smallest epsilon.", high=1)

    def _clashes(self) -> Iterator[str]:
        if self.targets == "every" and self.n_step > 1:
            yield (
                f"{setting('n_step')} follows the actions that were taken, so it does not go with "
                f"{setting('targets', 'every')}. Set {setting('targets', 'taken')}."
            )
        if self.epsilon_end > self.epsilon:
            yield f"{setting('epsilon_end')} is above {setting('epsilon')}. Lower it."
        if self.replay and self.batch and self.replay < self.batch:
            yield f"{setting('replay')} holds fewer steps than one batch. Raise it, or lower {setting('batch')}."


@dataclass(frozen=True, kw_only=True)
class ScheduleSettings:
    """How long it trains, and the evidence that it needs."""

    episodes: int | None = declare(
        None,
        "Episodes to train for. By default ten passes over the bars; for `allocation`, 40 rounds of updates.",
        1,
        1_000_000,
    )
    episode_bars: int = declare(256, "Bars in an episode, where the data has that many.", 1, 1_000_000)
    parallel: int | None = declare(None, "Episodes run side by side. By default a tenth of them.", 1, 4096)
    update_every: int | None = declare(None, "Bars between rounds of updates. By default the end of the episodes.", 1)
    updates: int | None = declare(None, "Updates in a round. By default as many as make 300 in all.", 1)
    end_below: float = declare(0.0, "End an episode once equity is under this share of its start.", high=1)
    epochs: int = declare(10, "How many times the agent is evaluated against buy-and-hold while it trains.", high=1000)
    min_evidence: float | None = declare(
        1.65,
        "The t-statistic by which out-of-fold returns must beat holding; luck passes 1.65 once in 20. "
        "`none` always trades.",
        -10,
        100,
    )
    half_life: int | None = declare(
        None,
        "Bars after which a bar counts half in calibration and evidence. By default all count alike; in `allocation` "
        "their weight rises evenly from the first to the last.",
        100,
    )
    seed: int = declare(0, "The same seed gives the same agent.", high=2**32)
    device: str = declare("cpu", "Where to train: `cpu`, `cuda` or `cuda:N`.")
