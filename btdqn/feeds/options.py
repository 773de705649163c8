"""What a user can tell the reader, declared once for keywords, flags and the web app.

`btdqn --help` reads this, so pandas loads only inside the methods.
"""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from btdqn.errors import SettingsError, flag
from btdqn.progress import Progress

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Option:
    """A keyword that is also a flag of the commands and a control of the web app."""

    usage: str  # the flag and its value's name, or a switch as click spells it
    label: str  # of the control, and in the app's messages
    meaning: str
    kind: type = str  # or bool, int, float, list (names with commas between) or Path (a source of prices)
    _: KW_ONLY
    repeated: bool = False  # the flag is given once for each value
    choices: Mapping[Any, str] = field(default_factory=dict)  # each value in the app's words
    hint: str = ""  # what an empty control shows
    within: tuple[int | None, int | None] = (None, None)
    percent: bool = False  # the app takes and shows a fraction in percent

    @property
    def flags(self) -> list[str]:
        """The one that sets it, and then any that switches it off."""
        return self.usage.partition(" ")[0].split("/")

    def words(self, value: Any) -> list[str]:
        """The value as a command line gives it."""
        on, *off = self.flags
        if self.kind is bool:
            return [on] if value else off
        items = value if isinstance(value, list | tuple) else value.split(",") if self.kind is list else [value]
        texts = [str(item).strip() if self.kind is list else str(item) for item in items]
        return [word for text in (texts if self.repeated else [",".join(texts)]) for word in (on, text)]


def option(default: Any, *declaration: Any, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*declaration, **more)})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `read_bars`, `read_market` and `check`. A list may also be one string with commas."""

    start: Any = option(None, "--start DATE", "First bar", "The first bar to use.", hint="e.g. 2015-01-01")
    # A date means the whole of that day.
    end: Any = option(None, "--end DATE", "Last bar", "The last bar to use.", hint="e.g. 2022-12-31")
    interval: str | None = option(None, "--interval SIZE", "Bar size", "Bar size to download or resample to: 1h, 1d...")
    tz: Any = option(None, "--tz ZONE", "Time zone", "The zone of times that state none, such as Europe/Berlin.")
    dayfirst: bool | None = option(
        None,
        "--dayfirst/--monthfirst",
        "Order of dates",
        "How to read a date like 01/02/2024.",
        bool,
        choices={True: "day first", False: "month first"},
        hint="as the file shows",
    )
    adjust: bool = option(
        True,
        "--adjust/--no-adjust",
        "Prices",
        "Scale prices by the adjusted close (the default).",
        bool,
        choices={True: "adjusted", False: "as traded"},
        hint="default: adjusted",
    )
    tickers: Sequence[str] = option(
        (), "--ticker NAME", "Tickers", "The assets to take from a file of several.", list, repeated=True, hint="all"
    )
    names: Sequence[str] = option(
        (), "--names A,B,C", "Column names", "The columns' names in order, in place of the header's.", list
    )
    decimal: str | None = option(
        None,
        "--decimal SIGN",
        "Decimal sign",
        "The decimal sign: . or ,",
        choices={".": "point", ",": "comma"},
        hint="as the file shows",
    )
    closes_only: bool = option(False, "--closes-only", "Closes only", "Read the closes alone.", bool)
    encoding: str = option("utf-8-sig", "--encoding NAME", "Encoding", "The text encoding, if not UTF-8.")
    trust: Sequence[str] = option(
        (), "--trust A,B", "Trust", "Dates of jumps that are no splits; columns that are no leaks.", list
    )
    columns: Sequence[str] = ()  # the user's own numeric columns to keep
    progress: Progress | None = None
    parallel: bool = False  # read a large folder on all cores
    clients: Mapping[str, Any] | None = None  # the user's own ccxt exchanges by name; for "yahoo", an HTTP session
    keep_index: bool = True  # of a clean frame, unless an option changes the bars

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Checked options, in which None means the default."""
        from btdqn.feeds.clock import parse_interval

        known = [declared.name for declared in fields(cls)]
        if unknown := given.keys() - known:
            raise SettingsError(f"There is no reading option {min(unknown)!r}. The options are {', '.join(known)}.")
        given = {key: value for key, value in given.items() if value is not None}
        for key in given.keys() & {"tickers", "names", "trust"}:
            listed = given[key].split(",") if isinstance(given[key], str) else given[key]
            given[key] = tuple(str(item).strip() for item in listed)
        if isinstance(given.get("tz"), str):
            given["tz"] = _zone(given["tz"])
        options = cls(**given)
        if options.decimal not in (None, ".", ","):
            raise SettingsError(f"{flag('decimal')} is '.' or ',', not {options.decimal!r}.")
        if options.interval is not None:
            parse_interval(options.interval)
        first, stop = options.span(datetime.UTC)
        if first is not None and stop is not None and first >= stop:
            raise SettingsError(f"{flag('start')} {options.start} is after {flag('end')} {options.end}.")
        return options

    @property
    def changes_bars(self) -> bool:
        """Whether a frame must go through the reader, even if it is clean."""
        return any(getattr(self, name) != getattr(Options, name) for name in READING if name != "trust")

    def span(self, zone: Any) -> "tuple[pd.Timestamp | None, pd.Timestamp | None]":
        """The first time wanted and the first one too late, comparable with times in `zone` (None: no zone)."""
        return self._bound("start", zone), self._bound("end", zone)

    def _bound(self, side: str, zone: Any) -> "pd.Timestamp | None":
        import pandas as pd

        given = getattr(self, side)
        if given is None:
            return None
        text = str(given).strip()
        try:
            if not re.match(r"(1[7-9]|2[01])\d\d(\D|\d{4}|$)", text):  # pandas would guess at 01/02/2024
                raise ValueError(text)
            time = pd.Timestamp(text)
            if side == "end":
                time = (pd.Period(text) + 1).start_time if ":" not in text else time + pd.Timedelta(microseconds=1)
        except ValueError:
            raise SettingsError(f"{flag(side)} {text!r} is not a date like 2024-01-31.") from None
        if zone is None:
            return time.tz_localize(None)
        return time if time.tz else time.tz_localize(self.tz or zone, ambiguous=True, nonexistent="shift_forward")


READING: dict[str, Option] = {one.name: one.metadata["option"] for one in fields(Options) if one.metadata}
# More keywords of `read_market`, for the commands that run an agent.
WATCHING = {
    "watch": Option("--watch DATA", "Watch", "Series to see and not trade, such as VIX.", Path, repeated=True),
    "delay": Option(
        "--delay TIME", "Delay", "How long after its bar a watched value is known, such as 1d.", list, repeated=True
    ),
}


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (KeyError, ValueError, OSError):
        raise SettingsError(f"{flag('tz')} {name!r} is not a time zone like UTC or Europe/Berlin.") from None
