"""Asking again, a bounded number of times."""

import time
from collections.abc import Callable
from typing import TypeVar

from btdqn.errors import DownloadError

ATTEMPTS = 5
Reply = TypeVar("Reply")


def persist(ask: Callable[[], Reply], explain: Callable[[Exception], tuple[str, float]], attempts: int) -> Reply:
    """Call `ask` until it succeeds. `explain` gives a failure's message, and the first wait in seconds (0: final)."""
    failures = 0
    while True:
        try:
            return ask()
        except Exception as error:  # clients let through whatever an odd reply makes their parsers raise
            message, wait = explain(error)
            failures += 1
            if not wait or failures >= attempts:
                raise DownloadError(message) from error
            time.sleep(min(wait * 2 ** (failures - 1), 60))
