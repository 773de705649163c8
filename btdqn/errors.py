"""The errors that bad input raises. Each message names the cause and the fix.

A message names an option through `flag`, `setting` or `amount`. The error then knows which options it is about, and
each interface can call them by its own names: a flag and a keyword here, the label of a control in the app.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from btdqn.escapes import printable

# A mention is set in control codes, so that it stays whole when messages are formatted and joined.
_MARKED = re.compile("\x02(\\w*)\x1f(\\w+)\x1f([^\x02\x03\x1f]*)\x1f([^\x02\x03\x1f]*)\x03")


class Mention(NamedTuple):
    kind: str  # "option" names it, perhaps with a value; "amount" is only a value, in the option's unit
    name: str  # the keyword
    value: str  # empty where the message suggests none
    text: str  # as Python and the commands say it


def _marked(kind: str, name: str, value: object, text: str) -> str:
    parts = (kind, name, "" if value is None else str(value), text)
    return "\x02" + "\x1f".join(map(printable, parts)) + "\x03"


def flag(name: str, value: object = None, *, spelled: str | None = None) -> str:
    """An option that is a flag and a keyword, as in `--interval 1d (interval=)` or `--resize (resize=True)`."""
    spelled = spelled or "--" + name.replace("_", "-")
    if isinstance(value, bool):
        return _marked("option", name, value, f"{spelled} ({name}={value})")
    typed = spelled if value is None else f"{spelled} {value}"
    return _marked("option", name, value, f"{typed} ({name}=)")


def setting(name: str, value: object = None) -> str:
    """A setting, as in `window` or `short=true`."""
    typed = str(value).lower() if isinstance(value, bool) else value
    return _marked("option", name, value, name if value is None else f"{name}={typed}")


def amount(name: str, value: object, text: str) -> str:
    """A value of an option, written as `text`. The app may show it in another unit, such as percent."""
    return _marked("amount", name, value, text)


def worded(message: str, say: Callable[[Mention], str] = lambda mention: mention.text) -> str:
    """The message with each option that it mentions as `say` calls it."""
    return printable(_MARKED.sub(lambda found: say(Mention(*found.groups())), message))


class BtdqnError(Exception):
    """Base of every error that a user can mend."""

    @property
    def message(self) -> str:
        """With its mentions still marked: for `worded`, and to quote in another error."""
        return super().__str__()

    @property
    def options(self) -> tuple[str, ...]:
        """The keywords of the options that the message names."""
        return tuple(dict.fromkeys(found[2] for found in _MARKED.finditer(self.message)))

    def __str__(self) -> str:
        return worded(self.message)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class DataError(BtdqnError):
    """Prices that cannot be read, or cannot be used as they are."""


class DownloadError(DataError):
    """An exchange or Yahoo did not deliver the bars."""


class SettingsError(BtdqnError):
    """An unknown setting, a bad value, or a combination that makes no sense."""


class StorageError(BtdqnError):
    """An agent, run, study or cache that cannot be opened or written."""


class BtdqnWarning(UserWarning):
    """The run goes on, but not quite as the user may think."""

    def __str__(self) -> str:
        return worded(super().__str__())


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports that an extra provides, so that a missing one says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'In a clone of btdqn, run: pip install ".[{name}]"'
        raise BtdqnError(f"This needs the package {error.name}. {advice}") from error
