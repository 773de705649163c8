"""What a user can tell the reader, declared once for keywords, flags and the web app.

`btdqn --help` reads this, so pandas loads only inside the methods.
"""

import datetime
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from btdqn.errors import SettingsError
from btdqn.progress import Progress

if TYPE_CHECKING:
    import pandas as pd


def option(default: Any, usage: str, meaning: str, *, web: bool = False) -> Any:
    """`usage` is the flag and its value's name, or a switch as click spells it. `web` offers it in the web app too."""
    flag, _, value = usage.partition(" ")
    return field(default=default, metadata={"flag": flag, "value": value, "meaning": meaning, "web": web})


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `read_bars`, `read_market` and `check`. A list may also be one string with commas."""

    start: Any = option(None, "--start DATE", "The first bar to use.", web=True)
    end: Any = option(None, "--end DATE", "The last bar to use.", web=True)  # a date means the whole of that day
    interval: str | None = option(None, "--interval SIZE", "Bar size to download or resample to: 1h, 1d...", web=True)
    tz: Any = option(None, "--tz ZONE", "The zone of times that state none, such as Europe/Berlin.", web=True)
    dayfirst: bool | None = option(None, "--dayfirst/--monthfirst", "How to read a date like 01/02/2024.", web=True)
    adjust: bool = option(True, "--adjust/--no-adjust", "Scale prices by the adjusted close (the default).", web=True)
    tickers: Sequence[str] = option((), "--ticker NAME", "Take this one from a file of several.")
    names: Sequence[str] = option((), "--names A,B,C", "The columns' names in order, in place of the header's.")
    decimal: str | None = option(None, "--decimal SIGN", "The decimal sign: . or ,")
    closes_only: bool = option(False, "--closes-only", "Read the closes alone.")
    encoding: str = option("utf-8-sig", "--encoding NAME", "The text encoding, if not UTF-8.")
    trust: Sequence[str] = option((), "--trust A,B", "Dates of jumps that are no splits; columns that are no leaks.")
    columns: Sequence[str] = ()  # the user's own numeric columns to keep
    progress: Progress | None = None

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Checked options, in which None means the default."""
        from btdqn.feeds.clock import parse_interval

        known = [declared.name for declared in fields(cls)]
        if unknown := given.keys() - known:
            raise SettingsError(f"There is no reading option {min(unknown)!r}. The options are {', '.join(known)}.")
        given = {key: value for key, value in given.items() if value is not None}
        for key in given.keys() & {"columns", "tickers", "names", "trust"}:
            listed = given[key].split(",") if isinstance(given[key], str) else given[key]
            given[key] = tuple(str(item).strip() for item in listed)
        if isinstance(given.get("tz"), str):
            given["tz"] = _zone(given["tz"])
        options = cls(**given)
        if options.decimal not in (None, ".", ","):
            raise SettingsError(f"--decimal (decimal=) is '.' or ',', not {options.decimal!r}.")
        if options.interval is not None:
            parse_interval(options.interval)
        first, stop = options.span(datetime.UTC)
        if first is not None and stop is not None and first >= stop:
            raise SettingsError(f"--start (start=) {options.start} is after --end (end=) {options.end}.")
        return options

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
            raise SettingsError(f"--{side} ({side}=) {text!r} is not a date like 2024-01-31.") from None
        if zone is None:
            return time.tz_localize(None)
        return time if time.tz else time.tz_localize(self.tz or zone, ambiguous=True, nonexistent="shift_forward")


READING_FLAGS = {declared.name: declared.metadata for declared in fields(Options) if declared.metadata}


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo("UTC" if name.upper() == "UTC" else name)
    except (KeyError, ValueError, OSError):
        raise SettingsError(f"--tz (tz=) {name!r} is not a time zone like UTC or Europe/Berlin.") from None
