"""`train` and `make_env`: from bars, or a synthetic market, to an agent or a Gymnasium environment."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from btdqn import analyzers
from btdqn.errors import DataError, SettingsError, setting
from btdqn.feeds.loader import load, makes_columns, named_columns
from btdqn.feeds.market import Data, Market
from btdqn.feeds.synthetic import HOUR, Process, is_synthetic
from btdqn.progress import Progress
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.defaults import refuse_unused, with_network
from btdqn.rl_core.environment import AllocationEnv, BaseEnv, TradingEnv
from btdqn.rl_core.market.landmarks import landmarks_of
from btdqn.rl_core.pooled_training import PooledTraining
from btdqn.rl_core.portfolio.tasks import task_of
from btdqn.rl_core.price_paths import DRAWN_BARS, MOST_DRAWN
from btdqn.rl_core.training import BaseTraining, Interrupted, Training
from btdqn.settings import Settings
from btdqn.strategies.schedule import AgentLike, as_agent

# The settings that give the weights their shape and meaning.
BUILT_IN = (
    *("task", "short", "idle", "equal_weight", "hedge", "features", "columns", "window", "history", "scaler"),
    *("account_inputs", "encoder", "shared", "hidden", "activation", "head", "head_hidden", "dueling", "members"),
    *("calibrate", "reward"),
)
READING = ("columns", "watch", "delay")  # keywords of training that are the reader's
LIMITS = ("max_hold", "stop_loss", "max_drawdown")  # each is an input while it is on


def train(
    data: Data,
    *,
    preset: str | None = None,
    resume: AgentLike | None = None,
    progress: Progress | None = None,
    **settings: Any,
) -> Agent:
    """Train an agent on bars, `{name: bars}`, files or a synthetic market such as "synthetic:trend".

    Any setting is a keyword, and overrides the `preset`. `columns` may hold functions and indicators, and `watch`
    and `delay` are as in `read_bars`. `resume` is an agent to go on from. `progress` is called
    with the episodes done and their total. Ctrl-C raises `btdqn.Interrupted`, whose `agent` is what was learned.
    """
    earlier = None if resume is None else as_agent(resume)
    source, chosen = training_source(data, preset, settings, earlier.settings if earlier else None)
    check_used(_continuing(earlier, chosen, len(source.names)) if earlier else chosen, source, settings)
    return train_with(source, chosen, earlier, progress)


def make_env(data: Data, *, preset: str | None = None, **settings: Any) -> BaseEnv:
    """The environment in which `train` would learn from the same arguments. Scalers are fitted on all of `data`."""
    source, chosen = training_source(data, preset, settings)
    chosen = with_network(chosen, *size_of(source, chosen))
    kind = AllocationEnv if task_of(chosen).universe else TradingEnv
    return kind(source.prices if isinstance(source, Market) else source, chosen)


def with_inputs(
    data: Data, preset: str | None, options: Mapping[str, Any], base: Settings | None = None, more: Sequence[str] = ()
) -> tuple[Any, Settings]:
    """The assets as `load` gives them, and the settings, whose `columns` name the user's inputs and some `more`.

    Columns that were added to the bars are inputs, unless the option `columns` chooses among them.
    """
    settings = dict(options)
    own = {name: settings.pop(name, None) for name in READING}
    named = named_columns(own["columns"])
    if own["columns"] is not None:
        settings["columns"] = named
    so_far = (base or Settings()).updated(preset, **settings | {"features": None})  # a function may be the only input
    assets = load(data, needed=[*so_far.data_columns, *more], **own)
    added = [name for name in next(iter(assets.values())).reading.added if name != so_far.eligible]
    chooses = set(named) & set(added) or (
        own["columns"] is not None and not named and not makes_columns(own["columns"])
    )
    columns = (*named, *added) if added and not chooses else so_far.columns
    return assets, (base or Settings()).updated(preset, **settings | {"columns": dict.fromkeys([*columns, *more])})


def training_source(
    data: Data, preset: str | None, options: Mapping[str, Any], base: Settings | None = None
) -> tuple[Market | Process, Settings]:
    """A synthetic market stays a process, so that training can draw fresh paths from it."""
    reads = makes_columns(options.get("columns")) or any(options.get(name) is not None for name in ("watch", "delay"))
    if not reads and (process := synthetic_source(data)):
        settings = {name: value for name, value in options.items() if value is not None or name not in READING}
        return process, (base or Settings()).updated(preset, **settings)
    assets, chosen = with_inputs(data, preset, options, base)
    return Market.of(assets, chosen), chosen


def check_used(settings: Settings, source: Market | Process, given: Collection[str]) -> None:
    """Refuse any of the settings that the user has `given` that would do nothing on these assets."""
    refuse_unused(with_network(settings, len(source.names), DRAWN_BARS, HOUR.total_seconds()), given)


def synthetic_source(data: object) -> Process | None:
    """The process that `data` names, if it names one and nothing else."""
    source = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    return Process.parse(str(source)) if is_synthetic(source) else None


def size_of(source: Market | Process, settings: Settings) -> tuple[int, int, float]:
    """Assets, bars and seconds a bar."""
    if isinstance(source, Process):
        if settings.data_columns:
            raise SettingsError("A made-up market has no columns of your own. Train on a file, or leave columns out.")
        return len(source.names), DRAWN_BARS, HOUR.total_seconds()
    if len(source) < 2:
        raise DataError(f"Too few bars to train on: {len(source)}. Give a longer history.")
    return len(source.names), len(source), source.bar_seconds


def train_with(
    source: Market | Process, settings: Settings, earlier: Agent | None = None, progress: Progress | None = None
) -> Agent:
    source = source.only(settings.columns) if isinstance(source, Market) else source
    assets, bars, seconds = size_of(source, settings)
    switched = settings.unpooled if not (settings.task or earlier) and assets > 1 else []
    settings = with_network(_continuing(earlier, settings, assets) if earlier else settings, assets, bars, seconds)
    known = earlier.landmarks if earlier else ()
    universe = task_of(settings).universe
    kind: Any = PooledTraining if universe else Training
    if isinstance(source, Process):
        drawn = source(np.random.default_rng(settings.seed), 1, min(bars, MOST_DRAWN // assets)) if universe else source
        return _run(
            kind(drawn, settings, bar_seconds=seconds, synthetic=True, earlier=earlier), progress, landmarks=known
        )
    training = kind(source.prices, settings, bar_seconds=seconds, synthetic=source.synthetic, earlier=earlier)
    facts = training.facts | {"notes": list(source.notes)}
    if switched:
        facts["notes"].append(f"The task is a rotation, as an allocation has no setting {switched[0]}.")
    facts["training_bars"] = earlier.facts.get("training_bars") if earlier else bars  # they set the default window
    if task_of(settings).spread:
        closes = (source.closes[name] for name in training.prices.names)
        with suppress(DataError):  # a pair with no spread to test
            facts["cointegration"] = analyzers.cointegration(*closes)
    return _run(training, progress, facts=facts, landmarks=(*known, *landmarks_of(source.prices)))


def _run(training: BaseTraining, progress: Progress | None, **about: Any) -> Agent:
    try:
        return replace(training.run(progress), **about)
    except Interrupted as stop:
        stop.agent = replace(stop.agent, **about)
        raise


def _continuing(earlier: Agent, settings: Settings, assets: int) -> Settings:
    """The settings with what the earlier agent's network fixes; a change to any of that is refused."""
    if assets != len(earlier.assets) and not earlier.task.universe:
        raise DataError(f"The agent to resume trades {len(earlier.assets)} assets, and the data has {assets}.")
    own = earlier.settings
    settings = settings.updated(**{name: getattr(own, name) for name in BUILT_IN if getattr(settings, name) is None})
    settings = with_network(settings, assets, DRAWN_BARS, earlier.bar_seconds)
    changed = [name for name in BUILT_IN if getattr(settings, name) != getattr(own, name)]
    limits = () if earlier.task.universe else LIMITS
    changed += [name for name in limits if bool(getattr(settings, name)) != bool(getattr(own, name))]
    if changed:
        was = ", ".join(setting(name, "none" if getattr(own, name) is None else getattr(own, name)) for name in changed)
        raise SettingsError(f"The agent to resume was built with {was}, which cannot change. Train a new one.")
    return settings
