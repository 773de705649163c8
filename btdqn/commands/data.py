"""The commands that read and download prices."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import btdqn
from btdqn import outputs
from btdqn.commands import flags
from btdqn.commands.steps import read

if TYPE_CHECKING:
    from btdqn.feeds.quality import Checks


@click.command()
@flags.with_data
@flags.with_reading
@flags.with_json
def check(data: Sequence[str], reading: dict[str, Any], as_json: bool) -> None:
    """Show how DATA is read, with its gaps, repeats, stale opens and possible splits."""
    show_checks(btdqn.feeds.check(*data, **reading), as_json)


@click.command()
@click.argument("sources", metavar="EXCHANGE:SYMBOL...", nargs=-1, required=True)
@click.option("--interval", metavar="SIZE", default="1d", show_default=True, help="The bar size.")
@click.option("--start", metavar="DATE", help="The first bar to download.")
@click.option("--end", metavar="DATE", help="The last bar to download.")
@click.option("--out", type=Path, help="Also write the bars to this CSV file.")
@flags.with_json
def fetch(sources: Sequence[str], out: Path | None, as_json: bool, **reading: Any) -> None:
    """Download bars into the cache, from a ccxt exchange (binance:BTC/USDT) or Yahoo (yahoo:AAPL)."""
    from btdqn.feeds.sources import FailedDownloads

    if out and len(sources) > 1:
        raise click.UsageError("--out takes the bars of one source.")
    for source in sources:
        if ":" not in source:
            raise click.UsageError(
                f"{source} names no place to download from. Write it like yahoo:AAPL or binance:BTC/USDT."
            )
    if out:
        outputs.check_export_file(out)
    try:
        market = read(sources, reading)
    except FailedDownloads as error:
        if error.downloaded:
            show_checks(btdqn.feeds.check(*error.downloaded), as_json)
        raise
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
