"""The steps that several commands take: reading, showing progress, and handing a result over."""

import functools
import json
import shlex
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import btdqn
from btdqn.progress import Stages
from btdqn.storage import without_secrets

if TYPE_CHECKING:
    from btdqn.studies.result import Result


def progress_bars() -> AbstractContextManager[Stages]:
    from btdqn.reports import console

    return console.progress_bars()


def read(data: Sequence[str], reading: dict[str, Any], columns: Sequence[str] = ()) -> Any:
    """The bars, with these `columns` too. A synthetic market stays a name, so that training can draw from it."""
    from btdqn.feeds.synthetic import is_synthetic

    altered = reading.keys() & {"start", "end", "interval", "columns", "watch", "delay"}
    if len(data) == 1 and is_synthetic(data[0]) and not altered:
        return data[0]
    reading = reading | {"columns": [*columns, *reading.get("columns", ())]}
    with progress_bars() as progress:
        return btdqn.read_market(*data, progress=functools.partial(progress, "Download"), **reading)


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
