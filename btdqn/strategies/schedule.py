"""Which agent decides when, and on bars of which size."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btdqn.errors import SettingsError
from btdqn.feeds.clock import bar_size, size_name
from btdqn.outputs import agent_file
from btdqn.rl_core.agent import Agent

AgentLike = Agent | str | os.PathLike[str]
ALWAYS = int(np.iinfo(np.int64).min)


def as_agent(agent: object) -> Agent:
    if isinstance(agent, str | os.PathLike):
        return Agent.load(agent_file(agent))
    if not isinstance(agent, Agent):
        raise SettingsError(f"agent must be an Agent or the path of one, not {type(agent).__name__}.")
    return agent


def as_schedule(agents: AgentLike | Mapping[Any, AgentLike]) -> list[tuple[int, Agent]]:
    """(start in Unix nanoseconds, agent), in order. A start without a zone is read as the feed's own time."""
    if not isinstance(agents, Mapping):
        return [(ALWAYS, as_agent(agents))]
    try:
        starts = [pd.Timestamp(str(start)).as_unit("ns").value for start in agents]
    except ValueError as error:
        raise SettingsError(f"The keys of a schedule of agents must be dates or times: {error}") from error
    schedule = sorted(zip(starts, map(as_agent, agents.values()), strict=True), key=lambda entry: entry[0])
    kinds = {(a.settings.task, a.task.universe or len(a.assets), a.settings.data_columns) for _, a in schedule}
    if len(kinds) != 1:
        raise SettingsError(
            "A schedule needs one or more agents, all with the same task, columns and number of assets."
        )
    return schedule


def bar_size_complaint(agent: Agent, times: pd.DatetimeIndex) -> str | None:
    size, own = bar_size(times), pd.Timedelta(seconds=agent.bar_seconds)
    if agent.made_up or 1 / 1.4 < size / own < 1.4:
        return None
    return (
        f"The bar size is {size_name(size)}, but the agent learned on bars of {size_name(own)}. "
        "Resample the bars, or train an agent on this size."
    )
