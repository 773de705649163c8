"""A study's winner as a TOML file for `--config`."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from btdqn.settings import Settings
from btdqn.storage import replacing
from btdqn.studies.tuning.space import with_trial
from btdqn.studies.tuning.trials import COMPLETE, Trial

BEST = "best.toml"


def write_winner(folder: Path, settings: Settings, best: Trial, tried: Sequence[Trial]) -> str:
    """Write it, unless the user has changed the file, and say what was done."""
    path, text = folder / BEST, _toml(settings, best)
    ours = (_toml(settings, trial) for trial in tried if trial.state == COMPLETE)
    if path.exists() and path.read_bytes() not in map(str.encode, ours):
        return f"{BEST} is yours or was changed, so the winner's settings were not written to it."
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())
    kept = with_trial(settings, best.settings).columns
    unused = [name for name in settings.columns if name not in kept]
    chosen = f" It does without {', '.join(unused)}." if unused else ""
    return f"The winner's settings are in {BEST} in the study's folder, for --config.{chosen}"


def _toml(settings: Settings, trial: Trial) -> str:
    """What differs from the defaults. JSON's strings, numbers and lists are TOML's too, but TOML has no null."""
    chosen = with_trial(settings, trial.settings)
    own = {name: value for name, value in asdict(chosen).items() if name not in chosen.unused}
    usual = asdict(Settings())
    values = {name: value for name, value in own.items() if value != usual[name] or value != getattr(settings, name)}
    lines = (f"{name} = {json.dumps('none' if v is None else v, ensure_ascii=False)}\n" for name, v in values.items())
    return f"# The settings of trial {trial.number}, the winner of a study.\n{''.join(lines)}"
