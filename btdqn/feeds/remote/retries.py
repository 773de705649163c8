"""Asking again, a bounded number of times, and never sooner than the venue allows."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from btdqn.errors import DownloadError

ATTEMPTS = 5
LONGEST_BACKOFF = 60  # seconds
LONGEST_HOLD = 600  # seconds: a user is told of a longer one, and not left waiting
RATE_WAIT = 4  # seconds, where a venue names no time: doubled at each attempt, it outlasts a limit by the minute
Reply = TypeVar("Reply")
log = logging.getLogger(__name__)


class Unavailable(DownloadError):
    """The venue gives no bars of any symbol for now."""

    until = 0.0  # if it asked to be left alone: the Unix second at which that ends


class Failure(NamedTuple):
    message: str
    wait: float = 0  # seconds before the second attempt, and twice that before the third; 0 if none would help
    outage: bool = False  # other symbols would fail too
    hold: float = 0  # seconds for which the venue must not be asked


def persist(ask: Callable[[], Reply], explain: Callable[[Exception], Failure], attempts: int) -> Reply:
    """Call `ask` until it succeeds, or `explain` finds its failure final."""
    failures = 0
    while True:
        try:
            return ask()
        except Exception as error:  # clients let through whatever an odd reply makes their parsers raise
            failure, failures = explain(error), failures + 1
            if not failure.wait or failures >= attempts or failure.hold > LONGEST_HOLD:
                raise _final(failure) from error
            if failure.hold > LONGEST_BACKOFF:
                log.warning("%s. Waiting %.0f seconds, as it asks.", failure.message.partition(". ")[0], failure.hold)
            time.sleep(max(failure.hold, min(failure.wait * 2 ** (failures - 1), LONGEST_BACKOFF)))


def _final(failure: Failure) -> DownloadError:
    if not failure.outage:
        return DownloadError(failure.message)
    error = Unavailable(failure.message)
    error.until = failure.hold and time.time() + failure.hold
    return error
