"""Which settings to try next.

Trials go in waves, and a wave is drawn only from the waves before it. So a trial's settings follow from its number,
whatever the number of workers, the order in which they finish, and however often the study was resumed.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from btdqn.studies.tuning.space import Range, Space, is_whole
from btdqn.studies.tuning.trials import COMPLETE, FAILED, PRUNED, Trial

WAVE = 16
STATES = {COMPLETE: TrialState.COMPLETE, PRUNED: TrialState.PRUNED, FAILED: TrialState.FAIL}


def waves(trials: int) -> Iterator[range]:
    """The numbers of each wave. Waves grow with the study, so that a large one keeps more workers busy."""
    first = 0
    while first < trials:
        stop = first + max(WAVE, first // 2)
        yield range(first, min(stop, trials))
        first = stop


@contextmanager
def quiet() -> Iterator[None]:
    """Optuna logs every study that is opened."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def proposals(space: Space, earlier: Sequence[Trial], seed: int) -> Iterator[dict[str, Any]]:
    """Settings that have not been tried, by Optuna's TPE. Take no more than the space has left."""
    seed = int(np.random.SeedSequence([seed, len(earlier)]).generate_state(1)[0])
    guided, blind = optuna.samplers.TPESampler(seed=seed, constant_liar=True), optuna.samplers.RandomSampler(seed)
    study, shapes = optuna.create_study(direction="maximize", sampler=guided), distributions(space)
    known = [as_optuna(trial, space) for trial in earlier]
    study.add_trials(trial for trial in known if trial.params.keys() == space.keys())
    tried = {json.dumps(trial.params, sort_keys=True) for trial in known}
    while True:
        asked = study.ask(shapes)
        if (key := json.dumps(asked.params, sort_keys=True)) in tried:
            study.tell(asked, state=TrialState.FAIL)
            study.sampler = blind  # TPE may never leave its favourite
        else:
            tried.add(key)
            study.sampler = guided
            yield {name: json.loads(v) if isinstance(v, str) else v for name, v in asked.params.items()}


def distributions(space: Space) -> dict[str, BaseDistribution]:
    """Choices are written as JSON, since Optuna stores no lists."""
    shapes: dict[str, Any] = {}
    for name, values in space.items():
        if isinstance(values, Range):
            shapes[name] = (IntDistribution if is_whole(values) else FloatDistribution)(*values)  # type: ignore[arg-type]
        else:
            shapes[name] = CategoricalDistribution([json.dumps(value) for value in values])
    return shapes


def as_optuna(trial: Trial, space: Space, **attributes: Any) -> FrozenTrial:
    """The trial with those of its settings that lie in the space; the defaults need not."""
    params, shapes = {}, {}
    for name, shape in distributions(space).items():
        values, value = space[name], trial.settings[name]
        if isinstance(values, Range):
            inside = value is not None and values.low <= value <= values.high
        else:
            inside = (value := json.dumps(value)) in map(json.dumps, values)
        if inside:
            params[name], shapes[name] = value, shape
    return optuna.trial.create_trial(
        state=STATES[trial.state],
        value=trial.sharpe,
        params=params,
        distributions=shapes,
        intermediate_values=dict(enumerate(trial.steps)),
        user_attrs=attributes,
    )
