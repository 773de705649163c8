"""Reports as files: each is one page that holds its own data, styles and scripts."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from btdqn.errors import SettingsError, StorageError
from btdqn.outputs import REPORT, check_report_file
from btdqn.reports import comparison, report
from btdqn.reports.charts.notebook import checked
from btdqn.storage import expanded, replacing
from btdqn.studies.result import Result
from btdqn.studies.runs import load_run, store_run

MOST_RUNS = 12  # in a comparison, whose lines could not be told apart beyond that

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("btdqn.reports"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}


def write_report(result: Result, path: str | os.PathLike[str]) -> Path:
    """Write a result's report to an .html file, which works offline."""
    check_report_file(path, checked(result).summary)
    return _write(_render(report.contents(result)), path)


def save_run(result: Result, folder: str | os.PathLike[str]) -> None:
    """Write a run's folder: figures, trades, the agent if there is one to keep, and report.html."""
    store_run(checked(result), folder, {REPORT: lambda path: _write(_render(report.contents(result)), path)})


def rebuild(folders: Sequence[str | os.PathLike[str]], out: Path | None = None) -> Path:
    """Write the page of saved runs, by default to the run's report.html, or comparison.html for several."""
    results = _load(folders)
    out = out or (Path(folders[0], REPORT) if len(folders) == 1 else Path("comparison.html"))
    check_report_file(out, next(iter(results.values())).summary if len(results) == 1 else None)
    return _write(_page(results), out)


def page_of(folders: Sequence[str | os.PathLike[str]]) -> str:
    """The report of one saved run, or the comparison of several."""
    return _page(_load(folders))


def _load(folders: Sequence[str | os.PathLike[str]]) -> dict[str, Result]:
    places = [Path(os.path.realpath(expanded(folder))) for folder in folders]
    if not 1 <= len(places) <= MOST_RUNS or len(set(places)) < len(places):
        raise SettingsError(f"Give from 1 to {MOST_RUNS} runs, each of them once.")
    return dict(zip(_names(places), (load_run(folder, agent=False) for folder in folders), strict=True))


def _page(results: dict[str, Result]) -> str:
    try:
        return _render(report.contents(*results.values()) if len(results) == 1 else comparison.contents(results))
    except (KeyError, TypeError) as error:
        runs = " or ".join(results)
        raise StorageError(f"The summary of {runs} is damaged or incomplete: {error!r}. Run it again.") from error


def _names(places: Sequence[Path]) -> list[str]:
    """The folders' names, with as many of their parents as it takes to tell them apart."""
    depth = 1
    while len({place.parts[-depth:] for place in places}) < len(places):
        depth += 1
    return ["/".join(place.parts[-depth:]) for place in places]


def _render(contents: dict[str, Any]) -> str:
    return _TEMPLATES.get_template("page.html").render(contents, plotly=get_plotlyjs())


def _write(page: str, path: str | os.PathLike[str]) -> Path:
    with replacing(path := expanded(path)) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")  # a file's name need not be valid Unicode
    return path
