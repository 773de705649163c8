"""The jobs that the API takes. Each calls the function behind the command of the same name."""

import shlex
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

import btdqn
from btdqn.errors import SettingsError
from btdqn.feeds.options import READING_FLAGS, Options
from btdqn.progress import Stages
from btdqn.reports.pages import save_run
from btdqn.reports.report import verdict_in_full
from btdqn.settings import Settings, suggestion
from btdqn.studies.result import Result
from btdqn.web.workspace import AGENT_FILES, PRICE_FILES, Workspace

Number = float | str | None  # text may be a percentage, like "0.1%"


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    def given(self, *names: str) -> dict[str, Any]:
        return self.model_dump(include=set(names) or None, exclude_none=True)


_OFFERED = {name: str if about["value"] else bool for name, about in READING_FLAGS.items() if about["web"]}
_FIELDS: dict[str, Any] = {name: (kind | None, None) for name, kind in _OFFERED.items()}
Reading: Any = create_model("Reading", __base__=Strict, **_FIELDS)


class BaseSpec(Strict):
    data: list[str] = Field(min_length=1, max_length=50)
    reading: Reading = Reading()
    name: str | None = None

    def check(self, space: Workspace) -> None:
        """Refuse at once what is plainly wrong."""
        self.files(space)
        Options.of(**self.reading.given())
        self.destination(space)

    def files(self, space: Workspace) -> list[Path]:
        return [space.file(name, PRICE_FILES) for name in self.data]

    def destination(self, space: Workspace) -> Path | None:
        return space.unused("runs", self.stem)

    @property
    def stem(self) -> str:
        return self.name or "-".join(PurePosixPath(name).stem[:20] for name in self.data[:3])

    def read(self, space: Workspace, settings: Settings) -> Any:
        return btdqn.read_market(*self.files(space), columns=settings.data_columns, **self.reading.given())

    def deliver(self, result: Result, out: Path, words: list[str], options: dict[str, Any]) -> dict[str, Any]:
        """Save a run, with the command that makes it again from the app's folder."""
        words = ["btdqn", *words, *(f"./{name}" for name in self.data)]
        for name, value in (options | self.reading.given()).items():
            flag = READING_FLAGS[name]["flag"] if name in READING_FLAGS else f"--{name.replace('_', '-')}"
            on, *off = flag.split("/")
            words += [on] if value is True else off if value is False else [on, str(value)]
        result.summary["command"] = shlex.join([*words, "--out", "runs/again"])
        save_run(result, out)
        return {"message": verdict_in_full(result.summary)}


class CheckSpec(BaseSpec):
    kind: Literal["check"]

    def destination(self, space: Workspace) -> None:
        return None

    def do(self, space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        assets = btdqn.feeds.check(*self.files(space), **self.reading.given())
        lines = []
        for one in assets:
            size = f" of {one['bar_size']}" if one["bar_size"] else ""
            lines += [f"{one['name']}: {one['bars']:,} bars{size}, {one['first']} to {one['last']}."]
            lines += one["notes"] + one["warnings"]
        return {"message": "\n".join(assets.summary or lines), "assets": assets}


class LearningSpec(BaseSpec):
    preset: str | None = None
    settings: dict[str, Any] = {}

    def check(self, space: Workspace) -> None:
        super().check(space)
        self.chosen()

    def chosen(self) -> Settings:
        # Settings are passed on as keywords, among which `train_on` would read any file.
        known = asdict(Settings())
        for name in self.settings.keys() - known.keys():
            raise SettingsError(f"There is no setting {name!r}.{suggestion(name, known)}")
        return Settings().updated(self.preset, **self.settings)


class TrainSpec(LearningSpec):
    kind: Literal["train"]

    def destination(self, space: Workspace) -> Path:
        return space.unused("agents", self.stem, AGENT_FILES[0])

    def do(self, space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        agent = btdqn.train(
            self.read(space, self.chosen()),
            preset=self.preset,
            progress=lambda done, total: progress("Episodes", done, total),
            **self.settings,
        )
        agent.save(out)
        return {"message": "\n".join([f"Trained: {agent.description}.", *agent.facts.get("notes", ())])}


class RunSpec(LearningSpec):
    kind: Literal["run"]
    folds: int | None = Field(None, ge=1, le=100)
    seeds: int | None = Field(None, ge=1, le=100)
    trials: int | None = Field(None, ge=1)

    def do(self, space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        options, chosen = self.given("preset", "folds", "seeds", "trials"), self.chosen()
        # One process, so that ending it ends the job.
        result = btdqn.run(self.read(space, chosen), workers=1, progress=progress, **options, **self.settings)
        sets = [word for name in self.settings for word in ("--set", f"{name}={getattr(chosen, name)}")]
        return self.deliver(result, out, ["run", *sets], options)


class BacktestSpec(BaseSpec):
    kind: Literal["backtest"]
    agent: str
    fee: Number = None
    slippage: Number = None
    cash: Number = None
    in_sample: bool = False
    trials: int | None = Field(None, ge=1)

    def check(self, space: Workspace) -> None:
        super().check(space)
        space.file(self.agent, AGENT_FILES)
        Settings(**self.given("fee", "slippage", "cash"))

    def do(self, space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        agent = btdqn.Agent.load(space.file(self.agent, AGENT_FILES))
        market, options = self.read(space, agent.settings), self.given("fee", "slippage", "cash", "in_sample", "trials")
        progress("Backtesting, with baselines and other fees", 0, 0)
        result = btdqn.backtest(agent, market, thorough=True, workers=1, **options)
        return self.deliver(result, out, ["backtest", f"./{self.agent}"], options)


JobSpec = Annotated[CheckSpec | TrainSpec | RunSpec | BacktestSpec, Field(discriminator="kind")]
