"""Every setting, declared once: the keyword, the TOML key, `--set key=value` and the docs follow from `Settings`."""

import difflib
import json
import math
import os
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import Field, dataclass, field, fields
from functools import cache
from itertools import chain
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

from btdqn.errors import SettingsError

PRESETS = Path(__file__).with_name("presets")
MOST_FEE, MOST_WINDOW = 0.05, 5000
RISK_FREE = (-0.1, 1.0)  # bounds that refuse a rate typed in percent
SEQUENCE_ENCODERS = ("cnn", "rnn", "gru", "lstm", "transformer")
TASKS_OF = {  # the other settings suit any task
    "short": ("single", "pairs", "allocation"),
    "idle": ("single", "pairs"),
    "hedge": ("pairs",),
    **dict.fromkeys(["eligible", "max_weight", "max_holdings", "target_volatility"], ("allocation",)),
}
POOLED = {  # what learning from a whole universe at once fixes
    **{"head": "cost", "reward": "log_return", "account_inputs": "holding", "calibrate": False, "shared": True},
    **{"targets": "every", "n_step": 1, "prioritized": False, "max_position": 1.0, "equal_weight": True},
}


def setting(default: Any, meaning: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"meaning": meaning, "low": low, "high": high})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How an agent is trained and how it trades. Most `None`s are worked out from the bars when training starts."""

    # The task and its costs
    task: Literal["single", "rotation", "pairs", "portfolio", "allocation"] | None = setting(
        None, "What the agent chooses between. By default `single` for one asset and `allocation` for several."
    )
    cash: float = setting(10_000.0, "Starting cash.", 1e-6)
    fee: float = setting(0.001, "Commission as a fraction of the traded value: 0.001 is 0.1%.", high=MOST_FEE)
    train_fee: float | None = setting(None, "The commission that the agent learns with, if not `fee`.", high=MOST_FEE)
    slippage: float | None = setting(
        None,
        "Fraction by which a fill is worse than the open. By default half the spread that the bars show.",
        high=0.05,
    )
    interest: float = setting(0.05, "Yearly interest on short positions, as a fraction.", high=5)
    risk_free: float | None = setting(
        None,
        "Yearly rate that cash could earn, for Sharpe ratios. By default they use 0, and the verdict must hold at "
        "other rates too.",
        *RISK_FREE,
    )
    short: bool = setting(False, "Allow short positions in `single` and `allocation`. `pairs` always does.")
    idle: Literal["flat", "keep", "never"] = setting(
        "flat",
        "Beside taking a position, the agent may go `flat`, or `keep` what it has; with `never` it is always in.",
    )
    equal_weight: bool = setting(True, "Give `rotation` an action that holds all the assets in equal parts.")
    hedge: bool = setting(False, "Size the legs of `pairs` by a hedge ratio fitted on the training bars.")
    lot: float = setting(0.0, "Trade in multiples of this many units. 0 allows any fraction.")
    headroom: float | None = setting(
        None, "Share of an order held back for a gap at the open. By default fitted on the training bars.", high=0.5
    )

    eligible: str | None = setting(
        None, "For `allocation`: a column that is 1 while an asset may be bought, such as a member of an index."
    )
    price_limit: float | None = setting(
        None, "Nothing is bought at an open this share above the last close, or sold this far below.", 1e-6, 1
    )

    # Limits
    max_hold: int | None = setting(None, "Close a position after this many bars.", 1)
    max_position: float = setting(1.0, "Largest position at entry, as a share of the equity.", 1e-6, 1)
    stop_loss: float | None = setting(None, "Close a position that has lost this share since entry.", 1e-6, 1)
    max_drawdown: float | None = setting(None, "Stop once equity is this share under its peak.", 1e-6, 1)
    drawdown_pause: int | None = setting(
        None,
        "Bars after which trading resumes from a new peak, once `max_drawdown` has stopped it. By default never.",
        1,
    )
    max_weight: float | None = setting(None, "For `allocation`: the largest share of the equity in one asset.", 1e-4, 1)
    max_holdings: int | None = setting(None, "For `allocation`: the most assets to hold at once.", 1, 10_000)
    target_volatility: float | None = setting(
        None, "For `allocation`: hold cash while the portfolio's yearly volatility would be above this.", 1e-4, 5
    )

    # What the agent sees
    features: tuple[str, ...] | None = setting(
        None,
        "Market features; an indicator takes its period, as in `rsi(7)`. "
        "By default `trend`; for `pairs` `level` too, and for `allocation` the shape of recent bars.",
    )
    columns: tuple[str, ...] = setting((), "Your own columns to add as features, such as `sentiment`.")
    screening: float | None = setting(
        0.5,
        "How many junk inputs may be expected to pass each test of the screening: of your columns, or for "
        "`allocation` of all inputs. `none` keeps every input.",
        1e-9,
        1,
    )
    window: int | None = setting(
        None,
        "Past bars that a feature may use. By default 240, or 60 for daily bars; fewer on short data.",
        1,
        MOST_WINDOW,
    )
    history: int | None = setting(
        None, "Bars of features that the encoder reads. By default 1, or 8 for a sequence encoder.", 1, 1000
    )
    scaler: Literal["standard", "minmax", "minmax-0.1", "sigmoid", "none", "window"] = setting(
        "standard", "How raw prices, volumes and your columns are scaled. `window` is relative to the latest bar."
    )
    refit_bars: int = setting(250, "Bars on which scalers and hedge are fitted anew for another asset.", 10)
    account_inputs: Literal["holding", "units", "none"] = setting(
        "holding", "What the `joint` head sees of the account: what is held, units and cash, or nothing."
    )

    # The network
    encoder: Literal["linear", "mlp", "cnn", "rnn", "gru", "lstm", "transformer"] = setting(
        "mlp", "The network that reads each asset's features."
    )
    shared: bool = setting(True, "One encoder for all assets, or one for each.")
    hidden: tuple[int, ...] = setting((32,), "Widths of the encoder's layers.", 1, 4096)
    activation: Literal["relu", "tanh", "silu"] = setting("relu", "The nonlinearity between layers.")
    head: Literal["cost", "joint"] | None = setting(
        None,
        "`cost` values holdings and subtracts the known cost of trading; `joint` learns all from market and account. "
        "By default `cost`, where the other settings allow.",
    )
    head_hidden: tuple[int, ...] = setting((32,), "Widths of the `joint` head's layers.", 1, 4096)
    dueling: bool = setting(True, "Learn the state's value and the actions' advantages apart.")
    dropout: float = setting(0.0, "Share of hidden units dropped in training.", high=0.9)
    members: int = setting(4, "Networks in the ensemble. Each leaves out one quarter of the bars.", 1, 64)
    calibrate: bool | None = setting(
        None, "Give each member a linear model, and weigh both on the bars that they left out. By default with `cost`."
    )

    # The learner
    reward: Literal["log_return", "pnl", "price_change"] = setting(
        "log_return", "Log growth of equity, its change in money, or the price change signed by the position."
    )
    targets: Literal["every", "taken"] | None = setting(
        None, "Learn from `every` action on a bar, or only the one `taken`. By default `every`, unless `n_step` is set."
    )
    double: bool = setting(True, "Choose the next action with the online network and value it with the target network.")
    n_step: int = setting(1, "Rewards summed before the target network takes over.", 1, 100)
    gamma: float | None = setting(None, "Discount per bar. By default 0.9, and 0.95 for `allocation`.", high=0.9999)
    prioritized: bool = setting(False, "Replay steps in proportion to their last error.")
    priority_alpha: float = setting(0.6, "Power to which errors are raised to give priorities.", high=1)
    priority_beta: float = setting(0.4, "Power of the importance weights at the start; it rises to 1.", high=1)
    replay: int | None = setting(None, "Steps kept for replay. By default one pass over the bars.", 1, 10_000_000)
    batch: int | None = setting(None, "Steps in one update. By default 512; fewer for many assets.", 1, 65_536)
    loss: Literal["mse", "huber"] = setting("mse", "Squared error, or Huber's loss.")
    optimizer: Literal["adamw", "adam", "rmsprop", "sgd"] = setting("adamw", "The optimiser.")
    learning_rate: float | None = setting(
        None, "Learning rate at the start. By default 0.05; 0.01 for deeper networks.", 1e-9, 10
    )
    anneal: bool = setting(True, "Let the learning rate fall to zero over the training.")
    weight_decay: float | None = setting(
        None, "Pull of the weights towards zero. By default none, except with `adamw`."
    )
    target_sync: int = setting(5, "Updates between copies to the target network.", 1)
    epsilon: float = setting(1.0, "Share of random actions in the first episode.", high=1)
    epsilon_decay: float = setting(0.995, "Factor on epsilon after each episode.", high=1)
    epsilon_end: float = setting(0.05, "Smallest epsilon.", high=1)

    # The schedule
    episodes: int | None = setting(None, "Episodes to train for. By default ten passes over the bars.", 1, 1_000_000)
    episode_bars: int = setting(256, "Bars in an episode, where the data has that many.", 1, 1_000_000)
    parallel: int | None = setting(None, "Episodes run side by side. By default a tenth of them.", 1, 4096)
    update_every: int | None = setting(None, "Bars between rounds of updates. By default the end of the episodes.", 1)
    updates: int | None = setting(None, "Updates in a round. By default as many as make 300 in all.", 1)
    end_below: float = setting(0.0, "End an episode once equity is under this share of its start.", high=1)
    epochs: int = setting(10, "How many times the agent is evaluated against buy-and-hold while it trains.", high=1000)
    min_evidence: float | None = setting(
        1.65,
        "The t-statistic by which out-of-fold returns must beat holding; luck passes 1.65 once in 20. "
        "`none` always trades.",
        -10,
        100,
    )
    half_life: int | None = setting(
        None,
        "Bars after which a bar counts half in calibration and evidence. By default all count alike; in `allocation` "
        "their weight rises evenly from the first to the last.",
        100,
    )
    seed: int = setting(0, "The same seed gives the same agent.", high=2**32)
    device: str = setting("cpu", "Where to train: `cpu`, `cuda` or `cuda:N`.")

    def __post_init__(self) -> None:
        for declared in fields(self):
            if (value := getattr(self, declared.name)) is not declared.default:
                object.__setattr__(self, declared.name, checked(declared, value))
        for message in self._clashes():
            raise SettingsError(message)

    def _clashes(self) -> Iterator[str]:
        for name, tasks in TASKS_OF.items():
            if (value := getattr(self, name)) != getattr(Settings, name) and self.task not in (None, *tasks):
                given = f"{name}={str(value).lower()}"
                yield f"{given} does not go with task={self.task}: {given} needs task={' or '.join(tasks)}."
        if self.idle != "flat" and self.task == "single" and not self.short:
            yield f"idle={self.idle} leaves nothing to choose but long. Set short=true."
        if self.drawdown_pause and not self.max_drawdown:
            yield "drawdown_pause is the pause after max_drawdown is reached. Set max_drawdown."
        for name in self.unpooled if self.task == "allocation" else ():
            advice = "Use max_weight" if name == "max_position" else "Leave it out"
            yield f"{name}={getattr(self, name)} does not go with task=allocation. {advice}, or use task=rotation."
        if self.account_inputs == "units" and self.task not in (None, "portfolio"):
            yield f"account_inputs=units needs task=portfolio, not task={self.task}."
        if self.targets == "every" and self.n_step > 1:
            yield "n_step follows the actions that were taken, so it does not go with targets=every. Set targets=taken."
        if self.head == "cost" and self.reward != "log_return":
            yield f"head=cost counts in log returns, so it does not go with reward={self.reward}. Set head=joint."
        if self.head == "cost" and self.account_inputs != "holding":
            yield f"account_inputs={self.account_inputs} does not go with head=cost. Set head=joint."
        if self.members == 1 and self.min_evidence is not None:
            yield "min_evidence needs members that leave bars out, so members=1 needs min_evidence=none."
        if self.encoder in SEQUENCE_ENCODERS and self.history == 1:
            yield f"encoder={self.encoder} reads a sequence, so it needs a history of 2 or more."
        if self.calibrate and (self.head == "joint" or self.members == 1):
            yield "calibrate=true needs head=cost and two or more members."
        if self.encoder == "linear" and self.dropout:
            yield "dropout needs hidden units, and encoder=linear has none."
        if self.encoder in SEQUENCE_ENCODERS and not self.hidden:
            yield f"encoder={self.encoder} needs a width in hidden."
        if self.epsilon_end > self.epsilon:
            yield "epsilon_end is above epsilon. Lower epsilon_end."
        if self.replay and self.batch and self.replay < self.batch:
            yield "replay holds fewer steps than one batch. Raise replay or lower batch."
        if self.features == () and not self.columns:
            yield "features and columns are both empty, so the agent is blind."

    @property
    def unpooled(self) -> list[str]:
        """The settings whose values do not go with learning from a whole universe at once."""
        return [name for name, value in POOLED.items() if getattr(self, name) not in (None, value)]

    @property
    def discount(self) -> float:
        """`gamma`, once training has settled it."""
        return self.gamma or 0.0

    @property
    def data_columns(self) -> tuple[str, ...]:
        """The user's columns that have to be read."""
        return tuple(dict.fromkeys([*self.columns, *filter(None, [self.eligible])]))

    def updated(self, preset: Any = None, **changes: Any) -> Self:
        """These settings, then a preset's, then `changes`."""
        values = vars(self) | (read_toml(preset_path(preset)) if preset else {})
        for name in changes.keys() - values.keys():
            raise SettingsError(f"There is no setting {name!r}.{suggestion(name, values)}")
        return type(self)(**values | changes)


def suggestion(typed: object, known: Iterable[str]) -> str:
    """The end of a message about a name that does not exist."""
    known = list(known)
    close = difflib.get_close_matches(str(typed).lower(), known, n=1)
    if close:
        return f" Did you mean {close[0]!r}?"
    return f" Choose from: {', '.join(known)}." if len(known) < 25 else " `btdqn settings` lists them."


def checked(declared: Field, value: Any) -> Any:
    """The value as its declared type. Text, as typed after `--set` or in TOML, is converted."""
    kind, *optional = _kinds(declared)
    word = value.strip().lower() if isinstance(value, str) else "none" if value is None else value
    if optional and isinstance(word, str) and word in ("none", "null"):
        return None
    if get_origin(kind) is tuple:
        if isinstance(value, str):
            value = [item.strip(" '\"") for item in split_list(value)]
        items = value if isinstance(value, Iterable) else [value]
        return tuple(_validated(declared, get_args(kind)[0], item) for item in items)
    return _validated(declared, kind, word if get_origin(kind) is Literal or isinstance(value, str) else value)


def split_list(text: str) -> list[str]:
    """The items between commas. A comma within an item's parentheses is part of it, as in macd(12,26,9)."""
    inner = text[1:-1] if (text := text.strip()).startswith(("[", "(")) and text.endswith(("]", ")")) else text
    return [item.strip() for item in re.findall(r"(?:\([^()]*\)|[^,])+", inner) if item.strip()]


def _kinds(declared: Field) -> tuple[Any, ...]:
    """A setting's type, and then `NoneType` if it may be left open."""
    return get_args(declared.type) if get_origin(declared.type) in (Union, UnionType) else (declared.type,)


def _validated(declared: Field, kind: Any, value: Any) -> Any:
    name, low, high = declared.name, declared.metadata["low"], declared.metadata["high"]
    try:
        return _adapter(kind, low, high).validate_python(value)
    except ValueError:
        if choices := get_args(kind):
            raise SettingsError(f"{name} cannot be {value!r}.{suggestion(value, choices)}") from None
        bounds = f"of at least {low:g}" if high == math.inf else f"from {low:,.10g} to {high:,.10g}"
        wanted = {int: f"a whole number {bounds}", float: f"a number {bounds}", bool: "true or false", str: "text"}
        raise SettingsError(f"{name} must be {wanted[kind]}, not {value!r}. {declared.metadata['meaning']}") from None


@cache
def _adapter(kind: Any, low: float, high: float) -> Any:
    import pydantic  # here, since it takes longer to load than all of `btdqn --help`

    if kind in (int, float):
        bounds = pydantic.Field(ge=low, le=None if high == math.inf else high, allow_inf_nan=False)
        kind = Annotated[kind, bounds, pydantic.BeforeValidator(_number)]
    return pydantic.TypeAdapter(kind)


def _number(value: Any) -> float:
    text = str(value)  # so that True is no number
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


def preset_about(name: str) -> str:
    """The first line of a preset's file."""
    return preset_path(name).read_text(encoding="utf-8").partition("\n")[0].removeprefix("# ")


def preset_path(name: str) -> Path:
    if (known := str(name).strip().lower().replace("_", "-")) not in preset_names():
        raise SettingsError(f"There is no preset {name!r}.{suggestion(name, preset_names())}")
    return PRESETS / f"{known}.toml"


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The keys of a TOML file, in lower case."""
    try:
        table = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid UTF-8 TOML: {error}.") from error
    level: list[Any] = [table]
    for _ in range(10):  # far more than any setting needs; dotted keys nest without the parser's recursion
        level = [*chain(*(v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)))]
    if level:
        raise SettingsError(f"{path} is nested too deeply. Write a line for each setting, like gamma = 0.9.")
    return {setting_name(key): value for key, value in table.items()}


def setting_name(typed: str) -> str:
    return typed.strip().lower().replace("-", "_")


def describe() -> list[dict[str, str]]:
    """Name, default, choices and meaning of each setting, as `btdqn settings` and the docs show them."""
    return [
        {
            "name": declared.name,
            "default": "none" if declared.default is None else json.dumps(declared.default),
            "choices": ", ".join(get_args(kind)) if get_origin(kind := _kinds(declared)[0]) is Literal else "",
            "meaning": declared.metadata["meaning"],
        }
        for declared in fields(Settings)
    ]
