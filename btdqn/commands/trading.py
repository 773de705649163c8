"""The commands that trade forward from today."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

import btdqn
from btdqn import outputs
from btdqn.commands import flags, own_flags


@click.command()
@click.argument("agent", type=Path)
@flags.with_data
@click.option("--holdings", metavar="FILE", help="What you hold: a CSV file with asset and units. By default nothing.")
@flags.with_options_of("decide")
@flags.with_order_costs
@own_flags.with_reading_and_columns
@click.option("--csv", "in_csv", is_flag=True, help="Print CSV.")
@flags.with_json
def decide(
    agent: Path,
    data: Sequence[str],
    holdings: str | None,
    options: dict[str, Any],
    reading: dict[str, Any],
    in_csv: bool,
    as_json: bool,
) -> None:
    """Print the orders for the next open, given the latest bars and what you hold. AGENT may be a run's folder."""
    if in_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    if any(map(os.path.isdir, data)):
        from btdqn.workers import Workers

        Workers().start("btdqn.feeds.sources")  # while this process imports torch
    decision = btdqn.decide(agent, data, holdings=holdings, parallel=True, **options, **reading)
    from btdqn.reports.decision import orders_csv, print_decision

    if as_json:
        click.echo(json.dumps(decision.as_dict(), indent=2))
    elif in_csv:
        click.echo(orders_csv(decision), nl=False)
        for note in decision.notes:
            click.echo(note, err=True)
    else:
        print_decision(decision)


@click.command()
@click.argument("agent", type=Path)
@flags.with_data
@flags.with_folder(required=True, help="The run's folder. A run that is there is resumed.")
@flags.with_costs
@click.option("--once", is_flag=True, help="Catch up, decide, record and exit, as for a daily cron job.")
@click.option("--until", metavar="TIME", help="Stop after the bar of this time. By default it runs until Ctrl-C.")
@click.option("--retrain", metavar="WHEN", help="Train anew: daily, weekly, monthly, quarterly or yearly.")
@click.option("--continuing", is_flag=True, default=None, help="On retraining, go on from the last agent.")
@own_flags.with_reading_and_columns
@flags.with_json
def paper(
    agent: Path,
    data: Sequence[str],
    out: Path,
    options: dict[str, Any],
    reading: dict[str, Any],
    as_json: bool,
    **more: Any,
) -> None:
    """Trade an agent on bars as they come, with a simulated broker. Places no real order and needs no key."""
    outputs.check_folder(out, "paper", data)
    from btdqn.reports.pages import save_run

    said = []

    def tell(decision: Any) -> None:
        said.append(decision.time)
        click.echo(decision.line(as_json))

    result = btdqn.paper(agent, data, out, on_decision=tell, **options, **more, **reading)
    if result and not said:
        click.echo(f"There is no new bar since {result.summary['end']}.", err=True)
    if result:
        save_run(result, out)
        click.echo(f"Wrote {out / 'report.html'}", err=True)
