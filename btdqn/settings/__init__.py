"""All the settings as one flat object, and the combinations of them that make no sense."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Literal, Self, get_args, get_origin

from btdqn.errors import SettingsError, setting
from btdqn.settings.files import preset_about, preset_names, preset_path, read_toml, setting_name
from btdqn.settings.groups import (
    SEQUENCE_ENCODERS,
    CostSettings,
    InputSettings,
    LearnerSettings,
    LimitSettings,
    NetworkSettings,
    ScheduleSettings,
    TaskSettings,
)
from btdqn.settings.values import checked, kinds_of, split_list, suggestion

__all__ = [
    "COSTS",
    "Settings",
    "describe",
    "preset_about",
    "preset_names",
    "preset_path",
    "read_toml",
    "setting_name",
    "split_list",
    "suggestion",
]

COSTS = tuple(declared.name for declared in fields(CostSettings))
POOLED = {  # what learning from a whole universe at once fixes
    "head": "cost",
    "reward": "log_return",
    "account_inputs": "holding",
    "calibrate": False,
    "shared": True,
    "targets": "every",
    "n_step": 1,
    "prioritized": False,
    "equal_weight": True,
}
EPISODIC = (  # what it has no use for, as it plays no episodes and is tied to no asset
    *("epsilon", "epsilon_decay", "epsilon_end", "replay", "parallel", "update_every", "episode_bars", "end_below"),
    "refit_bars",
)


@dataclass(frozen=True, kw_only=True)
class Settings(
    ScheduleSettings, LearnerSettings, NetworkSettings, InputSettings, LimitSettings, CostSettings, TaskSettings
):
    """How an agent is trained and how it trades. Most `None`s are worked out from the bars when training starts."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            if (value := getattr(self, declared.name)) is not declared.default:
                object.__setattr__(self, declared.name, checked(declared, value))
        for message in self._clashes():
            raise SettingsError(message)

    def _clashes(self) -> Iterator[str]:
        """Between the groups, and then within each."""
        task = setting("task", self.task)
        for name, tasks in self.task_specific.items():
            if self.task not in (None, *tasks):
                given = setting(name, getattr(self, name))
                yield f"{given} does not go with {task}: {given} needs {setting('task', ' or '.join(tasks))}."
        if self.task == "allocation":
            rotation = setting("task", "rotation")
            if self.max_position < 1:
                given = setting("max_position", self.max_position)
                yield f"{given} does not go with {task}. Use {setting('max_weight')}, or use {rotation}."
            for name in self.unpooled:
                yield f"{setting(name, getattr(self, name))} does not go with {task}. Leave it out, or use {rotation}."
        if self.account_inputs == "units" and self.task not in (None, "portfolio"):
            yield f"{setting('account_inputs', 'units')} needs {setting('task', 'portfolio')}, not {task}."
        for name, suited in (("reward", "log_return"), ("account_inputs", "holding")):
            if self.head == "cost" and getattr(self, name) != suited:
                given = setting(name, getattr(self, name))
                yield f"{setting('head', 'cost')} does not go with {given}. Set {setting('head', 'joint')}."
        if self.members == 1 and self.min_evidence is not None:
            yield (
                f"{setting('min_evidence')} needs members that leave bars out, so {setting('members', 1)} needs "
                f"{setting('min_evidence', 'none')}."
            )
        if self.encoder in SEQUENCE_ENCODERS and self.history == 1:
            encoder = setting("encoder", self.encoder)
            yield f"{encoder} reads a sequence, so it needs a {setting('history')} of 2 or more."
        for group in (TaskSettings, LimitSettings, InputSettings, NetworkSettings, LearnerSettings):
            yield from group._clashes(self)

    @property
    def task_specific(self) -> dict[str, tuple[str, ...]]:
        """The settings that are set and that only some tasks have, with those tasks."""
        return {
            declared.name: declared.metadata["tasks"]
            for declared in fields(self)
            if declared.metadata["tasks"] and getattr(self, declared.name) != declared.default
        }

    @property
    def unpooled(self) -> list[str]:
        """The settings whose values do not go with learning from a whole universe at once."""
        return [name for name, value in POOLED.items() if getattr(self, name) not in (None, value)]

    @property
    def unused(self) -> dict[str, str]:
        """The settings that do nothing in training, each with the one that makes it so."""
        causes: dict[str, str] = {}
        if self.task == "allocation":
            causes |= dict.fromkeys(EPISODIC, "task")
        if not self.prioritized:
            causes |= dict.fromkeys(["priority_alpha", "priority_beta"], "prioritized")
        if self.head == "cost":
            causes["head_hidden"] = "head"
        if self.encoder == "linear":
            causes |= dict.fromkeys(["hidden", "head_hidden"], "encoder")
        return causes

    @property
    def discount(self) -> float:
        """`gamma`, once training has settled it."""
        return self.gamma or 0.0

    @property
    def training_fee(self) -> float:
        return self.fee if self.train_fee is None else self.train_fee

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


def describe() -> list[dict[str, str]]:
    """Name, default, choices and meaning of each setting, as `btdqn settings` and the docs show them."""
    return [
        {
            "name": declared.name,
            "default": "none" if declared.default is None else json.dumps(declared.default),
            "choices": ", ".join(get_args(kind)) if get_origin(kind := kinds_of(declared)[0]) is Literal else "",
            "meaning": declared.metadata["meaning"],
        }
        for declared in fields(Settings)
    ]
