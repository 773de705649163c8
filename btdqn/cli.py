"""The `btdqn` command."""

import signal
import sys
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import btdqn
from btdqn import settings
from btdqn.commands import data, flags, studies, trading
from btdqn.errors import BtdqnError
from btdqn.escapes import guard_streams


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


@main.command()
@click.argument("folder", type=Path, default=".")
@click.option("--port", type=click.IntRange(0, 65535), default=5000, show_default=True)
def serve(folder: Path, port: int) -> None:
    """Start the web app on 127.0.0.1. It reads and writes only inside FOLDER."""
    from btdqn import web

    web.serve(folder, port)


@main.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=Path)
@click.option("--out", type=Path, help="The page to write. By default DIR/report.html, or comparison.html for several.")
def report(folders: Sequence[Path], out: Path | None) -> None:
    """Rebuild a run's report without training again, or compare several runs."""
    from btdqn.reports.pages import rebuild

    click.echo(f"Wrote {rebuild(folders, out)}")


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


for command in (
    *(studies.demo, studies.run, studies.train, studies.backtest, studies.tune),
    *(data.check, data.fetch, trading.decide, trading.paper),
):
    main.add_command(command)
