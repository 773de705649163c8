"""The options that bring the user's own code and series in."""

import ast
import functools
import importlib.util
import re
import sys
from pathlib import Path
from typing import Any

import click

from btdqn.commands.flags import Command, bundle, with_declared, with_reading
from btdqn.errors import SettingsError, setting
from btdqn.feeds.options import WATCHING
from btdqn.settings import suggestion
from btdqn.storage import expanded

_CODE = re.compile(r"(?:(?P<file>.+?\.py):)?(?P<call>(?P<name>\w+)(?:\(.*\))?)", re.IGNORECASE | re.DOTALL)


def names_code(text: str) -> bool:
    return bool(re.search(r"\.py(:|$)", text, re.IGNORECASE))


def load(text: str, indicators: bool = False) -> Any:
    """What `mine.py:Name` or `mine.py:Name(period=20)` stands for; with `indicators`, also one of Backtrader's."""
    example = "mine.py:my_signal or RSI(period=7)" if indicators else "mine.py:MyRule or mine.py:MyRule(period=20)"
    if not (found := _CODE.fullmatch(text.strip())) or not (found["file"] or indicators):
        raise SettingsError(f"{text!r} does not name your code. Write it like {example}.")
    if found["file"]:
        known = {
            name: value for name, value in vars(_module(expanded(found["file"]).absolute())).items() if callable(value)
        }
    else:
        import backtrader as bt

        known = {name: value for name, value in vars(bt.indicators).items() if hasattr(value, "plotinfo")}
    name = found["name"] if found["name"] in known else {one.lower(): one for one in known}.get(found["name"].lower())
    if not name:
        advice = suggestion(found["name"], known) if len(known) < 25 else ""
        own = "" if found["file"] else f" A column of the file goes in --set {setting('columns', 'NAME')}."
        raise SettingsError(f"{found['file'] or 'Backtrader'} has no {found['name']!r}.{advice}{own}")
    try:
        call = ast.parse(found["call"], mode="eval").body
        keywords = {str(one.arg): ast.literal_eval(one.value) for one in getattr(call, "keywords", ())}
        if getattr(call, "args", None):
            raise ValueError(text)
    except (SyntaxError, ValueError):
        raise SettingsError(f"In {text!r}, give each parameter a name and a plain value, as in {example}.") from None
    return functools.partial(known[name], **keywords) if keywords else known[name]


@functools.cache
def _module(path: Path) -> Any:
    """The user's file, run as an import: it may import its neighbours, and its __main__ part is not run."""
    spec = importlib.util.spec_from_file_location(f"btdqn_own_{_module.cache_info().currsize}_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise SettingsError(f"There is no file {path}.")
    sys.path.append(str(path.resolve().parent))
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)  # Backtrader looks classes' modules up
    spec.loader.exec_module(module)
    return module


def with_reading_and_columns(command: Command) -> Command:
    """All the options of `read_market`, as the dict `reading`."""
    about = "A column from mine.py:function, or an indicator: RSI(period=7)."
    column = click.option("--column", metavar="CODE", multiple=True, help=about)
    with_column = bundle("reading", _columns, column=column)
    return with_declared("reading", WATCHING)(with_column(with_reading(command)))


def _columns(column: tuple[str, ...] = ()) -> dict[str, Any]:
    return {"columns": [load(text, indicators=True) for text in column]} if column else {}


def _baselines(baseline: tuple[str, ...] = ()) -> dict[str, Any]:
    return {"baselines": [load(text) for text in baseline]} if baseline else {}


with_baselines = bundle(
    "options",
    _baselines,
    baseline=click.option(
        "--baseline", metavar="CODE", multiple=True, help="A Backtrader strategy to set beside it: mine.py:MyRule."
    ),
)
