"""The options that several commands share, as click decorators."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from btdqn import settings
from btdqn.errors import SettingsError
from btdqn.feeds.options import READING, Option
from btdqn.settings import COSTS
from btdqn.studies.terms.options import ORDER_COSTS, STUDY_OPTIONS

Command = Callable[..., None]
MEANINGS = {row["name"]: row["meaning"].replace("`", "") for row in settings.describe()}
FLAGS = ("task", "fee", "slippage", "cash", "risk_free", "seed")  # the settings that have an option of their own


def bundle(
    name: str, collect: Callable[..., Any], **options: Callable[[Command], Command]
) -> Callable[[Command], Command]:
    """Several options that reach a command in the dict `name`. Bundles of one name share that dict."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def collected(**given: Any) -> None:
            values = {key: given.pop(key) for key in options}
            own = collect(**{key: value for key, value in values.items() if value not in (None, ())})
            given[name] = given.get(name, {}) | own
            command(**given)

        decorated: Command = collected
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


def setting_flags(*names: str) -> dict[str, Callable[[Command], Command]]:
    return {name: click.option(f"--{name.replace('_', '-')}", metavar="VALUE", help=MEANINGS[name]) for name in names}


def flag(name: str, option: Option) -> Callable[[Command], Command]:
    spelling, _, value = option.usage.partition(" ")
    kind: dict[str, Any] = {"type": option.kind if option.kind in (int, float) else str, "metavar": value}
    kind = {"is_flag": True} if option.kind is bool else kind | {"multiple": option.repeated}
    return click.option(spelling, name, default=None, help=option.meaning, **kind)


def with_declared(name: str, options: Mapping[str, Option]) -> Callable[[Command], Command]:
    """Those of the options that are given reach a command as the dict `name`."""
    return bundle(name, dict, **{key: flag(key, option) for key, option in options.items()})


def with_options_of(command: str) -> Callable[[Command], Command]:
    return with_declared("options", STUDY_OPTIONS[command])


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
with_reading = with_declared("reading", READING)
with_costs = bundle("options", dict, **setting_flags(*COSTS))
with_order_costs = bundle("options", dict, **setting_flags(*ORDER_COSTS))
with_cluster = click.option("--cluster", metavar="ADDRESS", help="Send the work to this Dask scheduler.")
with_data = click.argument("data", nargs=-1, required=True)
with_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
with_workers = click.option("--workers", type=int, help="Processes to use. By default one a core, up to 8.")
