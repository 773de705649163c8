"""The options that several commands share, as click decorators."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from btdqn import settings
from btdqn.errors import SettingsError
from btdqn.feeds.options import READING_FLAGS

Command = Callable[..., None]
MEANINGS = {row["name"]: row["meaning"].replace("`", "") for row in settings.describe()}
FLAGS = ("task", "fee", "slippage", "cash", "risk_free", "seed")  # the settings that have an option of their own


def bundle(
    name: str, collect: Callable[..., Any], **options: Callable[[Command], Command]
) -> Callable[[Command], Command]:
    """Several options that reach a command as the one argument `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def collected(**given: Any) -> None:
            values = {key: given.pop(key) for key in options}
            command(
                **{name: collect(**{key: value for key, value in values.items() if value not in (None, ())})}, **given
            )

        decorated: Command = collected
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


def setting_flags(*names: str) -> dict[str, Callable[[Command], Command]]:
    return {name: click.option(f"--{name.replace('_', '-')}", metavar="VALUE", help=MEANINGS[name]) for name in names}


def reading_flag(name: str) -> Callable[[Command], Command]:
    flag, value, meaning = (READING_FLAGS[name][key] for key in ("flag", "value", "meaning"))
    kind: dict[str, Any] = {"metavar": value, "multiple": name == "tickers"} if value else {"is_flag": True}
    return click.option(flag, name, default=None, help=meaning, **kind)


def chosen_settings(config: str | None = None, pairs: Sequence[str] = (), **flags: Any) -> dict[str, Any]:
    """The file's settings, then those of --set, then the flags."""
    chosen = settings.read_toml(config) if config else {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise SettingsError(f"--set takes key=value, not {pair!r}.")
        chosen[settings.setting_name(name)] = value
    chosen |= flags
    for name in chosen.keys() - {"preset", *MEANINGS}:
        own = f"--{name.replace('_', '-')}"
        listed = any(own in option.opts for option in click.get_current_context().command.params)
        advice = f" It is the option {own}." if listed else settings.suggestion(name, MEANINGS)
        raise SettingsError(f"There is no setting {name!r}.{advice}")
    return chosen


with_folder = functools.partial(click.option, "--out", type=Path)
with_settings = bundle(
    "chosen",
    chosen_settings,
    preset=click.option("--preset", metavar="NAME", help="One of the published systems; see `btdqn presets`."),
    **setting_flags(*FLAGS),
    config=click.option("--config", metavar="FILE.toml", help="Settings from a file; see `btdqn settings`."),
    pairs=click.option("--set", "pairs", metavar="KEY=VALUE", multiple=True, help="Any setting. May be repeated."),
)
with_reading = bundle("reading", dict, **{name: reading_flag(name) for name in READING_FLAGS})
with_folds = bundle(
    "folding",
    dict,
    folds=click.option("--folds", type=int, help="Segments to test on, 5 by default. 1 is a single split."),
    retrain=click.option(
        "--retrain", metavar="WHEN", help="In place of folds: daily, weekly, monthly, quarterly or yearly."
    ),
    test_from=click.option("--test-from", metavar="DATE", help="The first bar to test on, in place of a share."),
    test_share=click.option("--test-share", type=float, help="Share of the bars to test on: 0.5, or 0.3 for one fold."),
    rolling=click.option(
        "--rolling", is_flag=True, default=None, help="Train on a window that moves, not one that grows."
    ),
    gap=click.option("--gap", type=int, help="Bars to leave out between training and test."),
    continuing=click.option("--continuing", is_flag=True, default=None, help="Go on from the last fold's agent."),
)
with_costs = bundle("costs", dict, **setting_flags("fee", "slippage", "cash", "risk_free"))
with_cluster = click.option("--cluster", metavar="ADDRESS", help="Send the work to this Dask scheduler.")
with_data = click.argument("data", nargs=-1, required=True)
with_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
with_trials = click.option(
    "--trials",
    type=click.IntRange(max=10**9),
    default=1,
    help="How many settings you have tried; the verdict allows for them.",
)
with_workers = click.option("--workers", type=int, help="Processes to use. By default one a core, up to 8.")
