"""The commands that train and test."""

import functools
import json
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import click

import btdqn
from btdqn import outputs, settings
from btdqn.commands import flags, own_flags
from btdqn.commands.steps import deliver, progress_bars, read, workers_on
from btdqn.storage import expanded


@click.command()
@flags.with_folder(default="runs/demo", show_default=True, help="Folder for the two runs.")
@flags.with_json
def demo(out: Path, as_json: bool) -> None:
    """Try a real market, and an allocation over a synthetic one, with no network."""
    from btdqn.commands import demo_runs
    from btdqn.reports.console import console

    for name in demo_runs.NAMES:
        outputs.check_folder(out / name, "run")
    with progress_bars() as progress:
        runs = list(demo_runs.demo(progress))
    for name, title, result in runs:
        console(stderr=as_json).print(f"\n{title}\n", style="underline", soft_wrap=True)
        deliver(result, out / name, as_json)


@click.command()
@flags.with_data
@flags.with_folder(help="Folder for the agent, the figures and report.html.")
@flags.with_settings
@flags.with_options_of("run")
@own_flags.with_baselines
@flags.with_workers
@flags.with_cluster
@own_flags.with_reading_and_columns
@flags.with_json
def run(
    data: Sequence[str],
    out: Path | None,
    chosen: dict[str, Any],
    options: dict[str, Any],
    workers: int | None,
    cluster: str | None,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Train, test on unseen bars through Backtrader, and give a verdict."""
    from btdqn.feeds.columns.reading import with_benchmark_read

    train_on = options.pop("train_on", ())
    options = with_benchmark_read(options, reading)
    if out:
        outputs.check_folder(out, "run", [*data, *train_on])
    columns = settings.Settings().updated(**chosen).data_columns
    market = read(data, reading, columns)
    if train_on:
        alike = {name: value for name, value in reading.items() if name not in ("start", "end", "tickers")}
        options["train_on"] = read(train_on, alike, columns)
    with workers_on(workers, cluster) as pool, progress_bars() as progress:
        result = btdqn.run(market, workers=pool, progress=progress, **options, **chosen)
    deliver(result, out, as_json)


@click.command()
@flags.with_data
@click.option("--out", type=Path, help="The agent file to write. With --resume, by default that one.")
@click.option("--resume", metavar="AGENT", type=Path, help="Go on from this agent.")
@flags.with_settings
@own_flags.with_reading_and_columns
@flags.with_json
def train(
    data: Sequence[str],
    out: Path | None,
    resume: Path | None,
    chosen: dict[str, Any],
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Train an agent on all of DATA. Ctrl-C keeps what it has learned."""
    from btdqn.reports.terminal import cointegration_sentence

    if not (out := out or resume):
        raise click.UsageError("Missing option '--out'.")
    outputs.check_agent_file(out := expanded(out))
    earlier = btdqn.Agent.load(resume) if resume else None
    market = read(data, reading, (earlier.settings if earlier else settings.Settings()).updated(**chosen).data_columns)
    try:
        with progress_bars() as progress:
            agent = btdqn.train(market, resume=earlier, progress=functools.partial(progress, "Episodes"), **chosen)
    except btdqn.Interrupted as stop:
        if out.exists() and not (resume and out.samefile(expanded(resume))):  # half an agent must replace no other
            names = (out.with_suffix(f".interrupted{f'-{n}' if n > 1 else ''}{out.suffix}") for n in count(1))
            out = next(name for name in names if not name.exists())
        stop.agent.save(out)
        click.echo(f"Interrupted. What it has learned is in {out}; go on with --resume.", err=True)
        raise SystemExit(130) from None
    agent.save(out)
    about = {"file": str(out), "assets": agent.assets, "seen": agent.seen_dates, "holds": agent.holds}
    if as_json:
        click.echo(json.dumps(about | {"stance": agent.stance} | agent.facts, indent=2))
        return
    pair = agent.facts.get("cointegration")
    for line in (*agent.facts.get("notes", ()), *([cointegration_sentence(pair)] if pair else [])):
        click.echo(line)
    click.echo(f"Wrote {out}: {agent.description}.")


@click.command()
@click.argument("agent")
@flags.with_data
@flags.with_folder(help="Folder for the figures and report.html; adds baselines and stress tests.")
@flags.with_costs
@flags.with_options_of("backtest")
@own_flags.with_baselines
@flags.with_workers
@own_flags.with_reading_and_columns
@flags.with_json
def backtest(
    agent: str,
    data: Sequence[str],
    out: Path | None,
    options: dict[str, Any],
    workers: int | None,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Run a saved agent through Backtrader, on the bars that it has not seen.

    AGENT may also be any Backtrader strategy, as mine.py:MyRule or "mine.py:MyRule(period=20)".
    """
    from btdqn.feeds.columns.reading import with_benchmark_read

    if out:
        outputs.check_folder(out, "backtest", data)
    tested = own_flags.load(agent) if own_flags.names_code(agent) else btdqn.Agent.load(outputs.agent_file(agent))
    market = read(data, reading, tested.settings.data_columns if isinstance(tested, btdqn.Agent) else ())
    options["start"] = options.pop("first", None)
    options = with_benchmark_read(options, reading)
    result = btdqn.backtest(tested, market, thorough=bool(out), workers=workers, **options)
    deliver(result, out, as_json)


@click.command()
@flags.with_data
@flags.with_folder(required=True, help="The study's folder. A study that is there is resumed.")
@click.option("--space", metavar="FILE.toml", help="The settings to search, in place of the default ones.")
@click.option("--storage", metavar="URL", help="An Optuna storage, in place of SQLite in the folder.")
@flags.with_settings
@flags.with_options_of("tune")
@flags.with_workers
@flags.with_cluster
@own_flags.with_reading_and_columns
@flags.with_json
def tune(
    data: Sequence[str],
    out: Path,
    chosen: dict[str, Any],
    options: dict[str, Any],
    workers: int | None,
    cluster: str | None,
    reading: dict[str, Any],
    as_json: bool,
    space: str | None,
    storage: str | None,
) -> None:
    """Search settings on the early bars, and judge the winner once on the last."""
    outputs.check_folder(out, "tune", data)
    market = read(data, reading, settings.Settings().updated(**chosen).data_columns)
    with workers_on(workers, cluster) as pool, progress_bars() as progress:
        result = btdqn.tune(
            market, out, workers=pool, progress=progress, space=space, storage=storage, **options, **chosen
        )
    deliver(result, out, as_json)
