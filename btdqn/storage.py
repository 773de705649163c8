"""What every stored thing shares: atomic writes, a format version, and a lock and fixed terms for resuming."""

import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from btdqn.errors import SettingsError, StorageError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds."""
    path = Path(path)
    scratch = path.parent / f".{uuid.uuid4().hex}{path.suffix}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}. Choose another path.") from error


def check_format(found: object, newest: int, what: object) -> None:
    """Refuse a stored thing whose format version this release cannot read."""
    if not isinstance(found, int) or found < 1:
        raise StorageError(f"{what} has no btdqn format version, so btdqn did not write it.")
    if found > newest:
        raise StorageError(f"{what} has format version {found}, and this btdqn reads up to {newest}. Upgrade btdqn.")


@contextmanager
def claimed(folder: str | os.PathLike[str]) -> Iterator[Path]:
    """The folder, for this caller alone. The system frees it if the process is killed."""
    import filelock  # here, since it loads asyncio and would slow `btdqn --help`

    folder = Path(folder).expanduser()
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise StorageError(f"Another btdqn is working in {folder}. Stop it, or choose another folder.") from None
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
    try:
        yield folder
    finally:
        lock.release()


def check_same(what: str, began: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to go on with other terms than the stored ones, naming each that differs."""
    now = json.loads(json.dumps(now))
    changes = [
        f"{name} was {_shown(began, name)} and is now {_shown(now, name)}"
        for name in {**began, **now}
        if _shown(began, name) != _shown(now, name)
    ]
    if changes:
        raise SettingsError(f"{what} cannot be resumed: {'; '.join(changes)}. Undo that, or choose another folder.")


def without_secrets(text: str) -> str:
    """Text, such as a word of a command, with any URL's user, password and options taken out."""
    scheme, marks, rest = text.partition("://")
    # A password may hold a ? and an option an @; with both, no part is sure to be the host.
    return scheme + marks + ("" if re.search(r"\?.*@", rest) else rest.rpartition("@")[2].partition("?")[0])


def _shown(terms: Mapping[str, Any], name: str) -> str:
    return json.dumps(terms[name], sort_keys=True, ensure_ascii=False) if name in terms else "not set"
