"""The jobs that the API takes. Each calls the function behind the command of the same name."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

import btdqn
from btdqn.errors import DataError, SettingsError, flag
from btdqn.feeds.columns.reading import with_benchmark_read
from btdqn.feeds.files.cells import MAX_ASSETS
from btdqn.feeds.options import READING, Option, Options
from btdqn.progress import Stages
from btdqn.reports.pages import save_run
from btdqn.settings import Settings, suggestion
from btdqn.studies.result import Result
from btdqn.web import endings
from btdqn.web.controls import JOB_OPTIONS, READING_OPTIONS, SETTINGS
from btdqn.web.workspace import AGENT_FILES, Workspace, shortened


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


def is_setting(name: str, option: Option) -> bool:
    """Such a value may be text, like "0.1%", and `Settings` checks it."""
    return name in SETTINGS and option.usage == SETTINGS[name].usage


def fields_of(title: str, options: Mapping[str, Option]) -> Any:
    """A model with a field for each option."""

    def declared(name: str, option: Option) -> tuple[Any, Any]:
        kinds: dict[type, Any] = {list: list[str] | str, Path: list[str] if option.repeated else str}
        kind = float | str if is_setting(name, option) else kinds.get(option.kind, option.kind)
        return kind | None, Field(None, ge=option.within[0], le=option.within[1], description=option.meaning)

    fields: dict[str, Any] = {name: declared(name, option) for name, option in options.items()}
    return create_model(title, __base__=Strict, **fields)


Reading = fields_of("Reading", READING_OPTIONS)
TrainOptions, RunOptions, TuneOptions, BacktestOptions, DecideOptions = (
    fields_of(kind, JOB_OPTIONS[kind]) for kind in ("train", "run", "tune", "backtest", "decide")
)


class BaseSpec(Strict):
    kind: str
    data: list[str] = Field(min_length=1, max_length=MAX_ASSETS)
    reading: Reading = Reading()  # type: ignore[valid-type]
    name: str | None = None

    def check(self, space: Workspace) -> None:
        """Refuse at once what is plainly wrong."""
        self.inputs(space)
        for together in (self.data, getattr(self, "train_on", None) or ()):
            space.check_distinct(together)
        Options.of(**self.given(READING))
        self.destination(space)

    @property
    def own_options(self) -> Mapping[str, Option]:
        return JOB_OPTIONS.get(self.kind, {})

    def given(self, options: Mapping[str, Option], source: Callable[[str], Any] = str) -> dict[str, Any]:
        """Those of the options that are set, with `source` applied to each name of a price file or folder."""
        values, given = vars(self) | vars(self.reading), dict[str, Any]()
        for name, option in options.items():
            # A switch that is off is not set, unless a flag of its own says so.
            if (value := values[name]) in (None, []) or not option.words(value):
                continue
            if option.kind is Path:
                value = [*map(source, value)] if option.repeated else source(value)
            given[name] = value
        return given

    def inputs(self, space: Workspace) -> list[Path]:
        names = list(self.data)
        self.given({**READING_OPTIONS, **self.own_options}, names.append)
        return [*map(space.source, names)]

    def destination(self, space: Workspace) -> Path | None:
        return space.unused("runs", self.stem)

    @property
    def stem(self) -> str:
        joined = "-".join(PurePosixPath(name).stem[:20] or "all" for name in self.data[:3])
        return self.name or shortened(joined)

    def read(self, space: Workspace, settings: Settings, progress: Stages) -> tuple[Any, dict[str, Any]]:
        """The market, and the job's own options as keywords."""
        progress("Reading the prices", 0, 0)
        reading = self.given(READING_OPTIONS, space.source) | {"columns": settings.data_columns}
        market = btdqn.read_market(*map(space.source, self.data), **reading)
        options = with_benchmark_read(self.given(self.own_options, space.source), reading)
        if "train_on" in options:
            alike = {name: value for name, value in reading.items() if name not in ("start", "end", "tickers")}
            options["train_on"] = btdqn.read_market(*options["train_on"], **alike)
        progress("Preparing", 0, 0)
        return market, options

    def deliver(self, result: Result, out: Path, words: list[str]) -> dict[str, Any]:
        """Save a run, with the command that makes it again from the app's folder."""
        options, local = {**self.own_options, **READING_OPTIONS}, "./{}".format
        words = ["btdqn", self.kind, *words, *map(local, self.data)]
        for name, value in self.given(options, local).items():
            words += options[name].words(value)
        result.summary["command"] = shlex.join([*words, "--out", "runs/again"])
        save_run(result, out)
        return endings.judged(result.summary)


class CheckSpec(BaseSpec):
    kind: Literal["check"]

    def destination(self, space: Workspace) -> None:
        return None

    def do(self, space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        market, _ = self.read(space, Settings(), progress)
        return endings.checked(market)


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

    def study(self, function: Callable[..., Result], space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        """Call `btdqn.run` or `btdqn.tune`, and save its result."""
        chosen = self.chosen()
        market, options = self.read(space, chosen, progress)
        # One process, so that ending it ends the job.
        result = function(market, preset=self.preset, workers=1, progress=progress, **options, **self.settings)
        words = [word for name in self.settings for word in ("--set", f"{name}={getattr(chosen, name)}")]
        if self.preset:
            words += ["--preset", self.preset]
        return self.deliver(result, out, words)


class TrainSpec(TrainOptions, LearningSpec):  # type: ignore[misc, valid-type]
    kind: Literal["train"]

    def destination(self, space: Workspace) -> Path:
        return space.unused("agents", self.stem, AGENT_FILES[0])

    def do(self, space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        market, options = self.read(space, self.chosen(), progress)
        agent = btdqn.train(
            market,
            preset=self.preset,
            progress=lambda done, total: progress("Episodes", done, total),
            **options,
            **self.settings,
        )
        agent.save(out)
        return endings.told([f"Trained: {agent.description}.", *agent.facts.get("notes", ())])


class RunSpec(RunOptions, LearningSpec):  # type: ignore[misc, valid-type]
    kind: Literal["run"]

    def do(self, space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        return self.study(btdqn.run, space, out, progress)


class TuneSpec(TuneOptions, LearningSpec):  # type: ignore[misc, valid-type]
    kind: Literal["tune"]

    def do(self, space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        return self.study(lambda market, **options: btdqn.tune(market, out, **options), space, out, progress)


class AgentSpec(BaseSpec):
    agent: str

    def check(self, space: Workspace) -> None:
        super().check(space)
        Settings(**self.given({name: one for name, one in self.own_options.items() if is_setting(name, one)}))

    def inputs(self, space: Workspace) -> list[Path]:
        return [*super().inputs(space), space.file(self.agent, AGENT_FILES)]

    def load(self, space: Workspace) -> Any:
        return btdqn.Agent.load(space.file(self.agent, AGENT_FILES))


class BacktestSpec(BacktestOptions, AgentSpec):  # type: ignore[misc, valid-type]
    kind: Literal["backtest"]

    def do(self, space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        agent = self.load(space)
        market, options = self.read(space, agent.settings, progress)
        options["start"] = options.pop("first", None)
        # Left out, `in_sample` means what it does to the command, which falls back on the seen bars.
        if self.in_sample is False and btdqn.simulate(agent, market, **options).summary["sample"] == "in-sample":
            raise DataError(
                f"No unseen bars are left to test on: the agent learned from bars up to {agent.seen_dates[-1][1]}. "
                f"Give later prices, or clear {flag('end')}; or train again with an earlier one. To trade the seen "
                f"bars with no verdict, choose {flag('in_sample', True)}."
            )
        progress("Backtesting, with baselines and other fees", 0, 0)
        result = btdqn.backtest(agent, market, thorough=True, workers=1, **options)
        return self.deliver(result, out, [f"./{self.agent}"])


class DecideSpec(DecideOptions, AgentSpec):  # type: ignore[misc, valid-type]
    kind: Literal["decide"]
    holdings: dict[str, float] | str | None = Field(None, description="Units by asset, or the text of a CSV file.")

    def destination(self, space: Workspace) -> None:
        return None

    def do(self, space: Workspace, out: Path, progress: Stages) -> dict[str, Any]:
        progress("Deciding", 0, 0)
        holdings: Any = self.holdings
        options = self.given({**READING_OPTIONS, **self.own_options}, space.source)
        if isinstance(self.holdings, str):  # it is read as the price files are
            holdings = out.with_name("holdings.csv")
            try:
                holdings.write_text(self.holdings, options.get("encoding", "utf-8"))
            except (LookupError, UnicodeError) as error:
                raise SettingsError(f"The holdings do not go with {flag('encoding')}: {error}.") from None
        data = [*map(space.source, self.data)]
        return endings.decided(btdqn.decide(self.load(space), data, holdings=holdings, **options))


JobSpec = Annotated[CheckSpec | TrainSpec | RunSpec | TuneSpec | BacktestSpec | DecideSpec, Field(discriminator="kind")]
