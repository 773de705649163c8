"""The commands. Each parses, calls one function and prints; what is slow to import loads inside the command."""

import functools
import json
import shlex
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import btdqn
from btdqn import flags, outputs, settings
from btdqn.errors import BtdqnError
from btdqn.escapes import guard_streams
from btdqn.progress import Stages
from btdqn.storage import expanded, without_secrets

if TYPE_CHECKING:
    from btdqn.feeds.quality import Checks
    from btdqn.studies.result import Result


class Commands(click.Group):
    def main(self, *words: Any, **options: Any) -> Any:
        streams = sys.stdout, sys.stderr
        guard_streams()
        try:
            outcome = super().main(*words, **options)
        except SystemExit:  # after any other error they stay guarded, for its traceback
            sys.stdout, sys.stderr = streams
            raise
        sys.stdout, sys.stderr = streams
        return outcome

    def invoke(self, ctx: click.Context) -> Any:
        if threading.current_thread() is threading.main_thread():  # SIGTERM acts like Ctrl-C
            earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
            ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, earlier))
        try:
            return super().invoke(ctx)
        except BtdqnError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException("The memory ran out. Use fewer bars or assets, or a smaller network.") from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(btdqn.__version__, prog_name="btdqn")
def main() -> None:
    """Train deep Q-learning traders, and let Backtrader judge them against buy-and-hold.

    DATA is a price file, a folder of them, a download such as binance:BTC/USDT or yahoo:AAPL, or a synthetic market
    such as synthetic:trend.
    """


def progress_bars() -> AbstractContextManager[Stages]:
    from btdqn.reports import console

    return console.progress_bars()


def read(data: Sequence[str], reading: dict[str, Any], columns: Sequence[str]) -> Any:
    """The bars. A synthetic market stays a name, so that training can draw fresh paths from it."""
    from btdqn.feeds.synthetic import is_synthetic

    if len(data) == 1 and is_synthetic(data[0]) and not reading.keys() & {"start", "end", "interval"}:
        return data[0]
    with progress_bars() as progress:
        return btdqn.read_market(*data, columns=columns, progress=functools.partial(progress, "Download"), **reading)


def workers_on(workers: int | None, cluster: str | None) -> AbstractContextManager[Any]:
    if not cluster:
        return nullcontext(workers)
    from btdqn.studies.cluster import connect

    return connect(cluster)


def deliver(result: "Result", out: Path | None, as_json: bool) -> None:
    from btdqn.reports.terminal import print_summary

    result.summary["command"] = shlex.join(["btdqn", *map(without_secrets, sys.argv[1:])])
    try:
        if out:
            from btdqn.reports.pages import save_run

            save_run(result, out)
    finally:  # a full disk must not cost the figures too
        if as_json:
            click.echo(json.dumps(result.summary, indent=2))
        else:
            print_summary(result.summary)
    if out:
        click.echo(f"Wrote {out / 'report.html'}", err=True)


@main.command()
@flags.with_folder(default="runs/demo", show_default=True, help="Folder for the two runs.")
@flags.with_json
def demo(out: Path, as_json: bool) -> None:
    """Try a real market, and an allocation over a synthetic one, with no network."""
    from btdqn.reports.console import console
    from btdqn.studies import demo

    for name in demo.NAMES:
        outputs.check_folder(out / name, "run")
    with progress_bars() as progress:
        runs = list(demo.demo(progress))
    for name, title, result in runs:
        console(stderr=as_json).print(f"\n{title}\n", style="underline", soft_wrap=True)
        deliver(result, out / name, as_json)


@main.command()
@flags.with_data
@flags.with_folder(help="Folder for the agent, the figures and report.html.")
@flags.with_settings
@flags.with_folds
@click.option("--train-on", metavar="DATA", multiple=True, help="Train on this instead, and test on all of DATA.")
@click.option("--seeds", default=1, help="Repeat with this many seeds, to show the spread.")
@flags.with_trials
@flags.with_workers
@flags.with_cluster
@flags.with_reading
@flags.with_json
def run(
    data: Sequence[str],
    out: Path | None,
    chosen: dict[str, Any],
    folding: dict[str, Any],
    train_on: Sequence[str],
    workers: int | None,
    cluster: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Train, test on unseen bars through Backtrader, and give a verdict."""
    if out:
        outputs.check_folder(out, "run", [*data, *train_on])
    columns = settings.Settings().updated(**chosen).data_columns
    alike = {name: value for name, value in reading.items() if name not in ("start", "end", "tickers")}
    market, train_data = read(data, reading, columns), read(train_on, alike, columns) if train_on else None
    with workers_on(workers, cluster) as pool, progress_bars() as progress:
        result = btdqn.run(market, train_on=train_data, workers=pool, progress=progress, **options, **folding, **chosen)
    deliver(result, out, as_json)


@main.command()
@flags.with_data
@click.option("--out", type=Path, help="The agent file to write. With --resume, by default that one.")
@click.option("--resume", metavar="AGENT", type=Path, help="Go on from this agent.")
@flags.with_settings
@flags.with_reading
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


@main.command()
@click.argument("agent", type=Path)
@flags.with_data
@flags.with_folder(help="Folder for the figures and report.html; adds baselines and stress tests.")
@flags.with_costs
@click.option("--from", "first", metavar="DATE", help="Start the results here; earlier bars warm the features up.")
@click.option("--in-sample", is_flag=True, help="Trade also the bars that the agent has seen. Gives no verdict.")
@flags.with_trials
@flags.with_workers
@flags.with_reading
@flags.with_json
def backtest(
    agent: Path,
    data: Sequence[str],
    out: Path | None,
    costs: dict[str, Any],
    first: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Run a saved agent through Backtrader, on the bars that it has not seen."""
    if out:
        outputs.check_folder(out, "backtest", data)
    loaded = btdqn.Agent.load(agent)
    market = read(data, reading, loaded.settings.data_columns)
    deliver(btdqn.backtest(loaded, market, start=first, thorough=bool(out), **costs, **options), out, as_json)


@main.command()
@flags.with_data
@flags.with_reading
@flags.with_json
def check(data: Sequence[str], reading: dict[str, Any], as_json: bool) -> None:
    """Show how DATA is read, with its gaps, repeats, stale opens and possible splits."""
    show_checks(btdqn.feeds.check(*data, **reading), as_json)


@main.command()
@click.argument("sources", metavar="EXCHANGE:SYMBOL...", nargs=-1, required=True)
@click.option("--interval", metavar="SIZE", default="1d", show_default=True, help="The bar size.")
@click.option("--start", metavar="DATE", help="The first bar to download.")
@click.option("--end", metavar="DATE", help="The last bar to download.")
@click.option("--out", type=Path, help="Also write the bars to this CSV file.")
@flags.with_json
def fetch(sources: Sequence[str], out: Path | None, as_json: bool, **reading: Any) -> None:
    """Download bars into the cache, from a ccxt exchange (binance:BTC/USDT) or Yahoo (yahoo:AAPL)."""
    if out and len(sources) > 1:
        raise click.UsageError("--out takes the bars of one source.")
    for source in sources:
        if ":" not in source:
            raise click.UsageError(
                f"{source} names no place to download from. Write it like yahoo:AAPL or binance:BTC/USDT."
            )
    if out:
        outputs.check_export_file(out)
    market = read(sources, reading, ())
    if out:
        with outputs.exporting(out) as scratch:
            next(iter(market.values())).to_csv(scratch, index_label="time")
    show_checks(btdqn.feeds.check(*market.values()), as_json)


def show_checks(checks: "Checks", as_json: bool) -> None:
    from btdqn.reports.terminal import print_checks

    if as_json:
        click.echo(json.dumps(checks, indent=2))
    else:
        print_checks(checks)


@main.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=Path)
@click.option("--out", type=Path, help="The page to write. By default DIR/report.html, or comparison.html for several.")
def report(folders: Sequence[Path], out: Path | None) -> None:
    """Rebuild a run's report without training again, or compare several runs."""
    from btdqn.reports.pages import rebuild

    click.echo(f"Wrote {rebuild(folders, out)}")


@main.command()
@flags.with_data
@click.option("--trials", default=50, show_default=True, help="Trials that the study should have in all.")
@flags.with_folder(required=True, help="The study's folder. A study that is there is resumed.")
@click.option("--space", metavar="FILE.toml", help="The settings to search, in place of the default ones.")
@click.option("--holdout", default=0.2, show_default=True, help="Share of the bars kept out for the winner.")
@click.option("--storage", metavar="URL", help="An Optuna storage, in place of SQLite in the folder.")
@flags.with_settings
@flags.with_folds
@flags.with_workers
@flags.with_cluster
@flags.with_reading
@flags.with_json
def tune(
    data: Sequence[str],
    out: Path,
    chosen: dict[str, Any],
    folding: dict[str, Any],
    workers: int | None,
    cluster: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Search settings on the early bars, and judge the winner once on the last."""
    outputs.check_folder(out, "tune", data)
    from btdqn.studies import tuning

    market = read(data, reading, settings.Settings().updated(**chosen).data_columns)
    with workers_on(workers, cluster) as pool, progress_bars() as progress:
        result = tuning.tune(market, out, workers=pool, progress=progress, **options, **folding, **chosen)
    deliver(result, out, as_json)


@main.command()
@click.argument("agent", type=Path)
@click.argument("sources", metavar="EXCHANGE:SYMBOL...", nargs=-1, required=True)
@flags.with_folder(required=True, help="The run's folder. A run that is there is resumed.")
@flags.with_costs
@click.option("--until", metavar="TIME", help="Stop after the bar of this time. By default it runs until Ctrl-C.")
@flags.with_json
def paper(
    agent: Path, sources: Sequence[str], out: Path, costs: dict[str, Any], until: str | None, as_json: bool
) -> None:
    """Trade an agent on live bars with a simulated broker. Places no real order and needs no key."""
    outputs.check_folder(out, "paper")
    from btdqn.reports.pages import save_run
    from btdqn.studies import paper

    result = paper.paper(
        agent, sources, out, until=until, on_decision=lambda said: click.echo(said.line(as_json)), **costs
    )
    save_run(result, out)
    click.echo(f"Wrote {out / 'report.html'}", err=True)


@main.command()
@click.argument("folder", type=Path, default=".")
@click.option("--port", type=click.IntRange(0, 65535), default=5000, show_default=True)
def serve(folder: Path, port: int) -> None:
    """Start the web app on 127.0.0.1. It reads and writes only inside FOLDER."""
    from btdqn import web

    web.serve(folder, port)


@main.command()
@click.argument("name", required=False)
def presets(name: str | None) -> None:
    """List the five published systems, or print one as TOML to edit."""
    if name:
        click.echo(settings.preset_path(name).read_text(encoding="utf-8"), nl=False)
        return
    for known in settings.preset_names():
        click.echo(f"{known:16} {settings.preset_about(known)}")


@main.command("settings")
def list_settings() -> None:
    """List every setting, with its default and meaning."""
    for row in settings.describe():
        choices = f"  ({row['choices']})" if row["choices"] else ""
        meaning = click.wrap_text(flags.MEANINGS[row["name"]], initial_indent="    ", subsequent_indent="    ")
        click.echo(f"{row['name']} = {row['default']}{choices}\n{meaning}")
