"""Which agent decides when."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btdqn.errors import SettingsError
from btdqn.rl_core.agent import Agent

AgentLike = Agent | str | os.PathLike[str]
ALWAYS = int(np.iinfo(np.int64).min)


def as_agent(agent: object) -> Agent:
    if isinstance(agent, str | os.PathLike):
        return Agent.load(agent)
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
