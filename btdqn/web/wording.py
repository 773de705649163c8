"""Messages in the app's words. The package names an option by its flag and keyword, and the app by its control."""

import re
from collections.abc import Iterable
from functools import partial

from btdqn import settings
from btdqn.errors import DataError, SettingsError
from btdqn.feeds.options import Option
from btdqn.web.controls import CONTROLS, as_typed

BUTTONS = {"check": "Check the files", "train": "Train", "run": "Walk forward", "tune": "Tune", "backtest": "Backtest"}

_BY_FLAG = {flag: name for name, option in CONTROLS.items() for flag in option.flags}
_MEANINGS = {row["name"]: row["meaning"] for row in settings.describe()}
_NAME = "|".join(CONTROLS)
_VALUE = r"[\w%+-]+(?:[.:]\w+)*"
_MENTION = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*")"""  # what the user typed, or a file holds
    rf"|(?P<keywords> \((?:{_NAME})=(?:(?:, \w+=)+|[\w ]*)\))"  # as in: --adjust (adjust=False)
    rf"|(?<![\w-])(?P<flag>{'|'.join(_BY_FLAG)})(?![\w-])"
    rf"(?: (?P<after>[.,](?= )|(?=\d){_VALUE}|(?!--)[^\s(]+(?= \(\w+=)))?"
    r"|(?<![\w/-])(?P<lacking>--[a-z][a-z-]*+)(?![\w/]|\.\w)"
    rf"|(?<![\w/.-])(?P<name>{_NAME})(?![\w/]|\.\w)(?:=(?P<value>{_VALUE}))?"
    r"|`(?:btdqn (?P<command>\w+)[^`]*|(?P<code>[^`]+))`"
)
_LIMIT = re.compile(rf"({_NAME})( (?:must|cannot|can) be .*?)(?=\. |\.?$)")
_SUBJECT = re.compile(rf"({_NAME})(?: and ({_NAME}))?(?= [a-z])")


def named(name: str, value: object = None) -> str:
    """A control as messages quote it. The page makes that a link to it."""
    option = CONTROLS[name]
    return f"“{option.label}”" if value is None else f"“{option.label}: {as_typed(option, value)}”"


def wanted(option: Option, given: object) -> str:
    """What to type into a control for a number."""
    low, high = option.within
    span = "" if low is None else f" of {low:,} or more" if high is None else f" from {low:,} to {high:,}"
    number = f"a whole number{span}" if option.kind is int else f"a number{span} such as 5000 or 0.5"
    return f"“{option.label}”: give {number}{', with no comma' * (',' in str(given))}, not {given!r}."


def worded(message: str | Exception, names: Iterable[str] = ()) -> str:
    """The message with labels for flags and keywords, and values in the controls' units. The user's `names` stay."""
    text, head = str(message), ""
    if limit := _LIMIT.match(text):
        name, option = limit[1], CONTROLS[limit[1]]
        values = r"'([^']*)'|-?\d+(?:\.\d+)?" if option.percent else "(?!)"
        head = named(name) + re.sub(values, lambda found: as_typed(option, found[1] or found[0]), limit[2])
        text = text[limit.end() :].replace(_MEANINGS.get(name, option.meaning), option.meaning)
    elif isinstance(message, SettingsError) and (subject := _SUBJECT.match(text)):
        head, text = " and ".join(map(named, filter(None, subject.groups()))), text[subject.end() :]
    # An error in the data lists the file's columns, which may be named like settings.
    reword = partial(_MENTION.sub, partial(_label, bare=not isinstance(message, DataError)))
    kept = sorted((name for name in names if name in text and reword(name) != name), key=len, reverse=True)
    parts = re.split(f"({'|'.join(map(re.escape, kept))})", text) if kept else [text]
    text = "".join(part if number % 2 else reword(part) for number, part in enumerate(parts))
    return head + re.sub(r"\ban (?=“[^AEIOU])", "a ", text)


def _label(found: re.Match[str], bare: bool) -> str:
    if found["keywords"]:
        return ""
    if found["lacking"]:
        return f"{found[0]} (command line only)"
    if flag := found["flag"]:
        name = _BY_FLAG[flag]
        if len(flags := CONTROLS[name].flags) > 1:
            return named(name, flag == flags[0]) + found[0].removeprefix(flag)
        return named(name, found["after"])
    if name := found["name"] or found["code"]:
        # A name of one word reads as its label does.
        if found["value"] or (bare and "_" in name and name in CONTROLS):
            return named(name, found["value"])
        return f"“{name}”" if found["code"] else name
    return f"“{BUTTONS[found['command']]}”" if found["command"] in BUTTONS else found[0]
