"""A study in an Optuna storage. A trial is written at once with its returns, so a kill leaves no half of one."""

import base64
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import sqlalchemy
from optuna.trial import FrozenTrial

from btdqn.errors import StorageError
from btdqn.outputs import DATABASE, POINTER
from btdqn.settings import Settings
from btdqn.storage import check_format, check_same, expanded, replacing, without_secrets
from btdqn.studies.tuning.search import as_optuna
from btdqn.studies.tuning.space import Space
from btdqn.studies.tuning.trials import Trial

FORMAT = 2
# Where today's differ:
DEFAULTS_OF_FORMAT_1 = {"slippage": 0.0, "half_life": 10_000, "screening": None, "min_evidence": 1.0, "gamma": 0.9}
SPACE_OF_FORMAT_1: Space = {"min_evidence": [None, 0.5, 1.0, 2.0]}
EARLIER_TASK = "rotation"  # of several assets in format 1, and with max_position until it was refused
PIECE = 60_000  # characters: MySQL's TEXT holds 65,535


class StudyStorage:
    def __init__(self, folder: Path, storage: str | None, space: Space, terms: Mapping[str, Any]) -> None:
        """Open the folder's study, or begin it. `terms` are what must not change while it lasts."""
        if storage is not None and "://" not in str(storage):
            raise StorageError("A storage is a URL like postgresql://user:password@host/database or sqlite:///a.db.")
        self._space, self._pointer = space, folder / POINTER
        self._place = folder / DATABASE if storage is None else without_secrets(storage)
        version = FORMAT
        where = {"storage": DATABASE if storage is None else self._place}
        name = "btdqn" if storage is None else folder.resolve().name
        with self._explained():
            if self._pointer.exists():
                pointer = json.loads(self._pointer.read_text(encoding="utf-8"))
                check_format(pointer["format"], FORMAT, self._pointer)
                check_same(f"The study in {folder}", {"storage": pointer["storage"]}, where)
                name, version = pointer["name"], pointer["format"]
            url = sqlalchemy.URL.create("sqlite", database=str(self._place)).render_as_string()
            self._storage = optuna.storages.RDBStorage(storage or url)
            self._study = optuna.create_study(
                storage=self._storage, study_name=name, direction="maximize", load_if_exists=True
            )
            stored, trials = self._study.user_attrs, self._study.get_trials(deepcopy=False)
            if stored or trials:
                check_format(stored.get("btdqn", {}).get("format"), FORMAT, f"The study {name!r} in {self._place}")
                check_same(f"The study in {folder}", _in_todays_terms(stored["btdqn"], terms), terms)
            else:
                self._study.set_user_attr("btdqn", {"format": FORMAT, "terms": terms})
            self.trials = {trial.number: trial for trial in map(_read, trials)}
        with replacing(self._pointer) as scratch:
            scratch.write_text(json.dumps({"format": version, "name": name} | where), encoding="utf-8")

    def add(self, trial: Trial) -> None:
        packed = "" if trial.returns is None else base64.b64encode(trial.returns.astype("<f4").tobytes()).decode()
        pieces = {f"returns {n}": packed[at : at + PIECE] for n, at in enumerate(range(0, len(packed), PIECE))}
        about = {name: value for name, value in vars(trial).items() if name not in ("returns", "held")}
        with self._explained():
            self._study.add_trial(as_optuna(trial, self._space, btdqn=about, held=trial.held, **pieces))
        self.trials[trial.number] = trial

    def judge(self, number: int) -> int:
        """Record that this trial is about to meet the held-out bars, and say how many have."""
        with self._explained():
            judged = sorted({*self._study.user_attrs.get("judged", ()), number})
            self._study.set_user_attr("judged", judged)
        return len(judged)

    def discard(self) -> None:
        with self._explained():
            optuna.delete_study(study_name=self._study.study_name, storage=self._storage)
            self._pointer.unlink()

    def close(self) -> None:
        self._storage.remove_session()
        self._storage.engine.dispose()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        # Drivers quote what they were given, so neither their words nor the chain of causes is passed on.
        try:
            yield
        except ImportError:
            raise StorageError(
                f"The driver for {self._place} is not installed. Install it, such as psycopg or mysqlclient."
            ) from None
        except (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.OptunaError, OSError, RuntimeError) as error:
            cause = type(getattr(error.__cause__ or error, "orig", error)).__name__
            raise StorageError(
                f"Cannot use the study in {self._place} ({cause}). Check that it is a database that you can reach and "
                "write to; a storage is a URL like postgresql://user:password@host/database."
            ) from None
        except (ValueError, KeyError, TypeError):
            raise StorageError(f"The study in {self._place} is damaged, or that is not a storage URL.") from None


def defaults_of(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The defaults with which a folder's study began, where they have changed since."""
    with suppress(OSError, ValueError, LookupError, TypeError):  # opening the study says what is wrong with it
        if json.loads((expanded(folder) / POINTER).read_bytes())["format"] == 1:
            return DEFAULTS_OF_FORMAT_1
    return {}


def _in_todays_terms(stored: dict[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that came after the study began had its default, or the value that does as that release did."""
    began = stored["terms"]
    older = stored["format"] == 1
    if not began["task"] and now["task"] == EARLIER_TASK:
        began = began | {"task": EARLIER_TASK}
    defaults = json.loads(json.dumps(asdict(Settings()))) | (DEFAULTS_OF_FORMAT_1 if older else {})
    newer = (name for name in defaults if name in now and f"the space of {name}" not in began)
    return {name: defaults[name] for name in newer} | began


def _read(stored: FrozenTrial) -> Trial:
    attributes = stored.user_attrs
    packed = "".join(attributes.get(f"returns {n}", "") for n in range(len(attributes)))
    returns = np.frombuffer(base64.b64decode(packed), "<f4") if packed else None
    return Trial(**attributes["btdqn"], returns=returns, held=attributes.get("held"))
