"""The settings that a study searches: for each, a list of choices or a range."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from btdqn.errors import SettingsError, flag
from btdqn.rl_core.defaults import with_network
from btdqn.rl_core.portfolio.tasks import SHAPE_OF_BARS, task_of
from btdqn.settings import COSTS, Settings, read_toml, setting_name, suggestion
from btdqn.settings.values import checked


class Range(NamedTuple):
    low: float  # whole numbers are searched where the ends are ints
    high: float
    log: bool = False


Space = dict[str, list[Any] | Range]

DECLARED = {declared.name: declared for declared in fields(Settings)}
UNSEARCHABLE = {
    **dict.fromkeys(COSTS, "the broker sets it, and the kindest would win"),
    "price_limit": "the exchange sets it",
    "risk_free": "it sets the score, and the lowest would win",
    "seed": "the luckiest would win",
    "task": "the trials would answer different questions",
    "eligible": "all trials trade the same assets",
    "device": "it is no part of the agent",
}
USES = "uses "  # before a column's name: whether a trial's agent reads it
DEFAULT: Space = {
    "learning_rate": Range(0.005, 0.1, log=True),
    "weight_decay": Range(0.03, 1.0, log=True),
    "gamma": [0.5, 0.8, 0.9, 0.97],
    "hidden": [(16,), (32,), (64,), (32, 32)],
    "features": [("trend",), ("trend", "volatility"), ("trend", "rsi", "bollinger"), ("trend", "macd", "activity")],
    "window": [20, 60, 120, 240],
    "min_evidence": [None, 1.0, 1.65, 2.33],  # luck passes these once in 6, 20 and 100
}
FOR_UNIVERSE: Space = {  # around an allocation's own defaults
    "learning_rate": Range(0.003, 0.03, log=True),
    "gamma": [0.8, 0.9, 0.95, 0.98],
    "hidden": [(16,), (32,), (64,), (64, 64)],
    "features": [
        ("trend",),
        ("trend", "returns", "candle"),
        SHAPE_OF_BARS,
        (*SHAPE_OF_BARS, "rsi", "bollinger", "macd"),
    ],
}


def default_space(settings: Settings, fixed: Collection[str], bars: int) -> Space:
    """The task's, less what the user fixed and what does not suit these settings or so few training bars."""
    space, task = (
        dict(DEFAULT, window=[window for window in DEFAULT["window"] if window <= bars // 4]),
        task_of(settings),
    )
    if task.universe:
        space |= FOR_UNIVERSE
    else:
        space["features"] = [(*features, *task.features[1:]) for features in space["features"]]  # type: ignore[misc]
    unsuited = {
        "features": settings.features is not None,  # a preset's inputs are what makes it that system
        "window": settings.window is not None or not space["window"],
        "hidden": settings.encoder == "linear",
        "weight_decay": settings.optimizer != "adamw",  # for which the range is meant
        "min_evidence": settings.min_evidence is None,
    }
    space = {name: values for name, values in space.items() if name not in fixed and not unsuited.get(name)}
    if not space:
        raise SettingsError(f"Every setting of the default search is fixed. Name others with {flag('space')}.")
    return space


def read_space(source: str | os.PathLike[str] | Mapping[str, Any], fixed: Collection[str]) -> Space:
    """The user's space, from a TOML file or a mapping of the same shape."""
    table = read_toml(source) if isinstance(source, str | os.PathLike) else source
    if not isinstance(table, Mapping) or not table:
        raise SettingsError("The search space is empty. Write a line for each setting, like gamma = [0.5, 0.9].")
    space = {}
    for name, values in sorted(((setting_name(str(key)), table[key]) for key in table), key=lambda item: item[0]):
        if name not in DECLARED:
            raise SettingsError(f"The search space names {name!r}, which is no setting.{suggestion(name, DECLARED)}")
        if name in UNSEARCHABLE:
            raise SettingsError(f"{name} cannot be searched: {UNSEARCHABLE[name]}. Fix it with --set {name}=VALUE.")
        if name in fixed:
            raise SettingsError(f"{name} is both fixed and in the search space. Take it out of one of them.")
        space[name] = _range(name, values) if isinstance(values, Mapping) else _choices(name, values)
    return space


def _choices(name: str, values: Any) -> list[Any] | Range:
    if not isinstance(values, list | tuple | range) or not values:
        raise SettingsError(
            f"In the search space, {name} must be a list of choices or a range like {{ low = 1, high = 9 }}, "
            f"not {values!r}. Fix a single value with --set {name}=VALUE."
        )
    choices = [checked(DECLARED[name], value) for value in values]
    if len(set(choices)) < len(choices):
        raise SettingsError(f"In the search space, {name} repeats a choice. A choice that is a list is [[32, 32]].")
    if name == "features":
        for features in filter(None, choices):
            with_network(Settings(features=features), 1, 1000, 1)  # refuses an unknown one
    return choices


def _range(name: str, table: Mapping[str, Any]) -> Range:
    table = {setting_name(str(key)): value for key, value in table.items()}
    if table.keys() - {"log"} != {"low", "high"} or not isinstance(log := table.get("log", False), bool):
        raise SettingsError(f"The range of {name} takes low, high and perhaps log = true, not {table}.")
    low, high = (checked(DECLARED[name], table[end]) for end in ("low", "high"))
    if not {type(low), type(high)} <= {int, float}:
        raise SettingsError(f"{name} cannot range from {table['low']!r} to {table['high']!r}. List its choices.")
    if low >= high or (log and low <= 0):
        raise SettingsError(f"The range of {name} needs {'0 < ' * log}low < high, not {low:g} and {high:g}.")
    return Range(low, high, log)


def column_choices(columns: Collection[str], fixed: Collection[str]) -> Space:
    if not columns or "columns" in fixed:
        raise SettingsError(
            f"{flag('choose_columns')} tries each of your own columns in and out. Give some with "
            f"{flag('columns', spelled='--column')} or {flag('watch')}, and leave columns out of the search space."
        )
    return {f"{USES}{name}": [True, False] for name in columns}


def with_trial(settings: Settings, trial: Mapping[str, Any]) -> Settings:
    """The settings with those that a trial drew."""
    changes = {name: value for name, value in trial.items() if not name.startswith(USES)}
    columns = [name for name in settings.columns if trial.get(f"{USES}{name}", True)]
    return settings.updated(**{"columns": columns} | changes)


def size(space: Space) -> float:
    """How many different trials there are."""
    return math.prod(
        len(values) if isinstance(values, list) else values.high - values.low + 1 if is_whole(values) else math.inf
        for values in space.values()
    )


def is_whole(values: Range) -> bool:
    return isinstance(values.low, int)
