"""The commands that trade forward from today."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from btdqn import outputs
from btdqn.commands import flags


@click.command()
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
