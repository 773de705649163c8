"""The errors that bad input raises. Each message names the cause and the fix."""

from collections.abc import Iterator
from contextlib import contextmanager

from btdqn.escapes import printable


class BtdqnError(Exception):
    """Base of every error that a user can mend."""

    def __str__(self) -> str:
        return printable(super().__str__())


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
        return printable(super().__str__())


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports that an extra provides, so that a missing one says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'In a clone of btdqn, run: pip install ".[{name}]"'
        raise BtdqnError(f"This needs the package {error.name}. {advice}") from error
