"""The command that rebuilds and compares reports."""

from collections.abc import Sequence
from pathlib import Path

import click


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=Path)
@click.option("--out", type=Path, help="The page to write. By default DIR/report.html, or comparison.html for several.")
def report(folders: Sequence[Path], out: Path | None) -> None:
    """Rebuild a run's report without training again, or compare several runs."""
    from btdqn.reports.pages import rebuild

    click.echo(f"Wrote {rebuild(folders, out)}")
