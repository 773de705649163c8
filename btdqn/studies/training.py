"""`train` and `make_env`: from bars, or a synthetic market, to an agent or a Gymnasium environment."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from btdqn import analyzers
from btdqn.errors import DataError, SettingsError
from btdqn.feeds.synthetic import HOUR, Process, is_synthetic
from btdqn.progress import Progress
from btdqn.rl_core.agent import Agent
from btdqn.rl_core.allocation_environment import AllocationEnv
from btdqn.rl_core.defaults import with_network
from btdqn.rl_core.environment import BaseEnv, TradingEnv
from btdqn.rl_core.market.landmarks import landmarks_of
from btdqn.rl_core.pooled_training import PooledTraining
from btdqn.rl_core.price_paths import DRAWN_BARS, MOST_DRAWN
from btdqn.rl_core.trading.tasks.catalogue import task_of
from btdqn.rl_core.training import BaseTraining, Interrupted, Training
from btdqn.settings import Settings
from btdqn.strategies.schedule import AgentLike, as_agent
from btdqn.studies.market import Data, Market, with_own_columns

# The settings that give the weights their shape and meaning.
BUILT_IN = (
    *("task", "short", "idle", "equal_weight", "hedge", "features", "columns", "window", "history", "scaler"),
    *("account_inputs", "encoder", "shared", "hidden", "activation", "head", "head_hidden", "dueling", "members"),
    *("calibrate", "reward"),
)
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
    data = with_own_columns(data, settings)
    earlier = None if resume is None else as_agent(resume)
    chosen = (earlier.settings if earlier else Settings()).updated(preset, **settings)
    return train_with(synthetic_source(data) or Market.of(data, chosen), chosen, earlier, progress)


def make_env(data: Data, *, preset: str | None = None, **settings: Any) -> BaseEnv:
    """The environment in which `train` would learn from the same arguments. Scalers are fitted on all of `data`."""
    data = with_own_columns(data, settings)
    chosen = Settings().updated(preset, **settings)
    source = synthetic_source(data) or Market.of(data, chosen)
    chosen = with_network(chosen, *size_of(source, chosen))
    kind = AllocationEnv if task_of(chosen).universe else TradingEnv
    return kind(source.prices if isinstance(source, Market) else source, chosen)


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
    settings = with_network(_continuing(earlier, settings, assets) if earlier else settings, assets, bars, seconds)
    known, universe = earlier.landmarks if earlier else (), task_of(settings).universe
    kind: Any = PooledTraining if universe else Training
    if isinstance(source, Process):
        drawn = source(np.random.default_rng(settings.seed), 1, min(bars, MOST_DRAWN // assets)) if universe else source
        return _run(
            kind(drawn, settings, bar_seconds=seconds, synthetic=True, earlier=earlier), progress, landmarks=known
        )
    training = kind(source.prices, settings, bar_seconds=seconds, synthetic=source.synthetic, earlier=earlier)
    facts = training.facts | {"notes": list(source.notes)}
    facts["training_bars"] = earlier.facts.get("training_bars") if earlier else bars  # they set the default window
    if task_of(settings).spread:
        closes = (source.frames[name]["close"] for name in training.prices.names)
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
        was = ", ".join(f"{name}={getattr(own, name)}" for name in changed)
        raise SettingsError(f"The agent to resume was built with {was}, which cannot change. Train a new one.")
    return settings
