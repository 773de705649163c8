"""Settings made complete for a market: each `None` that depends on the bars gets its value, and misfits are refused."""

import math
from collections.abc import Collection
from typing import Any

from btdqn.errors import DataError, SettingsError, setting
from btdqn.rl_core.market.features import FEATURES, feature_name, parse_feature
from btdqn.rl_core.market.inputs import lookback
from btdqn.rl_core.market.panel import FIELDS
from btdqn.rl_core.portfolio.tasks import TASKS, default_task, task_of
from btdqn.settings import Settings
from btdqn.settings.groups import MOST_WINDOW, SEQUENCE_ENCODERS

FEWEST_STEPS = 40  # bars to learn from, after the warm-up
PASSES, UPDATES, MOST_STEPS, MOST_REPLAY = 10, 300, 1_000_000, 200_000
PERIODS_IN_WINDOW = 3  # of an indicator's, after which 5% of the weight of Wilder's average is left
WEIGHT_DECAY = 0.12
POOLED_BATCH, POOLED_PASSES, POOLED_ROUNDS, MOST_POOLED_UPDATES = 1024, 4, 40, 800


def _filled(settings: Settings, **values: Any) -> Settings:
    return settings.updated(**{name: value for name, value in values.items() if getattr(settings, name) is None})


def with_task(settings: Settings, assets: int) -> Settings:
    """The settings with their task, which must suit that many assets."""
    settings = _filled(settings, task=default_task(settings, assets))
    task, usual = task_of(settings), default_task(Settings(), assets)
    fewest, most = task.fewest, task.most
    if not fewest <= assets <= most:
        wanted = str(most) if fewest == most else f"{fewest} to {most}"
        other = f" Use {setting('task', usual)}." if assets <= TASKS[usual].most else ""
        raise SettingsError(
            f"{setting('task', settings.task)} takes {wanted} asset{'s' * (most > 1)}, not {assets}.{other}"
        )
    return settings.updated(short=True) if task.spread else settings


def with_network(settings: Settings, assets: int, bars: int, bar_seconds: float) -> Settings:
    """All that an agent keeps for life: its task, features and network."""
    settings = with_task(settings, assets)
    asked = [name.lower() for name in (task_of(settings).features if settings.features is None else settings.features)]
    parsed = [parse_feature(part) for name in asked for part in (FIELDS if name == "ohlcv" else [name])]
    features = tuple(dict.fromkeys(feature_name(*feature) for feature in parsed))
    longest = max((period for _, periods in parsed for period in periods), default=0)
    if longest > (settings.window or MOST_WINDOW):
        raise SettingsError(
            f"A period of {longest:,} bars is longer than the window. Shorten it, or raise {setting('window')}."
        )
    sequence = settings.encoder in SEQUENCE_ENCODERS
    cost_head = settings.reward == "log_return" and settings.account_inputs == "holding"
    settings = _filled(
        settings.updated(features=features),
        head="cost" if cost_head else "joint",
        gamma=task_of(settings).gamma,
        history=8 if sequence else 1,
    )
    settings = _filled(
        settings, calibrate=settings.head == "cost" and settings.members != 1 and not task_of(settings).universe
    )
    windowed = settings.head == "cost" or settings.scaler == "window" or not all(FEATURES[n].raw for n, _ in parsed)
    window = min(240 if bar_seconds < 80_000 else 60, max(10, bars // 8))
    window = max(window, min(PERIODS_IN_WINDOW * longest, MOST_WINDOW))
    return _filled(settings, window=window if windowed else 1)


def refuse_unused(settings: Settings, given: Collection[str]) -> None:
    """Refuse one of the `given` settings that would do nothing. `with_network` has completed them."""
    for name, cause in settings.unused.items():
        if name in given and getattr(settings, name) != getattr(Settings, name):
            advice = f", or use {setting('task', 'rotation')}" if cause == "task" else ""
            raise SettingsError(
                f"{setting(name)} does nothing with {setting(cause, getattr(settings, cause))}. Leave it out{advice}."
            )


def fewest_bars(settings: Settings) -> int:
    return lookback(settings) + FEWEST_STEPS


def with_pooled_schedule(settings: Settings, steps: int) -> Settings:
    """How long to learn from that many (bar, asset) steps. `episodes` counts rounds of updates."""
    batch = settings.batch or (POOLED_BATCH // 8 if settings.encoder in SEQUENCE_ENCODERS else POOLED_BATCH)
    updates = min(max(POOLED_PASSES * steps // POOLED_BATCH, UPDATES), MOST_POOLED_UPDATES)
    settings = _filled(settings, batch=batch, episodes=POOLED_ROUNDS, learning_rate=0.01)
    decay = WEIGHT_DECAY if settings.optimizer == "adamw" else 0.0
    return _filled(settings, updates=math.ceil(updates / int(settings.episodes or 1)), weight_decay=decay)


def check_length(settings: Settings, bars: int) -> None:
    if bars < fewest_bars(settings):
        raise DataError(
            f"Too few bars to train on: {bars}, where {lookback(settings)} warm the features up and at least "
            f"{FEWEST_STEPS} must follow. Give a longer history."
        )


def with_schedule(settings: Settings, assets: int, bars: int, *, fresh: bool = False) -> Settings:
    """How long and in what portions to learn from that many bars."""
    check_length(settings, bars)
    steps = bars - lookback(settings) - 2
    length = min(settings.episode_bars, steps)
    shallow = settings.head == "cost" and settings.encoder not in SEQUENCE_ENCODERS and len(settings.hidden) < 2
    task = task_of(settings)
    groups = 1 if task.spread else assets
    batch = (128 if settings.encoder in SEQUENCE_ENCODERS else 512) * min(1, 3 / groups)
    actions = task.action_space(settings, [str(asset) for asset in range(assets)], 1.0).actions
    batch = min(batch, 5000 / len(actions))  # each step weighs every action
    settings = _filled(
        settings.updated(episode_bars=length),
        episodes=PASSES * math.ceil(min(steps, MOST_STEPS / PASSES) / length),
        replay=MOST_REPLAY
        if fresh
        else min(MOST_REPLAY, max(settings.batch or 512, length * math.ceil(steps / length))),
        batch=min(settings.replay or 512, max(32, int(batch))),
        learning_rate=0.05 if shallow and settings.optimizer != "rmsprop" else 0.01,
        targets="every" if settings.n_step == 1 else "taken",
        weight_decay=WEIGHT_DECAY if settings.optimizer == "adamw" else 0.0,
    )
    episodes = int(settings.episodes or 1)
    settings = _filled(settings, parallel=max(1, min(4096, MOST_STEPS // length, math.ceil(episodes / PASSES))))
    rounds = math.ceil(episodes / int(settings.parallel or 1)) * math.ceil(length / (settings.update_every or length))
    return _filled(settings, updates=math.ceil(UPDATES / rounds))
